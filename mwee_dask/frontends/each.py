"""``submit --each``: a run for each input, and one table of them all."""

import csv
import io
import json
from collections import Counter
from contextlib import closing
from typing import Any

import click

from mwee_dask.errors import InputError, JobError
from mwee_dask.frontends.commands import Commands
from mwee_dask.frontends.destination import open_file, replacing_own
from mwee_dask.frontends.export import FORMULA
from mwee_dask.job.progress import Progress
from mwee_dask.job.runs.batch import Ended, Entry, run_batch, run_names
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.batches import separate_inputs
from mwee_dask.storage.readers.files import count
from mwee_dask.storage.readers.locate import is_zarr
from mwee_dask.storage.records import Folder
from mwee_dask.storage.stores import absolute

_SCORES = ("accuracy", "nmi", "ari")


def submit_each(values: dict[str, Any], cluster: ClusterSettings, progress: Progress) -> None:
    """Raises `JobError` at the end if any input failed."""
    folder = Folder(absolute(values["out"]))
    entries = _entries(values, folder, progress)
    ended = dict.fromkeys(entries, Ended("waiting", {}))
    if values.get("dry_run"):
        rows = [{"input": entry.location, "run": entry.out} for entry in entries]
        lines = (f"{row['input']} -> {row['run']}" for row in rows)
        click.echo(json.dumps({"runs": rows}) if values.get("json") else "\n".join(lines))
        return
    _write_summary(folder, ended)  # A table that may not be replaced is refused before any work.
    try:
        with (
            progress.bar("inputs", len(entries)) as advance,
            closing(run_batch(entries, folder, cluster)) as ends,
        ):
            for entry, end in ends:
                ended[entry] = end
                advance(1)
                if end.state == "failed":
                    progress.say(f"{entry.name} failed: {end.facts['error']}")
    finally:
        summary = _write_summary(folder, ended)
    states = Counter(end.state for end in ended.values())
    if values.get("json"):
        click.echo(json.dumps({"summary": summary, "runs": [_row(folder, *pair) for pair in ended.items()]}))
    else:
        told = ", ".join(f"{number:,} {state}" for state, number in sorted(states.items()))
        click.echo(f"{'inputs':<10}{told}\n{'summary':<10}{summary}")
    if states["failed"]:
        raise JobError(f"{states['failed']:,} of {count(len(entries), 'input')} failed; see {summary}")


def _entries(values: dict[str, Any], folder: Folder, progress: Progress) -> list[Entry]:
    if "generate" in values or values.get("match"):
        raise InputError("--each goes with neither --match nor a job file's [generate]")
    if folder.is_file() or is_zarr(folder.location):
        raise InputError(
            f"--each needs a folder for its runs, and {folder.location} is none; choose another --out"
        )
    inputs, notes = separate_inputs(
        absolute(values["input"]), ReadOptions.from_options(values), folder.location
    )
    for note in notes:
        progress.say(note)
    shared = ReadOptions.from_options(values), Method.from_options(values), Clustering.from_options(values)
    entries = []
    for (name, location), run in zip(inputs.items(), run_names(list(inputs)), strict=True):
        out = (folder / run).location
        wording = Commands(values | {"input": location, "out": out})
        entries.append(Entry(name, location, out, *shared, bool(values.get("force")), wording))
    return entries


def _row(folder: Folder, entry: Entry, end: Ended) -> dict[str, Any]:
    facts, is_done = end.facts, end.state in ("finished", "reused")
    return {
        "input": entry.name,
        "run": entry.out.removeprefix(f"{folder.location}/") if is_done else None,
        "state": "finished" if is_done else end.state,
        **{key: facts.get(key) for key in ("n_samples", "n_clusters", "unclustered")},
        "grade": (facts.get("verdict") or {}).get("grade"),
        **{key: (facts.get("scores") or {}).get(key) for key in _SCORES},
        **{key: facts.get(key) for key in ("seconds", "error")},
    }


def _write_summary(folder: Folder, ended: dict[Entry, Ended]) -> str:
    location, rows = (folder / "summary.csv").location, [_row(folder, *pair) for pair in ended.items()]
    with (
        replacing_own(location) as new,
        io.TextIOWrapper(open_file(new, "wb"), "utf-8", "backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows(map(_cell, row.values()) for row in rows)
    return location


def _cell(value: Any) -> Any:
    if isinstance(value, str) and FORMULA.match(value):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
