"""The command line's options. A job file has a key for each."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import click

from mwee_dask.job.settings.method import CHOICES, RANGES, flag

Settings = TypeVar("Settings")
Decorator = Callable[[Callable], Callable]


def option(name: str, help: str, metavar: str | None = None, **more: Any) -> Decorator:
    """Options default to None, so that the settings' own defaults are the only ones."""
    if name in CHOICES:
        more["type"] = click.Choice(CHOICES[name], case_sensitive=False)
    elif name in RANGES:
        more["type"] = RANGES[name][0]
    return click.option(more.pop("names", flag(name)), name, help=help, metavar=metavar, default=None, **more)


def switch(name: str, help: str) -> Decorator:
    return option(name, help, is_flag=True)


def all_of(*groups: list[Decorator]) -> Decorator:
    def decorate(command: Callable) -> Callable:
        for decorator in reversed([decorator for group in groups for decorator in group]):
            command = decorator(command)
        return command

    return decorate


def pick(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """A settings class, filled from the options that were given."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: values[name] for name in names if values.get(name) is not None})


CLUSTERING = [
    option("clusters", "The number of clusters: K, auto or MIN:MAX.", "K"),
    option("method", "auto is MWEE-S, with the penalty that suits the layout."),
    option("noise", "The noise model. auto chooses one for MWEE-S, and is none for the other methods."),
    option("affine", "Coefficients sum to 1. The default for tracks.", names="--affine/--no-affine"),
    option("dictionary", "auto, full, or a number of exemplars.", "SIZE"),
    option("seed", "Seeds every random choice. Default 0."),
]
READING = [
    option("layout", "flat, signal, tracks, or an image size such as 96x84.", "LAYOUT"),
    option("array", "Which array, where INPUT holds several.", "NAME"),
    option("sample_axis", "The axis of samples: a name or an index.", "AXIS"),
    option("feature_axis", "The axis of features; all others are samples.", "AXIS"),
    option("order", "How flattened images were stored. F for .mat files.", "C|F"),
    option("columns", "The feature columns of a table.", "LIST"),
    option("ignore_columns", "Columns of a table that are no features.", "LIST"),
    option("id", "The column of ids.", "NAME"),
    option("header", "Whether a CSV file's first line names its columns, where that is unclear.", "yes|no"),
    option("decimal", "A CSV file's decimal mark, where that is unclear.", "point|comma"),
    click.option("--exclude", multiple=True, metavar="GLOB", help="Files of a folder to leave out."),
    option("resize", "Resize a folder's images.", "HxW"),
    switch("grey", "Read a folder's images as grey."),
    option("nodata", "The value that marks a missing entry.", "VALUE", type=float),
    option("missing_chunks", "fill says that the gaps in a zarr input are meant.", "fill"),
    option("truth", "Known labels, only to score the result: NAME, FILE[:NAME] or folders.", "LABELS"),
    option("truth_ignore", "A known label that means unlabelled.", "VALUE"),
]
TUNING = [
    option("loss", "auto chooses between welsch and squared for MWEE-S."),
    option("despike", "Replace spikes. --noise auto finds if that helps.", names="--despike/--no-despike"),
    option("penalty", "Replaces the method's penalty."),
    option("alpha", "The penalty's strength, free of scale: larger is weaker."),
    option("lam", "Lambda itself, the same for all samples. Overrides --alpha."),
    option("lambda_rule", "What --alpha divides to give each sample's lambda."),
    option("l1_ratio", "Below 1, the l1 penalty becomes an elastic net."),
    option("neighbours", "The atoms open to each sample in tsc, lsr and cass."),
    switch("exact", "CASS in its exact form, for data without noise."),
    option("kernel_width", "The Welsch loss's sigma, in multiples of the scale that --width-rule gives."),
    option("width_rule", "The residual's scale: from its median (default), its mean square, or 1."),
    option("window", "The filter's sigma_w squared. Default: features / 1000, at least 1."),
    option("normalise", "Scale samples to unit norm after the filter (default) or before it."),
    option("project", "Project to this many dimensions after the filter."),
    option("tolerance", "How nearly the optimality conditions must hold."),
    option("cut", "auto compares several cuts; spectral is the papers' one."),
    option("degree_regularisation", "Added to each degree, as a share of the mean. Default 0.3."),
]
RUNNING = [
    option("out", "Where to store the run: a path or a URL.", "RUN"),
    switch("noise_maps", "Store which entries of each sample were set aside."),
    switch("dry_run", "Print the plan and stop."),
    switch("force", "Replace a different run, once its replacement has finished."),
    switch("json", "Print one JSON summary on standard output."),
    switch("no_progress", "Show no progress bars."),
]
