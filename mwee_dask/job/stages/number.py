"""Number and name the clusters, after the known classes or an earlier run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.stages.assign import Assigned
from mwee_dask.limits import MAX_CLUSTERS
from mwee_dask.maths.cut.assignment import Cut
from mwee_dask.maths.numbering import clusters_of_classes, continued, relabelled, renumbered
from mwee_dask.maths.resemblance import Resemblance
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import arrange
from mwee_dask.storage.readers.inputs import ArrayInput, Origin
from mwee_dask.storage.readers.stored import Box, Stored
from mwee_dask.storage.source import Input, Truth

#: The earlier run predicts this many samples, or this many for each cluster if that is more.
_MATCHED, _MATCHED_EACH = 4000, 40


class Numbered:
    """A cut and its samples' results, with the attributes that go with the clusters' numbers."""

    def __init__(self, cut: Cut, assigned: Assigned) -> None:
        self.cut, self.assigned = cut, assigned
        self.resemblance = Resemblance.fit(*assigned[:3], cut.clusters, True)
        self.names: dict[int, str] = {}
        self.changes: list[dict[str, Any]] = []

    def keep_known(self, known: Truth) -> None:
        """Each known class names a cluster, and its samples are put there."""
        (labels, confidence, _, leaves, _), rows = self.assigned, np.flatnonzero(known.codes >= 0)
        homes = clusters_of_classes(known.codes[rows], labels[rows], len(known.names), self.cut.clusters)
        given = homes[known.codes[rows]]
        leaves[rows] = np.where(labels[rows] == given, leaves[rows], self.cut.roots[given])
        labels[rows], confidence[rows] = given, 1
        self.names = dict(zip(homes.tolist(), known.names, strict=True))

    def number_by_names(self) -> None:
        """The known classes come first, in their order. If they are all numbers, they keep those."""
        names, clusters = list(self.names.values()), self.cut.clusters
        wanted = list(range(len(names)))
        if all(name.isdecimal() and name == str(int(name)) and int(name) <= MAX_CLUSTERS for name in names):
            wanted = list(map(int, names))
        numbers = np.full(clusters, -1)
        numbers[list(self.names)] = wanted
        numbers[numbers < 0] = np.setdiff1d(np.arange(clusters), wanted)[: clusters - len(names)]
        self._renumber(numbers, numbers.max() + 1)

    def number_like(self, earlier: dict[str, Any], rows: np.ndarray, predicted: np.ndarray) -> None:
        """``predicted`` are the labels of these rows by the run with the attributes ``earlier``."""
        labels, were = self.assigned.labels, np.array(earlier["cluster_sizes"])
        numbers, self.changes = continued(labels[rows], predicted, sizes_of(labels, self.cut.clusters), were)
        self._renumber(numbers, max(numbers.max() + 1, len(were)))  # A number is never given out twice.
        taken, used = set(self.names.values()), set(numbers.tolist())
        for number, name in enumerate(earlier.get("cluster_names", [])):
            if name and name not in taken and number in used:
                self.names.setdefault(number, name)

    def _renumber(self, numbers: np.ndarray, count: int) -> None:
        self.cut = renumbered(self.cut, numbers, count)
        self.resemblance = self.resemblance.renumbered(numbers, count)
        self.assigned = self.assigned._replace(labels=relabelled(self.assigned.labels, numbers))
        self.names = {int(numbers[cluster]): name for cluster, name in self.names.items()}

    def attributes(self) -> dict[str, Any]:
        names = [self.names.get(number, "") for number in range(self.cut.clusters)]
        return {"cluster_names": names} if self.names else {}


def sizes_of(labels: np.ndarray, count: int) -> np.ndarray:
    """The number of samples with each label from 0."""
    parts = np.array_split(labels, 1 + len(labels) // 2**20)
    return np.sum([np.bincount(part + 1, minlength=count + 1) for part in parts], axis=0)[1:]


@dataclass(eq=False)
class _Subset(Stored):
    """Every ``step``-th of the samples in a job's pool or, without a step, all of its samples."""

    job: Job
    step: int | None
    dtype: np.dtype

    def __post_init__(self) -> None:
        self.shape = (len(self.rows()), self.job.layout.size)

    def rows(self) -> np.ndarray | range:
        grid = self.job.grid
        return grid.pool_rows(self.job.method.seed)[:: self.step] if self.step else range(grid.samples)

    @property
    def decode_bytes(self) -> int:
        return self.job.samples.decode_bytes

    def read(self, box: Box) -> np.ndarray:
        if not self.step:
            return self.job.samples.read(box[0].start, box[0].stop)[:, box[1]]
        return np.concatenate(list(self.job.pooled(np.asarray(self.rows()[box[0]]))))[:, box[1]]


def samples_to_match(job: Job, data: Input, clusters: int) -> tuple[np.ndarray, Input]:
    """Enough of the job's samples to see each of this many clusters: their rows, and themselves."""
    wanted = min(job.grid.samples, max(_MATCHED, _MATCHED_EACH * clusters))
    step = max(1, job.grid.pool // wanted) if job.grid.pool >= min(wanted, _MATCHED_EACH * clusters) else None
    stored, options = _Subset(replace(job), step, data.dtype), ReadOptions(sample_axis="0", layout="flat")
    subset = ArrayInput(Origin(), stored, arrange(stored.shape, options), options)
    subset.feature_names = data.feature_names
    return np.asarray(stored.rows()), subset
