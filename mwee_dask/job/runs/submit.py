"""A stored run from start to finish: resume or refuse, lock, run the stages, publish."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from mwee_dask import __version__
from mwee_dask.errors import InputError
from mwee_dask.job.clusters.connect import connect, planned_workers
from mwee_dask.job.clusters.executor import Executor
from mwee_dask.job.pipeline import Outcome, driving, run_surveyed
from mwee_dask.job.planning.memory import Worker, batching, peak_memory
from mwee_dask.job.planning.plan import make_plan
from mwee_dask.job.progress import Progress
from mwee_dask.job.request import INHERITED, Request, Trained
from mwee_dask.job.runs.stored_job import StoredJob
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.survey import ChangedInputError, compare, survey
from mwee_dask.job.stages.write import write_result
from mwee_dask.layout import Layout
from mwee_dask.maths.resemblance import Resemblance
from mwee_dask.maths.scores import class_accuracies, scores
from mwee_dask.storage.lock import RunLock
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.records import Folder
from mwee_dask.storage.result import Run
from mwee_dask.storage.run_folder import RunFolder
from mwee_dask.storage.source import Truth

_PACKAGES = ("numpy", "scipy", "numba", "zarr", "dask", "distributed")


def trained_of(run: Run) -> Trained:
    """The clustering behind a run's labels. For a run of ``predict`` it lies in another run."""
    model = run.attrs["model"]
    work = Folder(model["work"]) if "work" in model else RunFolder(run.location).work / model["job"]
    summary = model.get("summary", {name: run.attrs[name] for name in INHERITED if name in run.attrs})
    layout = Layout(model["layout"], tuple(model["shape"]))
    resemblance = Resemblance(**model["resemblance"]) if "resemblance" in model else None
    return Trained(work, layout, model["cut"], model["samples"], summary, resemblance)


def _scores(truth: Truth, labels: np.ndarray) -> dict[str, Any]:
    by_class = dict(zip(truth.names, class_accuracies(truth.codes, labels).tolist(), strict=True))
    return {**scores(truth.codes, labels), "class_accuracy": by_class}


