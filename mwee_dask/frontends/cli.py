"""The ``mwee-dask`` command. Each subcommand imports what it needs, so that ``--help`` is quick."""

import atexit
import errno
import json
import os
import signal
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from mwee_dask import __version__
from mwee_dask.errors import InputError, JobError, redacted
from mwee_dask.frontends import terminal
from mwee_dask.frontends.options import PREDICT, SUBMIT, with_options
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.settings.recipe import RecipeSettings
from mwee_dask.storage.read_options import ReadOptions

if TYPE_CHECKING:
    from mwee_dask.job.request import Request
    from mwee_dask.job.runs.submit import Submission
    from mwee_dask.storage.source import Input

_RESUME = "run the same command again to resume"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def cli() -> None:
    """Robust subspace clustering for data larger than memory."""


@cli.command()
@click.argument("input")
@with_options(SUBMIT)
def submit(**given: Any) -> None:
    """Cluster INPUT, or run the job in a .toml file. Submitting the same job again resumes it."""
    values = _typed(given)
    if values["input"].lower().endswith(".toml"):
        from mwee_dask.frontends.job_file import overridden, read_job_file

        values = overridden(read_job_file(values.pop("input"), submit, generate), values)
    _require(values, "clusters", "out")
    method, clustering, cluster = (
        Method.from_options(values),
        Clustering.from_options(values),
        _cluster(values),
    )
    progress = terminal.TerminalProgress(not values.get("no_progress"))
    if values.get("each"):
        from mwee_dask.frontends.each import submit_each

        return submit_each(values, cluster, progress)

    from mwee_dask.job.request import Request

    if "generate" in values:
        # Check the job before the data is made, and make none for a dry run.
        counted = replace(clustering, clusters="auto") if clustering.clusters == "truth" else clustering
        planned = _submission(Request.to_cluster(_stand_in(values), method, counted), values, progress)
        if values.get("dry_run") and not _exists(values["input"]):
            progress.say(f"{values['input']} would be generated first")
            return _run(planned, values, cluster)
        if not values.get("dry_run"):
            planned.check_memory(cluster)
            _generate(values["input"], values["generate"], progress)
    return _run(
        _submission(Request.to_cluster(_open(values), method, clustering), values, progress), values, cluster
    )


@cli.command()
@click.argument("run")
@click.argument("input")
@with_options(PREDICT)
def predict(run: str, **given: Any) -> None:
    """Assign the samples in INPUT to the clusters of a finished RUN."""
    values = _typed(given) | {"run": run}
    _require(values, "out")
    cluster = _cluster(values)

    from mwee_dask.job.runs.prediction import prediction, reading_like
    from mwee_dask.storage.result import load

    finished, progress = load(run), terminal.TerminalProgress(not values.get("no_progress"))
    values = reading_like(finished, values["input"], ReadOptions.from_options(values)) | values
    request = prediction(finished, _open(values), bool(values.get("noise_maps")), bool(values.get("reject")))
    _run(_submission(request, values, progress), values, cluster)


@cli.command()
@click.argument("input")
@with_options(ReadOptions.options())
def inspect(input: str, **values: Any) -> None:
    """Show what INPUT holds and how it would be read."""
    from mwee_dask.storage.readers import inspect_input

    click.echo(inspect_input(input, ReadOptions.from_options(values)))


@cli.command()
@click.argument("run")
@click.option("--json", is_flag=True, help="Print JSON.")
def status(run: str, **values: Any) -> None:
    """Show how far RUN is, while it runs and afterwards."""
    from mwee_dask.job.runs.status import status

    report = status(run)
    click.echo(json.dumps(report) if values["json"] else terminal.status_text(report))


@cli.command()
@click.argument("run")
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    help="A .csv or .parquet file; for a cube also a .tif, .nc or .zarr map.",
)
@click.option("--levels", metavar="K,K,...", help="Also write the labels for these numbers of clusters.")
def export(run: str, out: str, levels: str | None) -> None:
    """Write each sample's id, label, confidence and outlier score."""
    from mwee_dask.frontends.export import export_run
    from mwee_dask.storage.result import load

    click.echo(export_run(load(run), out, levels), err=True)


@cli.command()
@click.argument("run")
@click.option("--out", required=True, metavar="FILE", help="The .html file to write.")
def report(run: str, out: str) -> None:
    """Write one self-contained HTML page about RUN."""
    from mwee_dask.frontends.report import write_report
    from mwee_dask.job.descriptions import load

    click.echo(write_report(load(run), out), err=True)


@cli.command()
@click.argument("run")
@click.argument("input", required=False)
@click.option("--out", required=True, metavar="OUT", help="The .zarr array or .npy file to write.")
@click.option("--no-progress", is_flag=True, help="Show no progress bars.")
@with_options(ClusterSettings.options())
def clean(run: str, input: str | None, out: str, no_progress: bool, **given: Any) -> None:
    """Write RUN's input with its occlusions, spikes and gaps repaired. Name INPUT only if it has moved."""
    cluster, progress = _cluster(_typed(given)), terminal.TerminalProgress(not no_progress)

    from mwee_dask.frontends.clean import clean_run
    from mwee_dask.storage.result import load

    click.echo(clean_run(load(run), out, input, cluster, progress), err=True)


