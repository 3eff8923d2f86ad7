"""The stages in order. The command line and the estimator both run this."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mwee_dask.job.clusters.executor import Executor, one_blas_thread
from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.progress import Progress
from mwee_dask.job.request import INHERITED, Earlier, Request, Trained, refuse_too_many_clusters
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stages.assign import Assigned, assign_all
from mwee_dask.job.stages.choose import choose
from mwee_dask.job.stages.copy import copy_of
from mwee_dask.job.stages.cut import make_cut, uses_views
from mwee_dask.job.stages.dictionary import describe_dictionary, make_dictionary, solve_samples
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.number import Numbered, samples_to_match, sizes_of
from mwee_dask.job.stages.pool import distinct
from mwee_dask.job.stages.scene import assign_scene, cut_scene
from mwee_dask.job.stages.survey import Surveyed
from mwee_dask.job.stored_cut import store_cut
from mwee_dask.job.stored_scene import store_scene
from mwee_dask.job.verdict import Evidence, judge_clustering, judge_prediction, supported_levels
from mwee_dask.levels import Tree
from mwee_dask.storage.records import Folder
from mwee_dask.storage.source import Input


@dataclass(frozen=True)
class Outcome:
    driver: Driver
    #: While the driver holds it, no other job in this process makes the cache drop it.
    model: Model
    assigned: Assigned
    trained: Trained
    summary: dict[str, Any]
    #: For an assignment: how well each sample fits the clustering.
    resemblance: np.ndarray | None

    @property
    def tree(self) -> Tree | None:
        """None for an assignment to a run of release 0.1."""
        cut = self.model.cut(self.trained.cut)
        return None if self.summary["levels"] is None else Tree.of(cut.parents, cut.roots)


@contextmanager
def driving(
    request: Request, grid: Grid, work: Folder, executor: Executor, progress: Progress, stamp: str = ""
) -> Iterator[Driver]:
    """A driver whose workers can all read the samples and write the working files.

    A copy of the input that was made under the same ``stamp`` is used again.
    """
    samples = request.data.direct
    if not samples or (samples.in_memory and not executor.in_process):
        samples = copy_of(request.data, stamp, work / "input", progress)
    source, needs = request.trained.work if request.trained else work, request.needs(grid)
    job = Job(samples, request.layout, request.method, grid, needs, work, source, uuid.uuid4().hex)
    executor.check(job)
    with one_blas_thread():
        yield Driver(job, executor, progress)


def run_surveyed(request: Request, driver: Driver, surveyed: Surveyed) -> Outcome:
    """The stages after the survey."""
    job, grid, trained, progress = driver.job, driver.job.grid, request.trained, driver.progress
    fingerprint, missing = surveyed
    if not trained:
        choose(driver, impute=missing > 0)
    model = model_of(job)
    if not trained:
        progress.say(_describe(model, request.method))
        driver = make_dictionary(driver)
        atoms = len(model_of(driver.job).atom_rows)
        if atoms < request.clustering.bounds()[0] and uses_views(
            request.method, job.layout, request.clustering
        ):
            atoms = len(distinct(driver, grid.pool_rows(job.method.seed)))  # Views tell scaled copies apart.
        refuse_too_many_clusters(request.clustering, atoms, driver.job.grid)
    driver, counts = solve_samples(driver)
    model, scores = model_of(driver.job), None
    found: dict[str, Any]
    if trained:
        assigned = assign_all(driver, trained.cut)
        assign_scene(driver, request.data, trained.cut, assigned)
        assigned, scores = _scored(assigned, trained, request.reject)
        found = {"cut": {}, "levels": None} | {
            key: value for key, value in trained.summary.items() if key != "verdict"
        }
    else:
        trained, assigned, found = _cluster(request, driver)

    used = model.cut(trained.cut).roots >= 0
    sizes = sizes_of(assigned.labels, len(used))
    settings = model.method.as_options() | request.clustering.as_options()
    if not request.trained:
        settings["dictionary"] = driver.job.grid.dictionary
    summary = {
        "n_clusters": int(used.sum()),
        "cluster_sizes": sizes.tolist(),
        "unclustered": counts.unusable if request.trained else grid.samples - int(sizes.sum()),
        "missing_entries": missing,
        "fingerprint": fingerprint,
        "settings": settings,
        "pilot": model.trials,
        "unflattened": list(model.layout.shape) if model.unflattened or request.data.unflattened else None,
        "dictionary": describe_dictionary(driver),
        "convergence": {"not_converged": counts.not_converged, "coefficients": counts.coefficients},
        "blocks": {"total": grid.blocks, "reused": counts.reused_blocks},
    } | found
    if not used.all():
        summary["cluster_numbers"] = np.flatnonzero(used).tolist()
    evidence = Evidence(summary, assigned.confidence, model.layout, request.wording)
    if scores is None:
        summary["verdict"] = judge_clustering(evidence)
        trained = replace(trained, summary={name: summary[name] for name in INHERITED if name in summary})
    else:
        assert trained.resemblance
        fits = scores >= trained.resemblance.limit
        unfamiliar = (
            np.count_nonzero(~fits & (assigned.labels >= 0)) + grid.samples - counts.unusable - sizes.sum()
        )
        summary["resemblance"] = {"unfamiliar": int(unfamiliar), "rejected": request.reject}
        evidence = replace(evidence, confidence=assigned.confidence * fits)
        summary["verdict"] = judge_prediction(evidence, trained.summary.get("verdict"))
    return Outcome(driver, model, assigned, trained, summary, scores)


def _cluster(request: Request, driver: Driver) -> tuple[Trained, Assigned, dict[str, Any]]:
    """Cut, assign and number. The attributes that come of it are returned too."""
    job, known, earlier = driver.job, request.data.known(), request.earlier
    cut = make_cut(driver, request.clustering, known.codes if known else None)
    name, first = store_cut(job.work, cut), cut
    assigned = assign_all(driver, name)
    cut, scene = cut_scene(driver, request.data, request.clustering, cut, assigned)
    numbered = Numbered(cut, assigned)
    levels = [level for level in supported_levels(cut.evidence) if level <= len(cut.parents)]
    found: dict[str, Any] = {"cut": cut.evidence, "levels": levels}
    if known:
        numbered.keep_known(known)
    if earlier:
        clusters = max(cut.clusters, earlier.attributes["n_clusters"])
        rows, samples = samples_to_match(job, request.data, clusters)
        numbered.number_like(earlier.attributes, rows, _earlier_labels(earlier, samples, driver))
        found["match"] = {"run": earlier.location, "changes": numbered.changes}
    elif known:
        numbered.number_by_names()
    if numbered.cut is not first:
        name = store_scene(job.work, scene, store_cut(job.work, numbered.cut))
    trained = Trained(job.work, request.layout, name, job.grid.samples, {}, numbered.resemblance)
    return trained, numbered.assigned, found | numbered.attributes()


def _earlier_labels(earlier: Earlier, samples: Input, driver: Driver) -> np.ndarray:
    """What the earlier run predicts for these samples; -1 for those that are not typical of it."""
    samples.align(earlier.feature_names, "the earlier run")
    request, work = Request.to_predict(samples, earlier.trained, Clustering()), driver.job.work / "match"
    work.remove()
    with (
        driver.progress.stage("match") as advance,
        driving(request, request.grid(), work, driver.executor, Progress()) as inner,
    ):
        try:
            outcome = run_surveyed(request, inner, Surveyed("", 0))
        finally:
            driver.executor.release(inner.job)
        advance(1)
    work.remove()
    assert earlier.trained.resemblance and outcome.resemblance is not None
    return np.where(outcome.resemblance >= earlier.trained.resemblance.low, outcome.assigned.labels, -1)


def _scored(assigned: Assigned, trained: Trained, reject: bool) -> tuple[Assigned, np.ndarray]:
    """New samples' results, and how well each fits the clustering."""
    assert trained.resemblance
    scores = np.empty(len(assigned.labels), np.float32)
    for part in (slice(start, start + 2**20) for start in range(0, len(scores), 2**20)):
        scores[part] = trained.resemblance(*(values[part] for values in assigned[:3]))
    if reject:
        out = scores < trained.resemblance.limit
        assigned.labels[out], assigned.leaves[out], assigned.confidence[out] = -1, -1, 0
    return assigned, scores


