"""The l1 penalty by a fixed number of steps of ADMM."""

import numpy as np
import pytest
import scipy.sparse as sp

from mwee_dask.maths.penalties.admm import Admm
from mwee_dask.maths.penalties.l1 import L1
from tests.maths.penalties.dense_cases import express, some_observed, union


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("missing", [False, True])
def test_with_enough_steps_it_solves_the_lasso(affine, missing):
    rows = union(0)
    observed = some_observed(6, 15) if missing else None
    exact, found = (
        express(rows, penalty, count=6, observed=observed)
        for penalty in (
            L1(lam=0.01, affine=affine, tolerance=1e-4),
            Admm(lam=0.01, affine=affine, steps=20_000),
        )
    )
    least, reached = (solved.misfit / 2 + 0.01 * np.abs(z).sum(axis=1) for solved, z in (exact, found))
    np.testing.assert_allclose(reached, least, rtol=2e-3)


def test_stopping_early_leaves_more_links_and_keeps_the_constraints():
    rows = union(1, each=40, noise=0.01)
    exact, early = (express(rows, kind(lam=1e-3, affine=True))[1] for kind in (L1, Admm))
    assert np.count_nonzero(early) > 2 * np.count_nonzero(exact) and not early.diagonal().any()
    np.testing.assert_allclose(early.sum(axis=1), 1, atol=1e-5)


def test_a_streamed_dictionary_and_a_limit_on_the_atoms():
    rows = union(2)
    held, streamed = (express(rows, Admm(alpha=100), streamed=how)[1] for how in (False, True))
    np.testing.assert_allclose(streamed, held, atol=1e-4)
    solution, few = express(rows, Admm(neighbours=8))
    assert (np.count_nonzero(few, axis=1) <= 8).all() and not few.diagonal().any()
    assert np.median(solution.misfit) < 0.01


def test_the_welsch_loss_sets_a_gross_error_aside():
    rows = union(3, each=20, features=60, noise=0.01)
    clean = rows[0].copy()
    rows[0, :3] += 1
    plain, robust = (express(rows, Admm(alpha=800), loss, 1)[1][0] for loss in ("squared", "welsch"))
    assert np.linalg.norm(robust @ rows - clean) < 0.3 * np.linalg.norm(plain @ rows - clean)


def test_links_hold_70_percent_of_each_samples_mass():
    coefficients = sp.csr_array([[0.1, -0.5, 0.3, 0.1], [0, 0, 0, 0], [9, 0, 0, 1], [2, 3, 2.5, 2.4]])
    kept = [[0, -0.5, 0.3, 0], [0, 0, 0, 0], [9, 0, 0, 0], [0, 3, 2.5, 2.4]]
    np.testing.assert_array_equal(Admm().links(coefficients).toarray(), kept)
