"""Find the atoms that stand for the samples whose classes the user gave."""

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.solve import Solved
from mwee_dask.maths.cut.known import Known
from mwee_dask.maths.cut.partitions import winners

_MOST = 20_000


def closest_atoms(job: Job, item: tuple[int, bytes]) -> np.ndarray:
    """For some places in a block: the atom that each sample is, or else uses most, or -1."""
    solved = Solved.load(job.work, item[0], model_of(job)).take(np.frombuffer(item[1], np.int64))
    return np.where(solved.own >= 0, solved.own, winners(abs(solved.coefficients)))


def known_atoms(driver: Driver, known: np.ndarray | None) -> Known | None:
    """If too many samples are known, the classes give one each in turn."""
    if known is None or not len(rows := np.flatnonzero(known >= 0)):
        return None
    rows = driver.job.rng(4).permutation(rows)
    rows = rows[np.argsort(known[rows], kind="stable")]
    turns = np.arange(len(rows)) - np.searchsorted(known[rows], known[rows])
    rows = np.sort(rows[np.argsort(turns, kind="stable")[:_MOST]]).astype(np.int64)
    blocks, places = np.divmod(rows, driver.job.grid.block_rows)
    items = [(int(block), places[blocks == block].tobytes()) for block in np.unique(blocks)]
    atoms = np.concatenate(driver.map(closest_atoms, items))
    return Known(atoms[atoms >= 0], known[rows[atoms >= 0]])
