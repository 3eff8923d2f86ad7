"""k-means for spectral embeddings. Importing scikit-learn's would take longer than most small jobs."""

import numpy as np

_TABLE_POINTS = 5000


def kmeans(points: np.ndarray, k: int, rng: np.random.Generator, restarts: int = 5) -> np.ndarray:
    """The labels of the best of several runs of Lloyd's algorithm from greedy k-means++ seeds."""
    points = np.asarray(points, np.float32)
    runs = (_lloyd(points, _seeds(points, k, rng)) for _ in range(restarts))
    return min(runs, key=lambda run: run[1])[0]


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The number of each point's nearest centre."""
    closeness = points @ centres.T
    closeness -= np.vecdot(centres, centres) / 2
    return closeness.argmax(axis=1)


def centroids(points: np.ndarray, labels: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the size of each cluster."""
    sizes = np.bincount(labels, minlength=k)
    sums = np.zeros((k, points.shape[1]), points.dtype)
    starts = (np.cumsum(sizes) - sizes)[sizes > 0]
    sums[sizes > 0] = np.add.reduceat(points[np.argsort(labels, kind="stable")], starts)
    return sums / np.maximum(sizes, 1).astype(points.dtype)[:, None], sizes


def _seeds(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    squares, columns = np.vecdot(points, points), np.ascontiguousarray(points.T)
    distance = np.full(len(points), 4 * squares.max() + 1, np.float32)
    # Each seed costs a pass over the points, unless all their products fit in memory and cost less.
    trials = 3 + 2 * int(np.log(k))
    products = points @ columns if len(points) <= min(_TABLE_POINTS, 2 * k * trials) else None
    chosen = []
    for draws in rng.random((k, trials)):
        mass = np.cumsum(distance, dtype=np.float64)
        tried = np.minimum(np.searchsorted(mass, draws * mass[-1]), len(points) - 1)
        after = -2 * (points[tried] @ columns if products is None else products[tried])
        after += squares[tried, None] + squares
        best = np.minimum(after, distance, out=after).sum(axis=1).argmin()
        chosen.append(tried[best])
        distance = np.maximum(after[best], 0)
    return points[chosen]


def _lloyd(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, float]:
    """Labels, and their inertia up to a constant."""
    labels = nearest(points, centres)
    for _ in range(50):
        means, sizes = centroids(points, labels, len(centres))
        centres = np.where(sizes[:, None] > 0, means, centres)
        labels, before = nearest(points, centres), labels
        if np.count_nonzero(labels != before) <= len(points) // 2000:
            break
    return labels, -float(sizes @ np.vecdot(centres, centres))
