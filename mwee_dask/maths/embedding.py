"""A two-dimensional map of some samples. Labels pick the similarity, and never move a point."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.sketches import count_sketch, unit_rows
from mwee_dask.maths.top_k import top_k_sparse

_NEIGHBOURS, _LINKS = 10, 12
#: A later similarity replaces an earlier one if this much more of its neighbours share a label.
_CLEARLY = 0.03


def shared_atoms(coefficients: sp.csr_array, places: np.ndarray) -> np.ndarray:
    """Between the rows in ``places``: the cosines of their weights on the atoms, after a step through all."""
    weights = abs(top_k_sparse(coefficients, _LINKS)).sqrt()
    reach = weights[places] @ weights.T @ weights
    products = (reach @ reach.T).toarray()
    sizes = np.sqrt(products.diagonal()) + 1e-20
    return 1 - products / sizes / sizes[:, None]


def angles(sketches: np.ndarray) -> np.ndarray:
    """A sample and its negative are the same."""
    rows = unit_rows(sketches)
    return 1 - np.abs(rows @ rows.T)


def distances(samples: np.ndarray, standardised: bool) -> np.ndarray:
    """Squared, with a missing entry at its feature's mean."""
    seen = ~np.isnan(samples)
    mean = np.nansum(samples, axis=0, dtype=np.float64) / np.maximum(seen.sum(axis=0), 1)
    rows = np.where(seen, samples - mean, 0)
    rows /= (rows.std(axis=0) if standardised else rows.std()) + 1e-300
    rows = count_sketch(rows.astype(np.float32), 256)
    squares = np.vecdot(rows, rows)
    return squares[:, None] + squares - 2 * rows @ rows.T


def embed(candidates: dict[str, np.ndarray], labels: np.ndarray) -> tuple[str, np.ndarray]:
    """The name of the squared distances that suit the labels best, and their t-SNE in the unit square."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    best, purest = "", -1.0
    for name, matrix in candidates.items():
        nearest = np.argsort(matrix, axis=1)[:, 1 : 1 + _NEIGHBOURS]
        if (purity := (labels[nearest] == labels[:, None]).mean()) > purest + _CLEARLY:
            best, purest = name, purity
    matrix = np.sqrt(candidates[best].clip(0))
    perplexity = float(np.clip(len(labels) / len(np.unique(labels)) / 2, 2, 20))
    tsne = TSNE(perplexity=perplexity, metric="precomputed", init="random", max_iter=450, angle=0.8)
    with threadpool_limits(1, "openmp"):  # On so few points, threads only wait for each other.
        points = tsne.set_params(random_state=0).fit_transform(matrix / (matrix.max() or 1))
    return best, (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-20)