class Submission:
    """A request, and the place where its run is stored. Making one checks both and writes nothing."""

    def __init__(
        self, request: Request, reading: ReadOptions, run: RunFolder, force: bool, progress: Progress
    ) -> None:
        self.request, self.reading, self.run = request, reading, run
        self.force, self.progress = force, progress
        for location in (
            request.data.record()["location"],
            request.trained and request.trained.work.location,
        ):
            if location and f"{location}/".startswith(f"{run.location}/"):
                raise InputError(f"--out {run.location} holds what this job reads; choose another")
        self._asked = StoredJob.new(request, reading)
        self._lock = RunLock(run.work / "lock", progress.say)
        self._job = self._job_to_continue()

    @property
    def _work(self) -> Folder:
        return self.run.work / self._job.name

    def _job_to_continue(self) -> StoredJob:
        """The stored job that has these settings, or else a new one if the run allows it."""
        asked, jobs = self._asked, StoredJob.all_in(self.run.attributes_for_writing())
        surveyed = [job for job in jobs if job.fingerprint]
        for job in reversed(surveyed + [job for job in jobs if job.has_same_files(asked)]):
            if job.identity == asked.identity:
                return job
        if surveyed and not self.force:
            raise self._different(surveyed[-1].changes_to(asked))
        return replace(asked)

    def _different(self, changes: list[str]) -> InputError:
        advice = "Add --force to replace it, or choose another --out"
        if any(change.startswith("the version") for change in changes):
            advice = f"The stored result still opens, exports and predicts. {advice}"
        return InputError(f"{self.run.location} holds a different run: {'; '.join(changes)}. {advice}")

    def plan(self, cluster: ClusterSettings) -> dict[str, Any]:
        with ExitStack() as stack:
            return self._plan(planned_workers(cluster) or stack.enter_context(connect(cluster)).workers())

    def check_memory(self, cluster: ClusterSettings) -> None:
        """Refuse a job that cannot fit the workers that would be started."""
        if workers := planned_workers(cluster):
            self._plan(workers)

    def _plan(self, workers: list[Worker]) -> dict[str, Any]:
        touched = not self._job.has_same_files(self._asked)
        return make_plan(self.request, self._job.grid, workers, self._work, touched)

    def execute(
        self,
        cluster: ClusterSettings,
        show_plan: Callable[[dict[str, Any]], None],
        given: Executor | None = None,
    ) -> dict[str, Any]:
        """Run the job, and return the finished run's attributes. A ``given`` executor is used as it is."""
        self._started = time.perf_counter()
        self.check_memory(cluster)
        with self.run.claimed(), self._lock:
            self._job = self._job_to_continue()  # Another submit may have come and gone.
            with nullcontext(given) if given else connect(cluster) as executor:
                show_plan(self._plan(workers := executor.workers()))
                self.progress.seconds["start"] = time.perf_counter() - self._started
                self.progress.on_stage = self._record
                try:
                    return self._finish(executor, workers)
                except ChangedInputError as error:
                    if not self.force:
                        raise self._different([str(error), *self._job.changes_to(self._asked)]) from error
                self._job = replace(self._asked)
                return self._finish(executor, workers)

    def _record(self, stage: str) -> None:
        """Note in the run that this job is in this stage."""
        self._lock.check()
        attributes = self.run.attributes()
        others = [job for job in attributes.get("jobs", []) if job["name"] != self._job.name]
        if stage not in ("start", "copy", "compare", "survey"):
            # The input is sound, so other jobs can go, except the one behind a finished result.
            others = [job for job in others if job["name"] == attributes.get("job") and self.run.has_labels]
        self.run.write_attributes(attributes | {"jobs": [*others, self._job.as_json()], "stage": stage})
        self.run.remove_unlisted_jobs()

    @contextmanager
    def _undone_if_refused(self) -> Iterator[None]:
        """Bad input leaves the run as it was, unless there are newly solved blocks to keep."""
        before = self.run.attributes()
        was_finished = before.get("stage") == "finished" and before["job"] == self._job.name
        try:
            yield
        except InputError:
            if was_finished or not (self._work / "solve").names():
                self.run.write_attributes(before)
                self.run.remove_unlisted_jobs()
            if was_finished:
                self._work.remove("input")
            raise

    def _finish(self, executor: Executor, workers: list[Worker]) -> dict[str, Any]:
        request, job = self.request, self._job
        self.run.remove_partial_files()
        with self._undone_if_refused(), ExitStack() as stack:
            self._record("start")
            # A copy is made anew if the files, or the way to read them, have changed.
            stamp = f"{self._asked.stamp} {self._asked.reading}"
            driver = stack.enter_context(
                driving(request, job.grid, self._work, executor, self.progress, stamp)
            )
            stack.callback(executor.release, driver.job)
            if job.fingerprint and not job.has_same_files(self._asked):
                compare(driver, job.fingerprint)
            surveyed = survey(driver)
            job.stamp, job.reading = self._asked.stamp, self._asked.reading
            job.fingerprint = surveyed.fingerprint
            outcome = run_surveyed(request, driver, surveyed)
            staging = write_result(request, outcome)
            self._check_input_held_still(driver, surveyed.fingerprint)
        attributes = self._attributes(outcome, workers)
        self._lock.check()
        staging.publish(self.run, attributes)
        with suppress(OSError):
            self._tidy(outcome.trained)
        return self.run.attributes()

    def _check_input_held_still(self, driver: Driver, fingerprint: str) -> None:
        if not self.request.data.direct or self.request.data.stamp() == self._asked.stamp:
            return
        try:
            compare(driver, fingerprint)
        except ChangedInputError as error:
            # There is no telling which blocks saw which values.
            for name in ("result", "solve", "atoms"):
                self._work.remove(name)
            raise InputError(
                f"{error} while the job ran; submit it again, with --force if the change stays"
            ) from error

    def _attributes(self, outcome: Outcome, workers: list[Worker]) -> dict[str, Any]:
        data, trained, truth = self.request.data, outcome.trained, self.request.data.truth()
        home: dict[str, Any] = {"job": self._job.name}
        if self.request.trained:
            home = {"work": trained.work.location, "summary": trained.summary}
        return outcome.summary | {
            "input": data.record()
            | {"n_samples": data.n_samples, "description": data.description, "notes": data.notes},
            "reading": asdict(self.reading),
            "model": {
                "layout": trained.layout.kind,
                "shape": trained.layout.shape,
                "cut": trained.cut,
                "samples": trained.samples,
                "resemblance": trained.resemblance and asdict(trained.resemblance),
                **home,
            },
            "scores": truth and _scores(truth, outcome.assigned.labels),
            "truth_names": truth and truth.names,
            "versions": {"mwee-dask": __version__} | {name: version(name) for name in _PACKAGES},
            "peak_memory": {
                "worker": outcome.driver.executor.peak_memory(),
                "driver": peak_memory(),
                "projected_worker": max(batching(outcome.driver.job.needs, one).peak for one in workers),
            },
            "timings": self.progress.seconds | {"total": time.perf_counter() - self._started},
            "job": self._job.name,
            "jobs": [self._job.as_json()],
            "stage": "finished",
        }

    def _tidy(self, trained: Trained) -> None:
        self.run.remove_unlisted_jobs()
        cuts = {f"cuts/{name}" for name in (self._work / "cuts").names()} - {f"cuts/{trained.cut}.npz"}
        for name in ("input", "result", "match", *cuts):
            self._work.remove(name)
