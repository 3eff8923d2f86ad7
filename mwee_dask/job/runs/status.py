"""How far a run is, read from its storage alone."""

import re
from typing import Any

from mwee_dask.job.planning.grid import Grid
from mwee_dask.storage.lock import holder
from mwee_dask.storage.records import DamagedRunError, Folder
from mwee_dask.storage.result import CHUNK, Run
from mwee_dask.storage.run_folder import RunFolder


def stored_tasks(work: Folder) -> dict[str, int]:
    """How many tasks of each stage have left their result."""
    places = {"survey": "survey", "dictionary": "atoms", "solve": "solve"}
    return {
        stage: sum(bool(re.fullmatch(r"\d+\.npz", name)) for name in (work / place).names())
        for stage, place in places.items()
    }


def status(location: str) -> dict[str, Any]:
    """``state`` is running, stopped, damaged or finished. ``result`` describes the labels, if any."""
    run = RunFolder(location)
    # In this order, so that a driver which finishes meanwhile is not taken for a dead one.
    driver, attributes = holder(run.work / "lock"), run.attributes()
    stage, has_labels = attributes.get("stage", "start"), run.has_labels
    state = "running" if driver else "stopped"
    if stage == "finished" and not has_labels:
        stage = "write"
    elif stage == "finished":
        state = "finished" if _labels_are_sound(Run(location)) else "damaged"
    return {
        "run": run.location,
        "state": state,
        "stage": stage,
        "tasks": _tasks(run, attributes["jobs"][-1]) if attributes.get("jobs") else {},
        "result": attributes if has_labels and state != "damaged" else None,
    }


def _tasks(run: RunFolder, job: dict[str, Any]) -> dict[str, dict[str, int]]:
    grid, stored = Grid(**job["grid"]), stored_tasks(run.work / job["name"])
    totals = {"survey": grid.blocks, "dictionary": grid.pieces, "solve": grid.blocks}
    if "trained" in job["identity"]:
        del totals["dictionary"]
    # An index that took over from exemplars has more files of atoms than were planned.
    return {name: {"stored": stored[name], "total": max(n, stored[name])} for name, n in totals.items()}


def _labels_are_sound(run: Run) -> bool:
    try:
        for start in range(0, run.attrs["input"]["n_samples"], 8 * CHUNK):
            run.read("labels", slice(start, start + 8 * CHUNK))
    except DamagedRunError:
        return False
    return True
