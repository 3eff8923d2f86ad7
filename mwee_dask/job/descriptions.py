"""What each cluster is, worked out on request from the pool of samples that a run keeps."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mwee_dask.layout import Layout
from mwee_dask.storage import result

if TYPE_CHECKING:
    from mwee_dask.job.reader import RunReader
    from mwee_dask.maths.describe import Moments

_KEYWORDS, _FEATURES = 8, 6
#: Typical samples are chosen among this many of each cluster, by sketches of this width.
_CANDIDATES, _WIDTH = 128, 256
#: Keywords come from the start of each text.
_CHARACTERS = 2000


@dataclass(frozen=True)
class Description:
    label: int
    size: int
    #: Row numbers of samples that span the cluster, those of its larger parts first.
    typical: list[int]
    #: With ``--text``: the words that set it apart, and the texts of the typical samples.
    keywords: list[str]
    sentences: list[str]
    #: With named features: those that set it apart, each with its mean here and in the other clusters.
    features: list[tuple[str, float, float]]


def in_input_order(rows: np.ndarray, layout: Layout, record: dict[str, Any]) -> np.ndarray:
    """Images that the input flattened by columns are read upright. This flattens them by columns again."""
    if layout.kind != "image" or record.get("order") != "F":
        return rows
    return rows[:, np.arange(layout.size).reshape(layout.shape).ravel("F")]


class Run(result.Run):
    """A finished run, which also describes its clusters. That needs its working files, and not the input."""

    @cached_property
    def _reader(self) -> "RunReader":
        from mwee_dask.job.reader import RunReader

        return RunReader(self)

    @cached_property
    def _moments(self) -> "Moments":
        from mwee_dask.maths.describe import Moments

        pool = self._reader.pool
        return Moments(self._reader.batches(pool), self.labels[pool], self._reader.numbers)

    @cached_property
    def means(self) -> np.ndarray:
        """``[K, N]``: each cluster's mean in the input's units, over its samples in the pool."""
        return in_input_order(self._moments.means, self._reader.layout, self.attrs["input"])

    @cached_property
    def bases(self) -> list[np.ndarray]:
        """For each cluster ``[dimension, N]``: orthonormal rows that span its linear subspace."""
        return [
            in_input_order(basis, self._reader.layout, self.attrs["input"]) for basis in self._reader.bases()
        ]

    def describe(self, typical: int = 6) -> list[Description]:
        """Each cluster's description, with up to this many typical samples."""
        from mwee_dask.maths.describe import keywords

        reader, chosen = self._reader, self._typical(typical)
        texts, words = {}, [list[str]() for _ in chosen]
        if self.has("text"):
            texts = dict(zip(reader.pool.tolist(), reader.values("text", reader.pool), strict=True))
            starts = [text[:_CHARACTERS] for text in texts.values()]
            words = keywords(starts, self.labels[reader.pool], reader.numbers, _KEYWORDS)
        names = self.attrs["input"].get("feature_names") if reader.layout.kind != "image" else None

        def features(label: int) -> list[tuple[str, float, float]]:
            found = self._moments.distinguishing(label, _FEATURES) if names else []
            return [(names[at], here, there) for at, here, there in found if names]

        return [
            Description(
                label, size, rows, words[label], [texts[row] for row in rows if texts], features(label)
            )
            for label, (size, rows) in enumerate(zip(self.attrs["cluster_sizes"], chosen, strict=True))
        ]

    def _typical(self, count: int) -> list[list[int]]:
        """The least confident and the least explained tenth are passed over, unless they are needed."""
        from mwee_dask.maths.describe import spanning
        from mwee_dask.storage.records import DamagedRunError

        groups = []
        for rows in self._reader.members(_CANDIDATES):
            merit = self.confidence[rows] * (1 - self.outlier_score[rows])
            groups.append(rows[np.argsort(-merit, kind="stable")[: max(count, len(rows) * 9 // 10)]])
        rows = np.sort(np.concatenate(groups))
        try:
            points = self._reader.sketches(rows, _WIDTH) if len(rows) else np.empty((0, 1))
        except DamagedRunError:  # A prediction's dictionary lies in another run, which may be gone.
            return [group[:count].tolist() for group in groups]
        found = []
        for group in groups:
            own = points[np.searchsorted(rows, group)]
            # A sample and its negative lie in the same subspace, so samples are compared by squared cosines.
            found.append(group[spanning(np.square(own @ own.T), count)].tolist())
        return found


def load(location: Any) -> Run:
    """Open a finished run by path or URL."""
    return Run(str(location))
