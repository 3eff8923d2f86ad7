"""The stages in order. The command line and the estimator both run this."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.job.clusters.executor import Executor, one_blas_thread
from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import Needs
from mwee_dask.job.planning.needs import needs_of
from mwee_dask.job.progress import Progress
from mwee_dask.job.settings.applicable import refuse_unused
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stages.assign import Assigned, assign_all
from mwee_dask.job.stages.choose import choose
from mwee_dask.job.stages.copy import copy_of
from mwee_dask.job.stages.cut import make_cut, uses_views
from mwee_dask.job.stages.dictionary import describe_dictionary, make_dictionary, solve_samples
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.pool import distinct
from mwee_dask.job.stages.survey import Surveyed
from mwee_dask.job.stored_cut import store_cut
from mwee_dask.job.verdict import Evidence, Wording, judge_clustering, judge_prediction, supported_levels
from mwee_dask.layout import Layout
from mwee_dask.levels import Tree
from mwee_dask.maths.prepare.flattened import image_shape
from mwee_dask.storage.records import Folder
from mwee_dask.storage.source import Input

#: What reading our own copy of an input takes besides its result.
_COPY_DECODE_BYTES = 32 * 10**6
INHERITED = ("verdict", "levels")


@dataclass(frozen=True)
class Trained:
    """A finished job, as much of it as is needed to assign new samples."""

    work: Folder
    layout: Layout
    cut: str
    samples: int
    #: Its result's attributes, as far as `INHERITED` names them and its release had them.
    summary: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """What to compute: a clustering, or with ``trained`` an assignment to an earlier one."""

    data: Input
    layout: Layout
    method: Method
    clustering: Clustering
    trained: Trained | None = None
    #: The size of the trained dictionary.
    atoms: int | None = None
    wording: Wording = field(default_factory=Wording)

    @classmethod
    def to_cluster(cls, data: Input, method: Method, clustering: Clustering) -> "Request":
        clustering.bounds(data.n_samples)
        if method.seeks_images(data.layout):
            data.turn_upright(image_shape)
        refuse_unused(method, data.layout)
        request = cls(data, data.layout, method.resolved(data.layout), clustering)
        grid = request.grid()
        if not grid.may_index(request.method):
            _refuse_too_many_clusters(clustering, grid.atoms, grid)
        return request

    @classmethod
    def to_predict(cls, data: Input, trained: Trained, clustering: Clustering) -> "Request":
        shapes = {data.layout.shape, trained.layout.shape}
        if data.layout.size != trained.layout.size or (len(shapes) > 1 and min(map(len, shapes)) > 1):
            had, has = ("x".join(map(str, layout.shape)) for layout in (trained.layout, data.layout))
            raise InputError(f"the run's samples have {had} features, and these have {has}")
        if trained.layout.kind == "image":
            data.turn_upright(lambda _: trained.layout.shape[::-1])
        model = Model(trained.work, trained.layout)
        return cls(data, model.layout, model.method, clustering, trained, len(model.atom_rows))

    @property
    def is_sparse(self) -> bool:
        """Whether a sample keeps only a few of the atoms that are open to it."""
        return self.method.penalty.name == "l1"

    def grid(self) -> Grid:
        chunk_rows = self.data.direct.chunk_rows if self.data.direct else 1
        return Grid.of(self.data.n_samples, self.layout, self.method, chunk_rows, self.atoms)

    def needs(self, grid: Grid) -> Needs:
        decode_bytes = self.data.direct.decode_bytes if self.data.direct else _COPY_DECODE_BYTES
        return needs_of(
            self.layout, self.data.dtype.itemsize, decode_bytes, self.method, grid, self.atoms or grid.atoms
        )


@dataclass(frozen=True)
class Outcome:
    driver: Driver
    #: While the driver holds it, no other job in this process makes the cache drop it.
    model: Model
    assigned: Assigned
    trained: Trained
    summary: dict[str, Any]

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
        _refuse_too_many_clusters(request.clustering, atoms, driver.job.grid)
    (driver, counts), evidence = solve_samples(driver), {}
    model = model_of(driver.job)
    if not trained:
        cut = make_cut(driver, request.clustering)
        trained, evidence = (
            Trained(job.work, request.layout, store_cut(job.work, cut), grid.samples),
            cut.evidence,
        )
    assigned = assign_all(driver, trained.cut)

    clusters = model.cut(trained.cut).clusters
    sizes = sum(
        np.bincount(part + 1, minlength=clusters + 1) for part in np.array_split(assigned.labels, grid.blocks)
    )
    settings = model.method.as_options() | request.clustering.as_options()
    if not request.trained:
        settings["dictionary"] = driver.job.grid.dictionary
    summary = {
        "n_clusters": clusters,
        "cluster_sizes": np.asarray(sizes)[1:].tolist(),
        "unclustered": counts.unusable,
        "missing_entries": missing,
        "fingerprint": fingerprint,
        "settings": settings,
        "pilot": model.trials,
        "unflattened": list(model.layout.shape) if model.unflattened or request.data.unflattened else None,
        "dictionary": describe_dictionary(driver),
        "cut": evidence,
        "convergence": {"not_converged": counts.not_converged, "coefficients": counts.coefficients},
        "blocks": {"total": grid.blocks, "reused": counts.reused_blocks},
    }
    judged = Evidence(summary, assigned.confidence, model.layout, request.wording)
    if request.trained:
        summary["levels"] = trained.summary.get("levels")
        summary["verdict"] = judge_prediction(judged, trained.summary.get("verdict"))
    else:
        summary["levels"] = [level for level in supported_levels(evidence) if level <= len(cut.parents)]
        summary["verdict"] = judge_clustering(judged)
        trained = replace(trained, summary={name: summary[name] for name in INHERITED})
    return Outcome(driver, model, assigned, trained, summary)


def _refuse_too_many_clusters(clustering: Clustering, atoms: int, grid: Grid) -> None:
    """Each cluster needs an atom of its own."""
    if (least := clustering.bounds()[0]) > atoms:
        remedy = (
            "; raise --dictionary, or make it indexed" if atoms == grid.exemplars else " (copies count once)"
        )
        raise InputError(
            f"cannot make {least:,} clusters of {atoms:,} distinct sample{'s' * (atoms > 1)}{remedy}"
        )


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
