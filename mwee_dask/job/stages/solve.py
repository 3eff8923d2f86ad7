"""Solve the subproblems (22), a block of samples in each task."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.records import SolvedBlock
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.prepare.copies import signatures
from mwee_dask.maths.solve.solver import solve
from mwee_dask.storage.records import Folder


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


def _solve_batch(job: Job, model: Model, samples: np.ndarray) -> Solved:
    targets = model.preparation.apply(samples)
    usable, size = targets.usable, len(samples)
    if not usable.all():
        targets = targets.take(usable)
    own = model.copies.first(signatures(targets.rows, model.affine))
    energy = 1 if model.affine else np.vecdot(targets.rows, targets.rows)
    dictionary = model.dictionary(job.batching)
    solution = solve(targets.rows, dictionary, model.loss, model.penalty, own=own, observed=targets.observed)

    def spread(values: np.ndarray, fill: float, dtype: type) -> np.ndarray:
        out: np.ndarray = np.full(size, fill, dtype)
        out[usable] = values
        return out

    found = solution.coefficients
    indptr = np.append(0, np.cumsum(spread(np.diff(found.indptr), 0, np.int32))).astype(np.int32)
    return Solved(
        sp.csr_array((found.data, found.indices, indptr), shape=(size, dictionary.size)),
        usable,
        spread(own, -1, np.int32),
        spread(solution.converged, True, bool),
        spread(np.clip(1 - solution.misfit / energy, 0, 1), 0, np.float32),
        spread(solution.width, 1, np.float32),
    )


def solve_block(job: Job, block: int) -> SolveCounts:
    model, stored = model_of(job), SolvedBlock.find(job.work, f"solve/{block}")
    reused = bool(stored and stored.model == model.token)
    if not (stored and reused):
        batches = [_solve_batch(job, model, samples) for _, samples in job.batches(job.grid.rows(block))]
        stored = Solved.join(batches).as_record(model)
        stored.put(job.work, f"solve/{block}")
    return SolveCounts(
        int(reused), len(stored.data), int(np.sum(~stored.converged)), int(np.sum(~stored.usable))
    )


def solve_all(driver: Driver) -> SolveCounts:
    counts = driver.stage("solve", solve_block, range(driver.job.grid.blocks))
    return SolveCounts(*map(sum, zip(*counts, strict=True)))
