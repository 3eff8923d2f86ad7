"""The references that docs/papers.md measures, against the problems that they claim to solve."""

import numpy as np
import pytest

from benchmarks.references import REFERENCES
from benchmarks.references.least_squares import ridge
from benchmarks.references.low_rank import low_rank_representation
from benchmarks.references.sparse import sparse_error_solver
from benchmarks.references.trace_lasso import trace_lasso
from mwee_dask.maths.penalties.ridge import Ridge
from mwee_dask.maths.penalties.trace_lasso import TraceLasso
from mwee_dask.maths.scores import scores
from tests.maths.penalties.dense_cases import express, union

SETTINGS = [
    ("cass", {"lam": 0.01, "steps": 3}),
    ("l2_graph", {"lam": 0.1, "kept": 8}),
    ("lrr", {"lam": 1}),
    ("lrsc", {"tau": 10}),
    ("lsa", {"neighbours": 6, "dimension": 3}),
    ("lsr", {"lam": 0.1}),
    ("s3c", {"alpha": 20, "rounds": 3}),
    ("ssc", {"alpha": 800, "affine": True, "mass": 0.7}),
    ("ssc", {"alpha": 20, "outliers": True}),
]


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_each_finds_independent_subspaces(name, settings):
    labels = REFERENCES[name](union(0, 40, 30, 0.01).astype(np.float64), 3, **settings)
    assert scores(np.repeat(range(3), 40), labels)["accuracy"] > 0.97


def test_ridge_and_trace_lasso_agree_with_the_solver():
    rows = union(1, features=8)
    wide = rows.astype(np.float64)
    np.testing.assert_allclose(ridge(wide, 0.1), express(rows, Ridge(lam=0.1))[1], atol=1e-4)
    solved = express(rows, TraceLasso(lam=0.05, tolerance=1e-5))[1]
    np.testing.assert_allclose(trace_lasso(wide, 0.05, 300), solved, atol=0.02)


def test_no_nearby_matrix_has_a_lower_objective_than_lrrs():
    rows, rng = union(2).astype(np.float64), np.random.default_rng(0)

    def objective(z):
        return np.linalg.norm(z, "nuc") + np.linalg.norm(rows - z @ rows, axis=1).sum()

    z = low_rank_representation(rows, 1, 200)[0]
    nearby = [0.99 * z, 1.01 * z, *(z + 1e-3 * rng.normal(size=z.shape) @ z for _ in range(20))]
    assert objective(z) < min(map(objective, nearby))


def test_sscs_sparse_error_takes_gross_errors():
    clean = union(3, 20, 100, 0).astype(np.float64)
    rows = clean + 0.5 * (np.random.default_rng(0).random(clean.shape) < 0.02)
    z = sparse_error_solver(rows, 5)(1.0, np.zeros((60, 60), np.float32))
    assert np.median(np.abs(z @ rows - clean)) < 0.3 * np.median(np.abs(ridge(rows, 0.01) @ rows - clean))