@cli.command()
@click.argument("out")
@with_options(RecipeSettings.options())
def generate(out: str, **values: Any) -> None:
    """Write samples with known classes to the zarr group OUT, as "samples" and "labels"."""
    _generate(out, values, terminal.TerminalProgress(True))


def _generate(location: str, values: dict[str, Any], progress: terminal.TerminalProgress) -> None:
    from mwee_dask.job import synthetic
    from mwee_dask.storage.stores import absolute

    synthetic.generate(absolute(location), synthetic.Recipe.from_options(values), progress)
    progress.seconds.clear()


def _stand_in(values: dict[str, Any]) -> "Input":
    """An input of the size and type that a job file would generate, which takes no memory."""
    import numpy as np

    from mwee_dask.job.synthetic import Recipe
    from mwee_dask.storage.readers import from_array

    recipe = Recipe.from_options(values["generate"])
    samples = np.broadcast_to(recipe.draw(1)[0].reshape(recipe.sides), (recipe.samples, *recipe.sides))
    return from_array(samples, ReadOptions(layout=values.get("layout"), nodata=values.get("nodata")))


def _exists(location: str) -> bool:
    from mwee_dask.storage.records import Folder

    return Folder(location).exists()


def _typed(given: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in given.items() if value not in (None, ())}


def _require(values: dict[str, Any], *names: str) -> None:
    for name in names:
        if not values.get(name):
            raise InputError(f"--{name} is required")


def _cluster(values: dict[str, Any]) -> ClusterSettings:
    """Call it before the slow imports, so that local workers do theirs at the same time."""
    cluster = ClusterSettings.from_options(values)
    if cluster.has_processes and not values.get("dry_run"):
        from mwee_dask.job.clusters.processes import start_method

        start_method()
    return cluster


def _open(values: dict[str, Any]) -> "Input":
    from mwee_dask.storage.readers import open_input

    return open_input(values["input"], ReadOptions.from_options(values))


def _submission(
    request: "Request", values: dict[str, Any], progress: terminal.TerminalProgress
) -> "Submission":
    from mwee_dask.frontends.commands import Commands
    from mwee_dask.job.runs.submit import Submission
    from mwee_dask.storage.run_folder import RunFolder

    if "match" in values:
        from mwee_dask.job.runs.prediction import continuing
        from mwee_dask.storage.result import load

        request = continuing(request, load(values["match"]))
    run, request = RunFolder(values["out"]), replace(request, wording=Commands(values))
    return Submission(request, ReadOptions.from_options(values), run, bool(values.get("force")), progress)


def _run(submission: "Submission", values: dict[str, Any], cluster: ClusterSettings) -> None:
    data, say, location = submission.request.data, submission.progress.say, submission.run.location
    reading = "\n".join([data.description, *data.notes])
    if values.get("dry_run"):
        plan = submission.plan(cluster)
        say(reading)
        click.echo(json.dumps(plan) if values.get("json") else terminal.plan_text(plan))
        return
    try:
        result = submission.execute(cluster, lambda plan: say(f"{reading}\n{terminal.dictionary_line(plan)}"))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise JobError(f"{location}: {error.strerror}; make room, and {_RESUME}") from error
        raise
    click.echo(
        json.dumps(result | {"run": location})
        if values.get("json")
        else terminal.summary_text(result, location)
    )


def main(arguments: list[str] | None = None) -> None:
    """Turn each expected failure into one line and its exit status."""
    usual = signal.signal(signal.SIGTERM, _terminate)
    message, code = "", 1
    if arguments is None:
        atexit.register(lambda: _leave(code))  # It runs after the handlers of all that is imported later.
    try:
        code = cli.main(arguments, "mwee-dask", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        code = 2
    except click.ClickException as error:
        message, code = error.format_message(), 2
    except InputError as error:
        message, code = str(error), 2
    except (JobError, OSError) as error:
        message, code = str(error) or type(error).__name__, 1
    except MemoryError as error:
        message, code = f"out of memory. {error}", 1
    except _Terminated:
        message, code = f"terminated; {_RESUME}", 1
    except (click.Abort, KeyboardInterrupt):
        message, code = f"interrupted; {_RESUME}", 130
    finally:
        signal.signal(signal.SIGTERM, usual)
    if message:
        click.echo(f"error: {' '.join(line.strip() for line in redacted(message).splitlines())}", err=True)
    sys.exit(code)


def _leave(code: int) -> None:
    """End the process without unloading anything.

    OpenBLAS would wait for ever on an abandoned task's product, and Numba and Dask are slow to collect.
    """
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


class _Terminated(SystemExit):
    """Not an `Exception`, which code that handles a bad file would swallow."""


def _terminate(*_: object) -> None:
    raise _Terminated(1)
