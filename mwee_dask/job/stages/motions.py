"""The cut for the tracks of rigid bodies."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.planning.grid import DENSE_TRACKS
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.motion.segment import MotionCut, segment


def read_tracks(job: Job, wanted: bytes) -> np.ndarray:
    """The atoms in these ascending rows as they were read, with their gaps, but without their jumps."""
    rows = np.frombuffer(wanted, np.int64)
    if job.grid.exemplars:
        parts = list(job.pooled(rows))
    else:
        batches = job.batches(range(job.grid.samples))
        parts = [batch[np.isin(start + np.arange(len(batch)), rows)] for start, batch in batches]
    return model_of(job).preparation.despiked(np.concatenate(parts)).reshape(len(rows), -1, 2)


def cut_motions(
    driver: Driver, coefficients: sp.csr_array, bounds: tuple[int, int], rng: np.random.Generator
) -> MotionCut:
    rows = model_of(driver.job).atom_rows.astype(np.int64)
    atoms = np.sort(rng.permutation(len(rows))[: max(DENSE_TRACKS, bounds[0])])
    (tracks,) = driver.map(read_tracks, [rows[atoms].tobytes()])
    return segment(tracks, coefficients[atoms][:, atoms], bounds, rng).among(atoms, len(rows))
