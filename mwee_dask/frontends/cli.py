"""The ``mwee-dask`` command. Each subcommand imports what it needs, so that ``--help`` is quick."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mwee_dask import __version__
from mwee_dask.errors import InputError, JobError
from mwee_dask.frontends import terminal
from mwee_dask.frontends.cluster_options import CLUSTER
from mwee_dask.frontends.options import CLUSTERING, READING, RUNNING, TUNING, all_of, option, pick, switch
from mwee_dask.job.cluster_settings import ClusterSettings
from mwee_dask.job.settings import Finish, Method
from mwee_dask.storage.read_options import ReadOptions

if TYPE_CHECKING:
    from mwee_dask.job.pipeline import Request
    from mwee_dask.storage.source import Input


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def cli() -> None:
    """Robust subspace clustering for data larger than memory."""


@cli.command()
@click.argument("input")
@all_of(CLUSTERING, RUNNING, CLUSTER, READING, TUNING)
def submit(**given: Any) -> None:
    """Cluster INPUT, or run the job in a .toml file. Submitting the same job again resumes it."""
    values = {name: value for name, value in given.items() if value not in (None, ())}
    if values["input"].lower().endswith(".toml"):
        from mwee_dask.frontends.job_file import read_job_file

        values = read_job_file(Path(values.pop("input")), submit, generate) | values
    _require(values, "clusters", "out")
    method, finish, cluster = pick(Method, values), pick(Finish, values), pick(ClusterSettings, values)
    progress = terminal.TerminalProgress(not values.get("no_progress"))
    if "generate" in values:
        _generate(values["input"], values["generate"], progress)
    data = _open(values, progress)

    from mwee_dask.job.pipeline import Request

    _run(Request.to_cluster(data, method, finish), values, cluster, progress)


@cli.command()
@click.argument("run")
@click.argument("input")
@all_of(RUNNING, CLUSTER, READING)
def predict(run: str, **values: Any) -> None:
    """Assign the samples in INPUT to the clusters of a finished RUN."""
    from mwee_dask.job.pipeline import Request
    from mwee_dask.job.submit import trained_of
    from mwee_dask.storage.result import load

    _require(values, "out")
    finished, cluster = load(run), pick(ClusterSettings, values)
    progress = terminal.TerminalProgress(not values["no_progress"])
    values |= {name: finished.attrs["reading"][name] for name in ("layout", "resize") if values[name] is None}
    finish = pick(Finish, values | {"clusters": finished.n_clusters})
    _run(Request.to_predict(_open(values, progress), trained_of(finished), finish), values, cluster, progress)


@cli.command()
@click.argument("input")
@all_of(READING)
def inspect(input: str, **values: Any) -> None:
    """Show what INPUT holds and how it would be read."""
    from mwee_dask.storage.readers import inspect_input

    click.echo(inspect_input(input, pick(ReadOptions, values)))


@cli.command()
@click.argument("run")
@switch("json", "Print JSON.")
def status(run: str, **values: Any) -> None:
    """Show how far RUN is, while it runs and afterwards."""
    from mwee_dask.job.status import status

    report = status(run)
    click.echo(json.dumps(report) if values["json"] else terminal.status_text(report))


@cli.command()
@click.argument("run")
@click.option(
    "--out", required=True, metavar="FILE", help="A .csv or .parquet file; for a cube also a .zarr map."
)
def export(run: str, out: str) -> None:
    """Write each sample's id, label, confidence and outlier score."""
    from mwee_dask.frontends.export import export_run
    from mwee_dask.storage.result import load

    click.echo(export_run(load(run), out), err=True)


@cli.command()
@click.argument("run")
@click.option("--out", required=True, metavar="FILE", help="The .html file to write.")
def report(run: str, out: str) -> None:
    """Write one self-contained HTML page about RUN."""
    from mwee_dask.frontends.report import write_report
    from mwee_dask.storage.result import load

    click.echo(write_report(load(run), out), err=True)


@cli.command()
@click.argument("out")
@option("samples", "How many. Default 1000.", "N", type=int)
@option("shape", "HxW for images, or a length for vectors. Default 48x42.", "SHAPE")
@option("subspaces", "The number of classes. Default 5.", "K", type=int)
@option("dimension", "Each subspace's dimension. Default 9.", "D", type=int)
@option("occlusion", "The share of each image that is hidden. Default 0.", "SHARE", type=float)
@click.option("--noise", type=float, help="The noise, relative to the signal. Default 0.05.")
@option("seed", "Default 0.")
def generate(out: str, **values: Any) -> None:
    """Write samples with known classes to the zarr group OUT, as "samples" and "labels"."""
    _generate(out, values, terminal.TerminalProgress(True))


def _generate(location: str, values: dict[str, Any], progress: terminal.TerminalProgress) -> None:
    from mwee_dask.job import synthetic
    from mwee_dask.storage.stores import absolute

    synthetic.generate(absolute(location), pick(synthetic.Recipe, values), progress)
    progress.seconds.clear()


def _require(values: dict[str, Any], *names: str) -> None:
    for name in names:
        if not values.get(name):
            raise InputError(f"--{name} is required")


def _open(values: dict[str, Any], progress: terminal.TerminalProgress) -> "Input":
    from mwee_dask.storage.readers import open_input

    return open_input(values["input"], pick(ReadOptions, values))


def _run(
    request: "Request", values: dict[str, Any], cluster: ClusterSettings, progress: terminal.TerminalProgress
) -> None:
    from mwee_dask.job.submit import Submission
    from mwee_dask.storage.run_folder import RunFolder

    run, reading = RunFolder(values["out"]), "\n".join([request.data.description, *request.data.notes])
    submission = Submission(request, pick(ReadOptions, values), run, bool(values.get("force")), progress)
    if values.get("dry_run"):
        plan = submission.plan(cluster)
        progress.say(reading)
        click.echo(json.dumps(plan) if values.get("json") else terminal.plan_text(plan))
        return
    result = submission.execute(
        cluster, lambda plan: progress.say(f"{reading}\n{terminal.dictionary_line(plan)}")
    )
    click.echo(
        json.dumps(result | {"run": run.location})
        if values.get("json")
        else terminal.summary_text(result, run.location)
    )


def main(arguments: list[str] | None = None) -> None:
    """Turn each expected failure into one line and its exit status."""
    signal.signal(signal.SIGTERM, _terminate)
    message, code = "", 0
    try:
        code = cli.main(arguments, "mwee-dask", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        code = 2
    except click.ClickException as error:
        message, code = " ".join(error.format_message().split()), 2
    except InputError as error:
        message, code = str(error), 2
    except (JobError, OSError) as error:
        message, code = str(error), 1
    except (click.Abort, KeyboardInterrupt):
        message, code = "interrupted; submit the job again to resume it", 130
    if message:
        click.echo(f"error: {message}", err=True)
    sys.exit(code)


def _terminate(*_: object) -> None:
    raise JobError("terminated; submit the job again to resume it")
