"""Fetch what the cut needs to know about its pool of samples."""

import hashlib
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.cut.cuts import Nodes
from mwee_dask.maths.cut.pool import Mapper, Scaled
from mwee_dask.maths.cut.views import VIEWS

_SKETCHED = 2048
#: The views are fitted to this many of the pool's values, and applied to this many at a time.
_FITTED_VALUES, _SCALED_VALUES = 2**21, 2**19


def sketch_atoms(job: Job, atoms: bytes) -> np.ndarray:
    return model_of(job).sketches(np.frombuffer(atoms, np.int64))


def scale_input(job: Job, pool: bytes) -> Scaled:
    """The views that read the input and suit it, each with its form of the samples in these rows."""
    rows = np.frombuffer(pool, np.int64)
    some = np.concatenate(list(job.pooled(rows[:: -(-len(rows) * job.layout.size // _FITTED_VALUES)])))
    scalings = {name: scaling for name, view in VIEWS.items() if (scaling := view.scaling(some))}
    parts: dict[str, list] = {name: [] for name in scalings}
    for samples in job.pooled(rows):
        for batch in np.array_split(samples, min(len(samples), 1 + samples.size // _SCALED_VALUES)):
            for name, scaling in scalings.items():
                parts[name].append(scaling(batch))
    stack: dict[bool, Callable] = {True: partial(sp.vstack, format="csr"), False: np.vstack}
    return {name: (scaling, stack[scaling.counts](parts.pop(name))) for name, scaling in scalings.items()}


def first_occurrences(job: Job, pool: bytes) -> np.ndarray:
    """Which of the samples in these rows of the survey's pool differ from all before them."""
    parts = job.pooled(np.frombuffer(pool, np.int64))
    digests = [hashlib.sha256(sample.tobytes()).digest() for samples in parts for sample in samples]
    return np.sort(np.unique(digests, return_index=True)[1])


def distinct(driver: Driver, rows: np.ndarray) -> np.ndarray:
    return driver.map(first_occurrences, [rows.astype(np.int64).tobytes()])[0]


def fetch_nodes(
    driver: Driver, rows: np.ndarray, atoms: np.ndarray, explained: np.ndarray, views: bool, mapper: Mapper
) -> Nodes:
    """The samples in these ascending ``rows``, which are in the survey's pool, and are or copy ``atoms``."""
    used, places = np.unique(atoms.astype(np.int64), return_inverse=True)
    parts = [used[start : start + _SKETCHED].tobytes() for start in range(0, len(used), _SKETCHED)]
    sketches = np.vstack(driver.map(sketch_atoms, parts))[places]
    scaled = cache(lambda: driver.map(scale_input, [rows.astype(np.int64).tobytes()])[0])
    return Nodes(atoms, sketches, explained, scaled if views else None, mapper)
