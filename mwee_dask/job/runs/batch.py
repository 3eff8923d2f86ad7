"""Many small inputs as the tasks of one job. Each task is a whole run, on one thread."""

import json
import uuid
from collections import Counter
from collections.abc import Generator
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from mwee_dask.errors import InputError, JobError, redacted
from mwee_dask.job.clusters.connect import connect
from mwee_dask.job.clusters.executor import Threads, one_blas_thread
from mwee_dask.job.context import Job
from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import BASE, Needs, Worker
from mwee_dask.job.progress import Progress
from mwee_dask.job.request import Request
from mwee_dask.job.runs.stored_job import StoredJob
from mwee_dask.job.runs.submit import Submission
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.verdict import Wording
from mwee_dask.layout import Layout
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.readers.opening import label_files
from mwee_dask.storage.records import Folder
from mwee_dask.storage.run_folder import RunFolder
from mwee_dask.storage.scratch import scratch_folder
from mwee_dask.storage.source import Samples

#: What the summary takes from a run's attributes.
_TOLD = ("n_clusters", "unclustered", "scores", "verdict")


@dataclass(frozen=True)
class Entry:
    """One input, where its run goes, and the options that all share."""

    name: str
    location: str
    out: str
    reading: ReadOptions
    method: Method
    clustering: Clustering
    force: bool
    wording: Wording


class Ended(NamedTuple):
    """What became of an entry. ``state`` is finished, reused or failed."""

    state: str
    facts: dict[str, Any]


def run_names(inputs: list[str]) -> list[str]:
    """Each input's path with .zarr for its suffix, or after it where two would otherwise be the same."""
    stems = [name.removesuffix(PurePosixPath(name).suffix) for name in inputs]
    taken = Counter(stem.lower() for stem in stems) + Counter(
        name.lower() for name, stem in zip(inputs, stems, strict=True) if name != stem
    )
    return [
        f"{stem if taken[stem.lower()] == 1 else name}.zarr" for name, stem in zip(inputs, stems, strict=True)
    ]


def run_entry(job: Job, entry: Entry) -> Ended:
    worker = job.worker
    share = Worker(BASE + (worker.memory - BASE) // worker.threads, 1)
    try:
        data, run = open_input(entry.location, entry.reading), RunFolder(entry.out)
        request = replace(Request.to_cluster(data, entry.method, entry.clustering), wording=entry.wording)
        if attributes := _finished(request, entry.reading, run):
            return Ended("reused", _facts(attributes))
        submission = Submission(request, entry.reading, run, entry.force, Progress())
        attributes = submission.execute(ClusterSettings(), lambda plan: None, Threads(share, exits=True))
        return Ended("finished", _facts(attributes))
    except Exception as error:  # Whatever one input does, the others are still wanted.
        expected = isinstance(error, InputError | JobError | OSError)
        cause = str(error) if expected else f"{type(error).__name__}: {error}"
        return Ended("failed", {"error": " ".join(redacted(cause).split())})


def _finished(request: Request, reading: ReadOptions, run: RunFolder) -> dict[str, Any] | None:
    """The run's attributes, if it already is what this request would make it."""
    attributes, asked = run.attributes_for_writing(), StoredJob.new(request, reading)
    # A run does not notice that a separate file of labels has changed.
    if attributes.get("stage") != "finished" or not run.has_labels or label_files(reading):
        return None
    job = StoredJob.all_in(attributes)[-1]
    read, settings = json.loads(json.dumps([asdict(reading), request.clustering.as_options()]))
    is_same = job.identity == asked.identity and job.has_same_files(asked) and attributes["reading"] == read
    return attributes if is_same and settings.items() <= attributes["settings"].items() else None


def _facts(attributes: dict[str, Any]) -> dict[str, Any]:
    sizes = {"n_samples": attributes["input"]["n_samples"], "seconds": attributes["timings"]["total"]}
    return sizes | {key: attributes.get(key) for key in _TOLD}


class _NoSamples(Samples):
    """Each task opens its own input."""

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.empty((0, 1))


def run_batch(
    entries: list[Entry], folder: Folder, cluster: ClusterSettings
) -> Generator[tuple[Entry, Ended], None, None]:
    """The entries as they end. Workers are checked to see and write ``folder``."""
    grid, needs = Grid(len(entries), 1, None, 0, 0, 1), Needs(1, 1, 1, 1, 1, 0, 0, 0, 0)
    with scratch_folder(folder.location) as work, connect(cluster) as executor, one_blas_thread():
        job = Job(_NoSamples(), Layout("flat", (1,)), Method(), grid, needs, work, work, uuid.uuid4().hex)
        executor.check(job)
        try:
            yield from executor.run(run_entry, job, entries)
        finally:
            executor.release(job)
