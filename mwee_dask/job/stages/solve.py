"""Solve the subproblems (22), a block of samples in each task."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.planning.needs import shortlist_size
from mwee_dask.job.records import SolvedBlock, Strays
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.exemplars import POOL_FEATURES
from mwee_dask.maths.index.cells import keys_of
from mwee_dask.maths.index.coverage import STRAYS
from mwee_dask.maths.index.shortlist import Shortlists, without
from mwee_dask.maths.prepare.copies import signatures
from mwee_dask.maths.prepare.noise import Prepared
from mwee_dask.maths.sketches import sketch
from mwee_dask.maths.solve.solver import MAX_ROUNDS, solve
from mwee_dask.storage.records import Folder

#: Each block keeps at least this many of its worst explained samples.
_STRAYS_EACH = 16


@dataclass(frozen=True)
class Solved:
    """Consecutive samples' ``coefficients [rows, atoms]``, and one value for each in the other arrays."""

    coefficients: sp.csr_array
    usable: np.ndarray
    #: The atom that the sample is, or is a copy of; -1 for none.
    own: np.ndarray
    converged: np.ndarray
    #: The share of the sample's energy that its coefficients account for.
    explained: np.ndarray
    width: np.ndarray

    @classmethod
    def join(cls, parts: list["Solved"]) -> "Solved":
        arrays = (np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)[1:])
        return cls(sp.vstack([part.coefficients for part in parts], format="csr"), *arrays)

    @classmethod
    def load(cls, work: Folder, block: int, model: Model) -> "Solved":
        stored = SolvedBlock.get(work, f"solve/{block}")
        parts = stored.data, stored.indices, stored.indptr
        coefficients = sp.csr_array(parts, shape=(len(stored.own), len(model.atom_rows)))
        return cls(coefficients, *(getattr(stored, f.name) for f in fields(cls)[1:]))

    def as_record(self, model: Model) -> SolvedBlock:
        matrix, arrays = self.coefficients, {f.name: getattr(self, f.name) for f in fields(self)[1:]}
        return SolvedBlock(model.token, matrix.data, matrix.indices, matrix.indptr, **arrays)

    def take(self, rows: slice | np.ndarray) -> "Solved":
        return Solved(*(getattr(self, f.name)[rows] for f in fields(self)))


class SolveCounts(NamedTuple):
    """For the run's summary."""

    reused_blocks: int
    coefficients: int
    not_converged: int
    unusable: int


def solve_batch(
    job: Job, model: Model, targets: Prepared, lists: np.ndarray | None = None, rounds: int = MAX_ROUNDS
) -> Solved:
    """On the whole dictionary, or on the atoms that an index has listed for each sample."""
    usable, size = targets.usable, len(targets.rows)
    if not usable.all():
        targets = targets.take(usable)
    own = model.copies.first(signatures(targets.rows, model.affine))
    energy = 1 if model.affine else np.vecdot(targets.rows, targets.rows)
    dictionary = model.dictionary(job.batching)
    run = partial(solve, targets.rows, loss=model.loss, penalty=model.penalty, observed=targets.observed)
    if lists is None:
        solution = run(dictionary, own=own, max_rounds=rounds)
    else:
        lists = without(lists[usable], own)
        solution = run(Shortlists(*dictionary.fetch(lists)))

    def spread(values: np.ndarray, fill: float, dtype: type) -> np.ndarray:
        out: np.ndarray = np.full(size, fill, dtype)
        out[usable] = values
        return out

    found = solution.coefficients
    atoms = found.indices if lists is None else dictionary.numbers(lists, found.indices)
    indptr = np.append(0, np.cumsum(spread(np.diff(found.indptr), 0, np.int32))).astype(np.int32)
    return Solved(
        sp.csr_array((found.data, atoms, indptr), shape=(size, dictionary.size)),
        usable,
        spread(own, -1, np.int32),
        spread(solution.converged, True, bool),
        spread(np.clip(1 - solution.misfit / energy, 0, 1), 0, np.float32),
        spread(solution.width, 1, np.float32),
    )


def shortlists(job: Job, model: Model, batches: list[Prepared]) -> np.ndarray:
    """What the index finds for these samples, with room for each one's own atom."""
    index, count = model.index(), shortlist_size(model.method, model.features) + 1
    keys = [keys_of(model.preparation.atoms(part), index.cells.basis, model.affine) for part in batches]
    return index.search(np.vstack(keys), count, job.batching.with_keys)


def solve_listed(job: Job, model: Model, batches: list[Prepared], lists: np.ndarray) -> Iterator[Solved]:
    step, done = max(1, model.dictionary(job.batching).fetch_limit // lists.shape[1]), 0
    for targets in batches:
        for start in range(0, len(targets.rows), step):
            part = targets.take(slice(start, start + step))
            yield solve_batch(job, model, part, lists[done : (done := done + len(part.rows))])


def _solve_rows(job: Job, model: Model, block: int) -> Solved:
    """An index is searched for the whole block at once, which takes one pass over its keys."""
    batches = (model.preparation.apply(samples) for _, samples in job.batches(job.grid.rows(block)))
    if job.grid.indexed:
        held = list(batches)
        return Solved.join(list(solve_listed(job, model, held, shortlists(job, model, held))))
    if not job.may_index:
        return Solved.join([solve_batch(job, model, targets) for targets in batches])
    strays: list[Strays] = []
    parts, count = [], max(_STRAYS_EACH, 2 * STRAYS // job.grid.blocks)
    for targets in batches:
        parts.append(solve_batch(job, model, targets))
        explained = np.where(targets.usable & (parts[-1].own < 0), parts[-1].explained, np.inf)
        worst = np.argsort(explained, kind="stable")[: min(count, np.isfinite(explained).sum())]
        sketches = sketch(model.preparation.atoms(targets.take(worst)), model.affine, POOL_FEATURES)
        strays = [Strays.join([*strays, Strays(sketches, explained[worst])]).worst(count)]
    strays[0].put(job.work, f"index/strays/{block}")
    return Solved.join(parts)


def solve_block(job: Job, block: int) -> SolveCounts:
    model, stored = model_of(job), SolvedBlock.find(job.work, f"solve/{block}")
    reused = bool(stored and stored.model == model.token)
    if not (stored and reused):
        stored = _solve_rows(job, model, block).as_record(model)
        stored.put(job.work, f"solve/{block}")
    return SolveCounts(
        int(reused), len(stored.data), int(np.sum(~stored.converged)), int(np.sum(~stored.usable))
    )


def solve_all(driver: Driver) -> SolveCounts:
    counts = driver.stage("solve", solve_block, range(driver.job.grid.blocks))
    return SolveCounts(*map(sum, zip(*counts, strict=True)))
