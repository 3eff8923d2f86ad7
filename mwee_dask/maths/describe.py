"""What sets each cluster apart: its moments, its features, its words, and samples that span it."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse as sp

#: A feature sets a cluster apart if its mean lies this many standard deviations from the others'.
_LEAST_EFFECT = 0.5
#: A keyword is used at least this many times as often as in the other clusters.
_LEAST_RATE = 1.5


def _members(labels: np.ndarray, clusters: int) -> sp.csr_array:
    """``[clusters, samples]``, in which label -1 has no row."""
    rows = np.flatnonzero(labels >= 0)
    return sp.csr_array((np.ones(len(rows)), (labels[rows], rows)), shape=(clusters, len(labels)))


class Moments:
    """Each cluster's means, and the spread of all samples, over the entries that are not missing."""

    def __init__(self, batches: Iterable[np.ndarray], labels: np.ndarray, clusters: int) -> None:
        """``labels`` are those of the batches' rows, end to end."""
        start, sums, counts, squares, origin = 0, np.zeros(()), np.zeros(()), np.zeros(()), None
        for batch in batches:
            for part in np.array_split(batch, 1 + batch.size // 2**21):
                members, seen = _members(labels[start : start + len(part)], clusters), ~np.isnan(part)
                if origin is None and len(part):
                    origin = np.nan_to_num(part[0].astype(np.float64))  # Near it, squares keep their digits.
                values = np.where(seen, part - (0 if origin is None else origin), 0)
                sums, counts = sums + members @ values, counts + members @ seen
                squares, start = squares + members.sum(axis=0) @ np.square(values), start + len(part)
        self._sums, self._counts, self._squares, self._origin = sums, counts, squares, origin

    @property
    def means(self) -> np.ndarray:
        """``[clusters, features]``; NaN where a cluster has no value."""
        return _ratio(self._sums, self._counts) + self._origin

    def distinguishing(self, cluster: int, count: int) -> list[tuple[int, float, float]]:
        """The features that differ most from the other clusters', each with its mean here and there."""
        sums, counts = self._sums.sum(axis=0), self._counts.sum(axis=0)
        here = _ratio(self._sums[cluster], self._counts[cluster])
        there = _ratio(sums - self._sums[cluster], counts - self._counts[cluster])
        spread = np.sqrt(np.maximum(_ratio(self._squares, counts) - _ratio(sums, counts) ** 2, 0))
        effects = np.nan_to_num(np.abs(_ratio(here - there, spread)))
        best = [at for at in np.argsort(-effects, kind="stable")[:count] if effects[at] >= _LEAST_EFFECT]
        here, there = here + self._origin, there + self._origin
        return [(int(at), float(here[at]), float(there[at])) for at in best]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def keywords(texts: Sequence[str], labels: np.ndarray, clusters: int, count: int) -> list[list[str]]:
    """For each cluster, the words that its texts use most above the others' rate."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"\b[^\W\d_]\w{1,30}\b")
    try:
        uses = counter.fit_transform(texts)
    except ValueError:  # There is no word.
        return [[] for _ in range(clusters)]
    members, words = _members(labels, clusters), counter.get_feature_names_out()
    table, sizes, found = sp.csr_array(members @ uses), members.sum(axis=1), []
    totals = table.sum(axis=0)
    for label, size in enumerate(sizes):
        row = table[[label]]
        here, there = row.data / size, (totals[row.indices] - row.data + 1) / (sizes.sum() - size + 2)
        scores = here * np.log(here / there) * (row.data >= min(2, size)) * (here > _LEAST_RATE * there)
        best = np.lexsort((row.indices, -scores))[:count]
        found.append(words[row.indices[best[scores[best] > 0]]].tolist())
    return found


def spanning(points: np.ndarray, count: int) -> np.ndarray:
    """The most central sample in each of up to ``count`` parts of a cluster, the largest part first."""
    from scipy.cluster.hierarchy import fcluster, ward

    if len(points) <= count:
        return np.arange(len(points))
    parts = np.unique(fcluster(ward(points), count, "maxclust"), return_inverse=True)[1]
    chosen = []
    for part in np.argsort(-np.bincount(parts), kind="stable"):
        rows = np.flatnonzero(parts == part)
        chosen.append(rows[np.square(points[rows] - points[rows].mean(axis=0)).sum(axis=1).argmin()])
    return np.array(chosen)
