"""What a view is: a map from samples to points in a few dimensions, where near means alike."""

from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.axes import leading_axes, principal_axes
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.sketches import SKETCH_FEATURES, count_sketch, unit_rows

Rows: TypeAlias = np.ndarray | sp.csr_array
DIMENSIONS = 160
#: Sparse rows are sketched only beyond this many features.
_SPARSE_FEATURES = 2**15
#: No scaled entry counts as larger than this, so that a far sample does not set the principal axes.
_FAR = 100


@dataclass(frozen=True)
class Scaling:
    """Takes samples as they were read to ``(x - centre) * gains``, where a missing entry is 0.

    With ``counts`` it takes them to sparse unit rows of ``sqrt(x) * gains``.
    """

    centre: np.ndarray
    gains: np.ndarray
    counts: bool = False

    def __call__(self, samples: np.ndarray) -> Rows:
        if self.counts:
            rows = np.sqrt(np.fmax(samples, 0, dtype=np.float64)) * self.gains
            return sp.csr_array(unit_rows(count_sketch(rows.astype(np.float32), _SPARSE_FEATURES)))
        rows = np.nan_to_num((samples - self.centre) * self.gains).clip(-_FAR, _FAR)
        return count_sketch(rows.astype(np.float32), SKETCH_FEATURES)


@dataclass(frozen=True)
class Projection:
    """``rows @ matrix - offset``, then divided by ``sqrt(norm^2 + floor)`` if there is a floor."""

    matrix: np.ndarray
    offset: np.ndarray
    floor: float = 0.0

    @classmethod
    def principal(cls, rows: Rows) -> "Projection":
        """Onto the leading axes of the centred rows."""
        mean = np.asarray(rows.mean(axis=0), np.float32)
        if isinstance(rows, np.ndarray) and min(rows.shape) <= 2.5 * DIMENSIONS:
            axes = principal_axes(rows - mean, DIMENSIONS)[1]
        else:
            axes = leading_axes(rows, DIMENSIONS, passes=2, mean=mean)
        return cls(np.ascontiguousarray(axes.T), axes @ mean)

    def then(self, matrix: np.ndarray) -> "Projection":
        return Projection(self.matrix @ matrix, self.offset @ matrix)

    def normalising(self, points: np.ndarray) -> "Projection":
        """To nearly unit norm if the points span many dimensions. In a few, that would tear them apart."""
        variances = np.square(points, dtype=np.float64).mean(axis=0) + 1e-30
        dimensions = variances.sum() ** 2 / (variances @ variances)
        return replace(self, floor=float(4 * variances.sum() / dimensions**2))

    def __call__(self, rows: Rows) -> np.ndarray:
        return self.finished(rows @ self.matrix - self.offset)

    def finished(self, points: np.ndarray) -> np.ndarray:
        if self.floor:
            return points / np.sqrt(np.vecdot(points, points) + np.float32(self.floor))[:, None]
        return np.ascontiguousarray(points)


@dataclass(frozen=True)
class View:
    """By default, the directions of the prepared samples' principal components."""

    #: The name of its graph, in `neighbours.GRAPHS`.
    graph: str = "ridge"
    #: Whether it starts from the samples as they were read, by its `scaling`, and not the prepared ones.
    reads_input: ClassVar[bool] = False
    #: Whether only the points' directions count.
    unit: ClassVar[bool] = True

    def scaling(self, samples: np.ndarray) -> Scaling | None:
        """Fitted to some samples, or None if the view does not suit them."""
        return None

    def filter(self, components: np.ndarray, links: Graph, dimensions: int) -> np.ndarray | None:
        """A matrix to multiply the principal components by, given the coefficients' graph.

        ``dimensions`` are enough to tell the clusters apart.
        """
        return None
