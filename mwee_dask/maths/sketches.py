"""Narrow stand-ins for wide rows, with about the same inner products."""

from functools import lru_cache

import numpy as np

from mwee_dask.maths.compiled import compiled

SKETCH_FEATURES = 1024


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to unit norm; a zero row stays zero."""
    return rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-20)[:, None]


def count_sketch(rows: np.ndarray, features: int = SKETCH_FEATURES) -> np.ndarray:
    """Wider rows cut into stretches of this length, which are added up with random signs."""
    return (
        _count_sketch(np.ascontiguousarray(rows), _signs(rows.shape[1]), features)
        if rows.shape[1] > features
        else rows
    )


def sketch(rows: np.ndarray, affine: bool, features: int = SKETCH_FEATURES) -> np.ndarray:
    """Sketched unit rows. With ``affine`` they get a constant feature, which makes their subspaces linear."""
    rows = count_sketch(rows, features)
    return unit_rows(np.hstack([rows, np.ones((len(rows), 1), np.float32)]) if affine else rows)


@lru_cache(maxsize=2)
def _signs(features: int) -> np.ndarray:
    return np.random.default_rng(1).choice(np.array([-1, 1], np.float32), features)


@compiled
def _count_sketch(rows: np.ndarray, signs: np.ndarray, features: int) -> np.ndarray:
    folded = np.zeros((len(rows), features), np.float32)
    for s in range(len(rows)):
        for start in range(0, len(signs), features):
            part, flips, out = rows[s, start : start + features], signs[start : start + features], folded[s]
            for i in range(len(part)):
                out[i] += part[i] * flips[i]
    return folded
