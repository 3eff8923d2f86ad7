"""Make the dictionary: all samples or exemplars, prepared, without empty samples and copies."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.records import DictionaryIndex, Exemplars, PieceIndex, PoolPart
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.exemplars import POOL_FEATURES, choose_exemplars
from mwee_dask.maths.prepare.copies import SIGNATURE_SIZE, originals, signatures
from mwee_dask.maths.prepare.noise import Prepared
from mwee_dask.maths.sketches import sketch
from mwee_dask.storage.atom_files import AtomFiles, write_atoms
from mwee_dask.storage.records import DamagedRunError


def _prepared(job: Job, parts: Iterator[np.ndarray]) -> Iterator[tuple[Prepared, np.ndarray, np.ndarray]]:
    """Small batches of targets, with their atoms and signatures."""
    model, step = model_of(job), max(1, 2**20 // job.layout.size)
    for samples in parts:
        for start in range(0, len(samples), step):
            targets = model.preparation.apply(samples[start : start + step])
            yield targets, model.preparation.atoms(targets), signatures(targets.rows, model.affine)


def sketch_pool(job: Job, part: int) -> None:
    """Store what `pick_exemplars` needs of one part of the pool."""
    rows = np.array_split(job.grid.pool_rows(job.method.seed), _pool_parts(job))[part]
    batches = [
        (targets.fit_for_atoms(), sketch(atoms, bool(job.method.affine), POOL_FEATURES), marks)
        for targets, atoms, marks in _prepared(job, job.pooled(rows))
    ]
    usable, sketches, marks = map(np.concatenate, zip(*batches, strict=True))
    PoolPart(rows[usable], sketches[usable], marks[usable]).put(job.work, f"pool/{part}")


def _pool_parts(job: Job) -> int:
    return min(job.grid.pool, 2 * job.grid.pieces)


def pick_exemplars(job: Job, _: int) -> None:
    pool = PoolPart.join([PoolPart.get(job.work, f"pool/{part}") for part in range(_pool_parts(job))])
    kept = originals(pool.signatures)
    chosen = choose_exemplars(pool.sketches[kept], job.grid.atoms, job.rng(2))
    Exemplars(pool.rows[kept[chosen]]).put(job.work, "exemplars")


def write_piece(job: Job, piece: int) -> PieceIndex:
    """Store one file of atoms, unless it is there and sound, and return its index."""
    model, grid, folder = model_of(job), job.grid, job.work / "atoms"
    span = range(grid.atoms)[piece * grid.piece_rows : (piece + 1) * grid.piece_rows]
    rows = (
        Exemplars.get(job.work, "exemplars").rows[span.start : span.stop]
        if grid.exemplars
        else np.array(span)
    )
    method, index = model.stored_method, PieceIndex.find(folder, str(piece))
    if index and np.array_equal(index.rows, rows) and np.array_equal(index.method, method):
        places = np.arange(len(rows))
        with suppress(DamagedRunError):
            AtomFiles(folder, model.features, np.full(len(rows), piece), places, index.sums).read(places)
            return index

    atoms, start = np.empty((len(rows), model.features), np.float32), 0
    usable, marks = np.empty(len(rows), bool), np.empty((len(rows), SIGNATURE_SIZE), np.float32)
    parts = job.pooled(rows) if grid.exemplars else (samples for _, samples in job.batches(span))
    for targets, some, their_marks in _prepared(job, parts):
        part, start = slice(start, start + len(some)), start + len(some)
        atoms[part], usable[part], marks[part] = some, targets.fit_for_atoms(), their_marks
    index = PieceIndex(method, rows, usable, marks, write_atoms(folder, piece, atoms))
    index.put(folder, str(piece))
    return index


def store_atoms(driver: Driver) -> None:
    job = driver.job
    parts = _pool_parts(job) if job.grid.exemplars and not Exemplars.find(job.work, "exemplars") else 0
    with driver.progress.stage("dictionary", parts + bool(parts) + job.grid.pieces) as advance:
        if parts:
            driver.map(sketch_pool, range(parts), advance)
            driver.map(pick_exemplars, [0], advance)
        job.work.remove("pool")
        whole = PieceIndex.join(driver.map(write_piece, range(job.grid.pieces), advance))
        kept = np.flatnonzero(whole.usable)
        if not len(kept):
            raise InputError("no sample can be clustered: each is zero, constant or wholly missing")
        kept = kept[originals(whole.signatures[kept])]
        pieces, places = np.divmod(kept, job.grid.piece_rows)
        index = DictionaryIndex(pieces, places, whole.rows[kept], whole.signatures[kept], whole.sums[kept])
        index.put(job.work, "dictionary")
