"""Small problems for the tests of the dense penalties."""

import numpy as np

from mwee_dask.maths.solve.dictionary import HeldDictionary, StreamedDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve


def union(seed, each=10, features=15, noise=0.05, subspaces=3):
    """float32 unit rows near 3-dimensional subspaces, in order."""
    rng = np.random.default_rng(seed)
    rows = np.vstack([rng.normal(size=(each, 3)) @ rng.normal(size=(3, features)) for _ in range(subspaces)])
    rows += noise * rng.normal(size=rows.shape)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def express(rows, penalty, loss="squared", count=None, observed=None, streamed=False):
    """The first ``count`` rows by all the others: the solution, and its coefficients as an array."""
    targets = rows[:count] if observed is None else rows[:count] * observed
    dictionary = HeldDictionary(rows)
    if streamed:
        dictionary = StreamedDictionary(dictionary.atoms.__getitem__, len(rows), max(1, len(rows) // 3))
    solution = solve(
        targets, dictionary, Loss.named(loss), penalty, own=np.arange(len(targets)), observed=observed
    )
    return solution, solution.coefficients.toarray().astype(np.float64)


def some_observed(count, features):
    return np.random.default_rng(0).random((count, features)) > 0.25


def loss_weights(loss, residual, width):
    """The half-quadratic weights, from their definitions."""
    if loss == "welsch":
        return np.exp(-(residual**2) / (2 * width**2))
    return width / np.maximum(np.abs(residual), width) if loss == "l1" else np.ones_like(residual)