def _describe(model: Model, asked: Method) -> str:
    """The pilot's choices as options that pin them, and why they won."""
    preparation, loss, penalty = model.method.preparation, model.method.loss.name, model.method.penalty
    if not model.trials:
        told = f"solving with noise {preparation.noise}, loss {loss} and penalty {penalty.name}"
        return told + ", after replacing spikes" * bool(preparation.despike)
    options = f"--noise {preparation.noise} --loss {loss}" + " --despike" * bool(preparation.despike)
    lines = []
    if model.unflattened:
        lines.append(f"the samples are flattened {model.layout}; --layout flat would ignore that")
        options = f"--layout {'x'.join(map(str, model.layout.shape))} --order C {options}"
    lines.append(f"chose {options}" + ("" if asked.penalty.lam else f" --alpha {penalty.alpha:g}"))
    for trial in model.trials:
        lines.append(
            f"  {trial['noise']:<12}{trial['loss']:<9}alpha {trial['alpha']:<5g}"
            + (f"{trial['neighbours']:>3.0f} neighbours" if trial["neighbours"] else "")
            + (
                f"  {trial['mutual']:.0%} mutual  closure {1000 * trial['closure']:<5.1f}"
                f" bulk {trial['bulk']:.2f}"
                if trial["closure"]
                else ""
            )
            + "  despiked" * trial.get("despike", False)
        )
    return "\n".join(lines)
