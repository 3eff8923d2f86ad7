"""Build the index of a dictionary: fit its cells, and store the atoms' keys in the order of their cells."""

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.records import Cells, Centres
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.index.cells import (
    DRAWN,
    TASK_ATOMS,
    cell_count,
    cell_sums,
    closest_cells,
    key_basis,
    keys_of,
)
from mwee_dask.maths.sketches import sketch, unit_rows
from mwee_dask.storage.records import DamagedRunError

#: A step has at least this many tasks, which read this many values at a time.
_TASKS, _READ_VALUES = 4, 2**21
_BASIS_ATOMS = 2048


def _parts(model: Model, atoms: np.ndarray) -> list[np.ndarray]:
    return np.array_split(atoms, min(len(atoms), 1 + len(atoms) * model.features // _READ_VALUES))


def _keys(model: Model, atoms: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Of the atoms with these ascending numbers."""
    return np.vstack([keys_of(model.files.read(part), basis, model.affine) for part in _parts(model, atoms)])


def _drawn(job: Job, count: int, step: int) -> np.ndarray:
    size = len(model_of(job).atom_rows)
    return np.sort(job.rng(10 + step).choice(size, min(count, size), replace=False))


def _tasks(atoms: int) -> int:
    return min(atoms, max(_TASKS, -(-atoms // TASK_ATOMS)))


def start_cells(job: Job, _: int) -> Centres:
    model = model_of(job)
    parts = _parts(model, _drawn(job, _BASIS_ATOMS, -1))
    basis = key_basis(np.vstack([sketch(model.files.read(part), model.affine) for part in parts]))
    return Centres(basis, _keys(model, _drawn(job, cell_count(len(model.atom_rows)), -2), basis))


def sum_cells(job: Job, item: tuple[int, int]) -> np.ndarray:
    """One task's share of a step of k-means."""
    (step, part), now = item, Centres.get(job.work, "index/centres")
    atoms = _drawn(job, DRAWN[step] * len(now.centres), step)
    atoms = np.array_split(atoms, _tasks(len(atoms)))[part]
    return cell_sums(_keys(model_of(job), atoms, now.basis), now.centres)


def place_atoms(job: Job, part: int) -> np.ndarray:
    """The cell of each of a run of atoms."""
    model, now = model_of(job), Centres.get(job.work, "index/centres")
    atoms = np.array_split(np.arange(size := len(model.atom_rows)), _tasks(size))[part]
    return closest_cells(_keys(model, atoms, now.basis), now.centres, 1)[:, 0]


def write_keys(job: Job, shard: int) -> None:
    """Store one file of keys, unless it is there and sound."""
    model = model_of(job)
    index = model.index()
    try:
        index.read(shard)
    except DamagedRunError:
        atoms = index.atoms_of(shard)
        order = np.argsort(atoms)
        keys = np.empty((len(atoms), index.cells.centres.shape[1]), np.float32)
        keys[order] = _keys(model, atoms[order], index.cells.basis)
        index.write(shard, keys)


def make_index(driver: Driver) -> None:
    job, model = driver.job, model_of(driver.job)
    size, stored = len(model.atom_rows), Cells.find(job.work, "index/cells")
    with driver.progress.stage("index", len(DRAWN) + 2) as advance:
        if not stored or stored.dictionary != model.digest:
            job.work.remove("index")
            now = driver.map(start_cells, [0])[0]
            for step, each in enumerate(DRAWN):
                now.put(job.work, "index/centres")
                parts = range(_tasks(min(size, each * len(now.centres))))
                sums = np.sum(driver.map(sum_cells, [(step, part) for part in parts]), axis=0)
                now = Centres(now.basis, unit_rows(sums + now.centres / 100))  # An empty cell stays.
                advance(1)
            now.put(job.work, "index/centres")
            cells = np.concatenate(driver.map(place_atoms, range(_tasks(size))))
            sizes, atoms = np.bincount(cells, None, len(now.centres)), np.argsort(cells, kind="stable")
            Cells(model.digest, now.basis, now.centres, sizes, atoms.astype(np.int32)).put(
                job.work, "index/cells"
            )
            job.work.remove("index/centres.npz")
        else:
            advance(len(DRAWN))
        advance(1)
        driver.map(write_keys, range(model.index().shards))
        advance(1)
