"""Solve the subproblems (22), a block of samples in each task."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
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
        stored = work.get(f"solve/{block}")
        parts = tuple(stored[key] for key in ("data", "indices", "indptr"))
        coefficients = sp.csr_array(parts, shape=(len(stored["own"]), len(model.atom_rows)))
        return cls(coefficients, *(stored[f.name] for f in fields(cls)[1:]))

    def take(self, rows: slice | np.ndarray) -> "Solved":
        return Solved(*(getattr(self, f.name)[rows] for f in fields(self)))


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


def solve_block(job: Job, block: int) -> dict[str, int]:
    """Returns counts for the summary."""
    model = model_of(job)
    stored = job.work.find(f"solve/{block}")
    reused = bool(stored and stored["model"] == model.token)
    if not (stored and reused):
        solved = Solved.join(
            [_solve_batch(job, model, samples) for _, samples in job.batches(job.grid.rows(block))]
        )
        matrix, stored = solved.coefficients, {f.name: getattr(solved, f.name) for f in fields(solved)[1:]}
        stored |= {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        job.work.put(f"solve/{block}", model=model.token, **stored)
    return {
        "reused_blocks": reused,
        "coefficients": len(stored["data"]),
        "not_converged": int(np.count_nonzero(~stored["converged"])),
        "unusable": int(np.count_nonzero(~stored["usable"])),
    }


def solve_all(driver: Driver) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for counts in driver.stage("solve", solve_block, range(driver.job.grid.blocks)):
        totals.update(counts)
    return {key: int(count) for key, count in totals.items()}
