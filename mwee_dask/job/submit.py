"""A stored run from start to finish: resume or refuse, lock, run the stages, publish."""

import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from mwee_dask import __version__
from mwee_dask.errors import InputError
from mwee_dask.job.cluster_settings import ClusterSettings
from mwee_dask.job.clusters import connect, planned_workers
from mwee_dask.job.executor import Executor
from mwee_dask.job.grid import Grid
from mwee_dask.job.memory import peak_memory
from mwee_dask.job.pipeline import Request, Trained, run_stages
from mwee_dask.job.plan import make_plan
from mwee_dask.job.progress import Progress
from mwee_dask.job.settings import flag
from mwee_dask.job.stages.survey import ChangedInputError
from mwee_dask.job.stages.write import write_result
from mwee_dask.layout import Layout
from mwee_dask.maths.scores import scores
from mwee_dask.storage.lock import RunLock
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.records import Folder
from mwee_dask.storage.result import Run
from mwee_dask.storage.run_folder import RunFolder

_PACKAGES = ("numpy", "scipy", "numba", "zarr", "dask", "distributed")
#: Reading options that leave the samples as they are.
_LABEL_OPTIONS = ("truth", "truth_ignore")


def trained_of(run: Run) -> Trained:
    model = run.attrs["model"]
    work = Folder(model["work"]) if "work" in model else RunFolder(run.location).work / model["job"]
    return Trained(work, Layout(model["layout"], tuple(model["shape"])), model["cut"], model["samples"])


