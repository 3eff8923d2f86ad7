"""How far a run is, read from its storage alone."""

from typing import Any

from mwee_dask.job.grid import Grid
from mwee_dask.storage.lock import holder
from mwee_dask.storage.records import Folder
from mwee_dask.storage.run_folder import RunFolder


def stored_tasks(work: Folder) -> dict[str, int]:
    """How many tasks of each stage have left their result."""
    places = {"survey": "survey", "dictionary": "atoms", "solve": "solve"}
    return {
        stage: sum(name.endswith(".npz") for name in (work / place).names())
        for stage, place in places.items()
    }


def status(location: str) -> dict[str, Any]:
    """``state`` is running, stopped or finished. ``result`` is the finished result that the run holds, if any."""
    run = RunFolder(location)
    attributes, driver = run.attributes(), holder(run.work / "lock")
    latest, finished = attributes.get("latest"), run.has_labels
    stage = latest["stage"] if latest else "start"
    if stage == "finished" and not finished:
        stage = "write"
    report = {
        "run": run.location,
        "state": "finished" if stage == "finished" else "running" if driver else "stopped",
        "stage": stage,
        "tasks": {},
        "result": attributes if finished else None,
    }
    if latest:
        job = attributes["jobs"][latest["job"]]
        grid, stored = Grid(**job["grid"]), stored_tasks(run.work / latest["job"])
        totals = {
            "survey": grid.blocks,
            "dictionary": 0 if job["identity"]["run"] else grid.pieces,
            "solve": grid.blocks,
        }
        report["tasks"] = {
            name: {"stored": stored[name], "total": total} for name, total in totals.items() if total
        }
    return report
