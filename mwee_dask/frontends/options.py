"""The command line's options, made from their declarations. A job file has a key for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.options import Option, Settings, option
from mwee_dask.storage.read_options import ReadOptions


@dataclass(frozen=True)
class Running(Settings):
    """What a command does with its job."""

    out: str | None = option(
        None, "Where to store the run: a path or a URL.", "RUN", unset="required", path=True
    )
    dry_run: bool = option(
        False, "Print the stages, tasks, projected memory, storage and what would be reused. Write nothing."
    )
    force: bool = option(False, "Replace a different run, once its replacement has finished.")
    json: bool = option(False, "Print the summary, or the plan, as one JSON document.")
    no_progress: bool = option(False, "Show no progress bars.")


@dataclass(frozen=True)
class Submitting(Settings):
    """What only ``submit`` does with its job."""

    each: bool = option(
        False, "Make a run for each file that INPUT matches, and summary.csv, in the folder --out."
    )
    match: str | None = option(
        None, "An earlier run. Clusters take the numbers of those that they continue.", "RUN", path=True
    )


@dataclass(frozen=True)
class Predicting(Settings):
    """What only ``predict`` does with its job."""

    reject: bool = option(False, "Give the label -1 to samples that fit no cluster.")


_SHARED = [*Running.options(), *ClusterSettings.options(), *ReadOptions.options()]
SUBMIT = [*Clustering.options(), *Method.options(), *Submitting.options(), *_SHARED]
PREDICT = [
    *(declared for declared in Clustering.options() if declared.predict),
    *Predicting.options(),
    *_SHARED,
]


def with_options(options: list[Option]) -> Callable[[Callable], Callable]:
    """Each defaults to None here, so that the command can tell which were typed."""

    def decorate(command: Callable) -> Callable:
        for declared in reversed(options):
            command = click.option("/".join(declared.flags), declared.name, **_keywords(declared))(command)
        return command

    return decorate


def _keywords(declared: Option) -> dict[str, Any]:
    default = declared.default_text
    told = {
        "help": declared.help + f"  [{'default: ' * (default != 'required')}{default}]" * bool(default),
        "metavar": declared.metavar,
    }
    if declared.kind is tuple:
        return told | {"multiple": True}
    if declared.kind is bool:
        return told | {"default": None, "is_flag": True}
    kind = click.Choice(declared.choices, case_sensitive=False) if declared.choices else declared.kind
    return told | {"default": None, "type": kind}
