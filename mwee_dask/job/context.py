"""What every task is given: where things are and how to read them, but no data."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import MB, Batching, Needs, Worker, batching
from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout
from mwee_dask.maths.exemplars import POOL_FEATURES
from mwee_dask.maths.penalties import make_penalty
from mwee_dask.maths.prepare.edges import Edges
from mwee_dask.maths.prepare.flattened import possible_shapes
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.solve.dictionary import sketch_size
from mwee_dask.maths.solve.gram import gram_pays
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.penalty import Penalty
from mwee_dask.storage.records import Folder
from mwee_dask.storage.source import Samples

_UNLIMITED = Worker(2**62, 1)


@dataclass(frozen=True)
class Job:
    samples: Samples
    layout: Layout
    method: Method
    grid: Grid
    needs: Needs
    #: This job's working files, and those of the job that made the dictionary: another's, to predict.
    work: Folder
    source: Folder
    #: Different for each submit, so that workers keep nothing from an earlier one.
    session: str
    #: The process that runs the task. The executor fills it in.
    worker: Worker = _UNLIMITED

    @cached_property
    def batching(self) -> Batching:
        return batching(self.needs, self.worker)

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.method.seed, purpose])

    def batches(self, rows: range) -> Iterator[tuple[int, np.ndarray]]:
        """These rows of the input in batches that fit in memory, each with the number of its first."""
        for read in _split(rows, self.batching.read_rows):
            samples = self.samples.read(read.start, read.stop)
            for part in _split(range(len(samples)), self.batching.batch):
                yield read.start + part.start, samples[part.start : part.stop]
            del samples

    def pooled(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The samples with these ascending numbers, which are all in the pool, a block's share at a time."""
        blocks = rows // self.grid.block_rows
        for block in np.unique(blocks):
            record = self.work.get(f"survey/{block}", "rows", "samples")
            yield record["samples"][np.searchsorted(record["rows"], rows[blocks == block])]


def _split(rows: range, most: int) -> Iterator[range]:
    """All but the last are full, so that a task's peak memory does not depend on its block's size."""
    return (rows[start : start + most] for start in range(0, len(rows), most))


def penalty_of(method: Method) -> Penalty:
    return make_penalty(method.penalty or "l1", **asdict(method))


def needs_of(
    layout: Layout, itemsize: int, decode_bytes: int, method: Method, grid: Grid, atoms: int
) -> Needs:
    """What the tasks of a job with this many atoms allocate."""
    noises = {name for pair in method.noises(layout, grid.pilot).items() for name in pair if name}
    widest = max(NoiseModel(name, layout).features for name in noises)
    # The Gram matrix is judged on the features that are sure, and memory on the most that there may be.
    gram_worthwhile = gram_pays(atoms, method.project or widest, grid.samples)
    for shape in possible_shapes(layout.size) if method.seeks_images(layout) else ():
        widest = max(widest, Edges(shape).size)
    raw_row, features = layout.size * itemsize, method.project or widest
    penalty = penalty_of(method)
    working_set = penalty.working_set(atoms, features)
    # The prepared rows, the weighted residuals, both again as finished samples leave, and a mask.
    sample = 5 * layout.size + 13 * features + 64 * working_set
    result = 48 * grid.block_rows * min(penalty.stored, working_set // 2 + 1)
    pool_share = 3 * raw_row * (grid.pool * grid.block_rows // grid.samples + 1)
    fitting = 40 if "whitened" in noises else 5  # That fit works in float64.
    setup = max(
        grid.pilot * (raw_row + max(raw_row, fitting * layout.size)) + 16 * grid.pilot**2,
        min(grid.piece_rows, grid.atoms) * (4 * features) + (pool_share if grid.exemplars else decode_bytes),
        pool_share + decode_bytes,
        grid.pool * 16 * min(features, POOL_FEATURES) + pool_share if grid.exemplars else 0,
    )
    with_gram = gram_worthwhile and any(
        penalty.uses_gram(Loss.named(loss), features) for loss in method.losses()
    )
    return Needs(
        atom=4 * features,
        atoms=atoms,
        raw_row=raw_row,
        sample=sample,
        block_rows=grid.block_rows,
        fixed=decode_bytes + penalty.scratch_bytes(atoms, features) + result,
        working_set=working_set,
        setup=setup + 8 * MB,
        index=200 * atoms,
        sketches=4 * sketch_size(features) * atoms * (method.loss != "squared"),
        gram=(4 * atoms**2 + 40 * MB) * with_gram,
    )
