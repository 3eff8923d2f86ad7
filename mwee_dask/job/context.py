"""What every task is given: where things are and how to read them, but no data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import Batching, Needs, Worker, batching
from mwee_dask.job.records import SurveyedBlock
from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout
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

    @property
    def may_index(self) -> bool:
        return self.grid.may_index(self.method) and self.work == self.source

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
            record = SurveyedBlock.get(self.work, f"survey/{block}")
            yield record.samples[np.searchsorted(record.rows, rows[blocks == block])]


def _split(rows: range, most: int) -> Iterator[range]:
    """All but the last are full, so that a task's peak memory does not depend on its block's size."""
    return (rows[start : start + most] for start in range(0, len(rows), most))