@dataclass
class Submission:
    """A request, and the place where its run is stored."""

    request: Request
    reading: ReadOptions
    run: RunFolder
    force: bool
    progress: Progress

    def __post_init__(self) -> None:
        request, data = self.request, self.request.data
        reading = {key: value for key, value in asdict(self.reading).items() if key not in _LABEL_OPTIONS}
        self._identity = asdict(request.method) | {key: str(value) for key, value in reading.items()}
        self._identity |= {"input": f"{data.description}, {data.dtype}"}
        self._identity |= {"run": request.trained and request.trained.work.location.rpartition("/")[2]}
        self._stamp = data.stamp()
        for location in (data.record()["location"], request.trained and request.trained.work.location):
            if location and f"{location}/".startswith(f"{self.run.location}/"):
                raise InputError(f"--out {self.run.location} holds what this job reads; choose another")
        self._find_job(self.run.attributes_for_writing())

    def _find_job(self, attributes: dict[str, Any], changed: bool = False) -> None:
        """Continue the stored job that has these settings, or else start one if the run allows it."""
        jobs = attributes.get("jobs", {})
        for name, job in reversed(jobs.items()):
            if job["identity"] == self._identity and not changed:
                self._name, self._job = name, job
                return
        if jobs and not self.force:
            stored = jobs[attributes["latest"]["job"]]["identity"]
            changes = [
                f"{key if key in ('input', 'run') else flag(key)} was {stored.get(key)} and is now {value}"
                for key, value in self._identity.items()
                if stored.get(key) != value
            ]
            raise InputError(
                f"{self.run.location} holds a different run: {'; '.join(changes)}. Add --force to replace it"
            )
        self._name = uuid.uuid4().hex[:12]
        self._job = {"identity": self._identity, "stamp": self._stamp, "grid": asdict(self.request.grid())}

    def plan(self, cluster: ClusterSettings) -> dict[str, Any]:
        with ExitStack() as stack:
            return self._plan(planned_workers(cluster) or stack.enter_context(connect(cluster)).workers())

    def _plan(self, workers: list) -> dict[str, Any]:
        return make_plan(self.request, Grid(**self._job["grid"]), workers, self.run.work / self._name)

    def execute(
        self, cluster: ClusterSettings, show_plan: Callable[[dict[str, Any]], None]
    ) -> dict[str, Any]:
        """Run the job, and return the finished run's attributes."""
        started = time.perf_counter()
        if workers := planned_workers(cluster):
            self._plan(workers)
        with connect(cluster) as executor:
            show_plan(self._plan(executor.workers()))
            self.progress.seconds["start"] = time.perf_counter() - started
            existed, empty = self.run.root.exists(), not self.run.attributes_for_writing()
            try:
                if empty:
                    self._claim()
                with RunLock(self.run.work / "lock") as lock:
                    return self._execute_locked(executor, lock, started)
            except InputError:
                # Bad input leaves nothing behind, unless there is solved work to keep.
                if empty and not (self.run.work / self._name / "solve").names():
                    for name in ("work", "zarr.json") if existed else ("",):
                        self.run.root.remove(name)
                raise

    def _claim(self) -> None:
        try:
            self.run.write_attributes({})
        except OSError as error:
            raise InputError(f"cannot write {self.run.location}: {error.strerror or error}") from error

    def _execute_locked(self, executor: Executor, lock: RunLock, started: float) -> dict[str, Any]:
        self._find_job(self.run.attributes())
        self.progress.on_stage = lambda stage: self._record(stage, lock)
        try:
            return self._finish(executor, lock, started)
        except ChangedInputError as error:
            if not self.force:
                raise InputError(
                    f"{error}, since {self.run.location} was made. Add --force to replace it"
                ) from error
        self._find_job(self.run.attributes(), changed=True)
        return self._finish(executor, lock, started)

    def _record(self, stage: str, lock: RunLock) -> None:
        """Note the stage in the run. Of other jobs, only the one behind a finished result is kept."""
        lock.check()
        attributes = self.run.attributes()
        if stage not in ("start", "copy", "survey"):
            self._job["stamp"] = self._stamp
        shown = attributes.get("job") if self.run.has_labels else None
        jobs = {name: job for name, job in attributes.get("jobs", {}).items() if name == shown != self._name}
        jobs[self._name] = self._job
        self.run.write_attributes(attributes | {"jobs": jobs, "latest": {"job": self._name, "stage": stage}})
        if stage == "start":
            self._clear_other_jobs(jobs)

    def _clear_other_jobs(self, jobs: dict[str, Any]) -> None:
        for name in set(self.run.work.names()) - {*jobs, "lock", "zarr.json"}:
            self.run.work.remove(name)

    def _finish(self, executor: Executor, lock: RunLock, started: float) -> dict[str, Any]:
        request, data, work = self.request, self.request.data, self.run.work / self._name
        before = self.run.attributes()
        self._record("start", lock)
        compare = self._job["stamp"] != self._stamp
        if compare and not (work.exists("choices.npz") or (work / "solve").names()):
            work.remove()  # Nothing was computed from the earlier data yet.
            compare, self._job["stamp"] = False, self._stamp
        try:
            outcome = run_stages(request, Grid(**self._job["grid"]), work, executor, self.progress, compare)
        except InputError:
            if before.get("latest", {}).get("stage") == "finished":
                self.run.write_attributes(before)
                self._clear_other_jobs(before["jobs"])
                work.remove("input")
            raise
        trained, truth = outcome.trained, data.truth()
        staging = write_result(
            outcome.driver, data, outcome.assigned, trained.samples, request.finish.noise_maps
        )
        model = {
            "layout": trained.layout.kind,
            "shape": trained.layout.shape,
            "cut": trained.cut,
            "samples": trained.samples,
        }
        attributes = outcome.summary | {
            "input": data.record()
            | {"n_samples": data.n_samples, "description": data.description, "notes": data.notes},
            "reading": asdict(self.reading),
            "model": model | ({"work": trained.work.location} if request.trained else {"job": self._name}),
            "scores": truth and scores(truth.codes, outcome.assigned.labels),
            "truth_names": truth and truth.names,
            "versions": {"mwee-dask": __version__} | {name: version(name) for name in _PACKAGES},
            "peak_memory": {
                "worker": executor.peak_memory(),
                "driver": peak_memory(),
                "projected_worker": self._plan(executor.workers())["memory"]["projected_peak"],
            },
            "timings": self.progress.seconds | {"total": time.perf_counter() - started},
            "job": self._name,
            "jobs": {self._name: self._job},
            "latest": {"job": self._name, "stage": "finished"},
        }
        lock.check()
        staging.publish(self.run, attributes)
        executor.release(outcome.driver.job)
        with suppress(OSError):
            self._clear_other_jobs(attributes["jobs"])
            for name in {f"cuts/{cut}" for cut in (work / "cuts").names()} - {f"cuts/{trained.cut}.npz"}:
                work.remove(name)
            work.remove("input")
            work.remove("result")
        return attributes
