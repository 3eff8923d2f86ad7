"""Settle the kind of dictionary. ``auto`` starts with exemplars, and takes an index if they fall short."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.job.clusters.machine import memory
from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of, pin_index
from mwee_dask.job.planning.memory import batching, check_graph_fits
from mwee_dask.job.planning.needs import needs_of
from mwee_dask.job.records import Closeness, Strays
from mwee_dask.job.stages.atoms import store_atoms
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.index import make_index
from mwee_dask.job.stages.solve import SolveCounts, Solved, shortlists, solve_all, solve_batch, solve_listed
from mwee_dask.maths.exemplars import POOL_FEATURES
from mwee_dask.maths.index.coverage import STRAYS, miss_a_class, too_few

#: The samples that are also solved on all atoms, and in how many passes over them.
_COMPARED, _PASSES = 32, 3


def _exemplar_sketches(job: Job) -> np.ndarray:
    model = model_of(job)
    return model.sketches(np.arange(len(model.atom_rows)), POOL_FEATURES)


def judge_exemplars(job: Job, _: int) -> bool:
    return too_few(_exemplar_sketches(job), job.rng(5))


def judge_strays(job: Job, _: int) -> bool:
    worst: list[Strays] = []
    for block in range(job.grid.blocks):
        if found := Strays.find(job.work, f"index/strays/{block}"):
            worst = [Strays.join([*worst, found]).worst(STRAYS)]
    return bool(worst) and miss_a_class(_exemplar_sketches(job), worst[0].sketches)


def compare_with_all(job: Job, _: int) -> Closeness:
    model, pool = model_of(job), job.grid.pool_rows(job.method.seed)
    targets = model.preparation.apply(np.concatenate(list(job.pooled(pool[:: -(-len(pool) // _COMPARED)]))))
    targets = targets.take(targets.usable)
    if not len(targets.rows):
        return Closeness(0, 1, 0, 0)
    lists = shortlists(job, model, [targets])
    listed = Solved.join(list(solve_listed(job, model, [targets], lists)))
    exact = solve_batch(job, model, targets, rounds=_PASSES)
    used = abs(exact.coefficients).tocoo()
    opened = used.data @ (lists[used.row] == used.col[:, None]).any(axis=1) / max(used.data.sum(), 1e-30)
    return Closeness(len(lists), float(opened), float(listed.explained.mean()), float(exact.explained.mean()))


def _with_index(driver: Driver, why: str) -> Driver:
    """The same job with every sample an atom. Refused, with nothing changed, if it does not fit."""
    job, method = driver.job, model_of(driver.job).method
    grid, itemsize = replace(job.grid, exemplars=None, indexed=True), job.needs.raw_row // job.layout.size
    needs = needs_of(model_of(job).layout, itemsize, job.samples.decode_bytes, method, grid, grid.atoms)
    try:
        for worker in driver.executor.workers():
            batching(needs, worker)
        check_graph_fits(grid.samples, memory())
    except InputError as error:
        remedy = f"--dictionary {job.grid.exemplars} keeps to exemplars"
        raise InputError(f"{why}, so the samples need an index, but {error}; {remedy}") from error
    driver.progress.say(f"chose --dictionary indexed: {why}")
    pin_index(job.work)
    job.work.remove("index/strays")
    return make_dictionary(replace(driver, job=replace(job, grid=grid, needs=needs)))


def make_dictionary(driver: Driver) -> Driver:
    """Returns the driver to go on with."""
    job = driver.job
    if job.may_index and model_of(job).method.dictionary.size == "indexed":
        return _with_index(driver, "exemplars fell short when this run began")
    if job.grid.indexed:
        check_graph_fits(job.grid.samples, memory())
    store_atoms(driver)
    if job.grid.indexed:
        make_index(driver)
    elif job.may_index and not job.work.exists("solve") and driver.map(judge_exemplars, [0])[0]:
        return _with_index(driver, "the exemplars are too few for the classes")
    return driver


def solve_samples(driver: Driver) -> tuple[Driver, SolveCounts]:
    """Returns the driver to go on with, since a rare class shows only once all samples are solved."""
    counts = solve_all(driver)
    if driver.job.may_index and driver.map(judge_strays, [0])[0]:
        driver = _with_index(driver, "the exemplars miss a rare class")
        counts = solve_all(driver)
    return driver, counts


def describe_dictionary(driver: Driver) -> dict[str, Any]:
    """For the run's summary."""
    job, model = driver.job, model_of(driver.job)
    atoms = len(model.atom_rows)
    facts = {
        "atoms": atoms,
        "all_open": model.penalty.is_exact(atoms, model.features) and not job.grid.indexed,
    }
    if not job.grid.indexed or job.work != job.source:
        return facts
    if not (closeness := Closeness.find(job.work, "index/closeness")):
        closeness = driver.map(compare_with_all, [0])[0]
        closeness.put(job.work, "index/closeness")
    return facts | {"index": asdict(closeness)}
