"""The cuts of one dense affinity."""

from itertools import combinations

import numpy as np
from scipy import linalg

from mwee_dask.maths.cut.kmeans import kmeans
from mwee_dask.maths.motion.score import Score

_RESTARTS = 3
#: For K clusters, the tracks are also cut into each of these times K + 2 pieces, which are then merged.
_PIECES = (2, 4)
#: So many merges are left to the score.
_SPARE = 2


class Embedding:
    """An affinity, whose diagonal is cleared, with the eigenvectors for up to ``most`` clusters."""

    def __init__(self, graph: np.ndarray, most: int) -> None:
        np.fill_diagonal(graph, 0)
        n, scale = len(graph), 1 / np.sqrt(graph.sum(axis=1))
        wanted = max(n - _PIECES[-1] * (most + 2), 0), n - 1
        self.graph = graph
        self._vectors = linalg.eigh(graph * scale * scale[:, None], subset_by_index=wanted)[1][:, ::-1]

    def cuts(self, clusters: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The normalised cut prefers equal sizes. Merging pieces can leave a large background whole."""
        pieces = [self.split(times * (clusters + 2), rng) for times in _PIECES]
        return [self.split(clusters, rng, _RESTARTS), *(self._merged(part, clusters) for part in pieces)]

    def rejoined(self, clusters: int, score: Score, rng: np.random.Generator) -> np.ndarray:
        """The last merges go by the score, since parts of a body may be unlinked, as a street's sides."""
        labels = self._merged(self.split(_PIECES[0] * (clusters + 2), rng), clusters + _SPARE)
        for count in range(labels.max() + 1, clusters, -1):
            labels = min(
                (_joining(*pair, count)[labels] for pair in combinations(range(count), 2)), key=score
            )
        return labels

    def split(self, count: int, rng: np.random.Generator, restarts: int = 1) -> np.ndarray:
        points = self._vectors[:, :count].astype(np.float64)
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
        return np.unique(kmeans(points, points.shape[1], rng, restarts), return_inverse=True)[1]

    def _merged(self, pieces: np.ndarray, clusters: int) -> np.ndarray:
        """Each step joins the two with the most links for the geometric mean of their volumes."""
        links = _links_between(self.graph, pieces)
        owners = np.arange(len(links))
        while len(links) > clusters:
            volumes = np.sqrt(links.sum(axis=1))
            closeness = links / volumes / volumes[:, None]
            np.fill_diagonal(closeness, -1)
            kept, gone = sorted(divmod(int(closeness.argmax()), len(links)))
            joined = _joining(kept, gone, len(links))
            links, owners = _links_between(links, joined), joined[owners]
        return owners[pieces]


def _links_between(graph: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The sum of the affinities between each two clusters. The labels run from 0 without a gap."""
    members = np.eye(labels.max() + 1, dtype=graph.dtype)[labels]
    return (members.T @ graph @ members).astype(np.float64)


def _joining(kept: int, gone: int, count: int) -> np.ndarray:
    """The new label of each of ``count`` clusters once ``gone`` has joined ``kept``, which is lower."""
    labels = np.arange(count)
    return np.where(labels == gone, kept, labels - (labels > gone))
