import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwee_dask.maths.penalties import make_penalty
from mwee_dask.maths.penalties.ridge import Ridge
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve
from tests.maths.penalties.dense_cases import express, loss_weights, some_observed, union


def reference(atoms, target, weights, lam, affine):
    """The weighted ridge solution, from its optimality conditions."""
    atoms = atoms.astype(np.float64)
    system, right = (atoms * weights) @ atoms.T + lam * np.eye(len(atoms)), atoms @ (weights * target)
    if affine:
        ones = np.ones((len(atoms), 1))
        system, right = np.block([[system, ones], [ones.T, 0]]), np.append(right, 1)
    return np.linalg.solve(system, right)[: len(atoms)]


@pytest.mark.parametrize("features", [12, 50])
@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("neighbours", [None, 20])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("loss", ["squared", "welsch", "l1"])
def test_solution_is_the_ridge_regression_for_its_weights(features, affine, neighbours, gaps, loss):
    rows = union(0, features=features)
    observed = some_observed(4, features) if gaps else None
    solution, z = express(
        rows, Ridge(affine=affine, neighbours=neighbours, tolerance=1e-4), loss, 4, observed
    )
    assert solution.converged.all()
    assert not z.diagonal().any()
    for s in range(4):
        used = np.flatnonzero(z[s])
        weights = loss_weights(loss, rows[s] - z[s] @ rows, solution.width[s]) * (observed[s] if gaps else 1)
        assert len(used) == (neighbours or len(rows) - 1)
        assert z[s, used] == pytest.approx(
            reference(rows[used], rows[s], weights, solution.lam[s], affine), abs=2e-4
        )


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.integers(1, 15), st.integers(1, 20), st.booleans(), st.integers(-6, 6), st.sampled_from([0.1, 10, 1e4])
)
def test_closed_form_at_any_shape_and_scale(each, features, affine, power, alpha):
    rows = union(each, each, features)
    _, z = express(
        rows * np.float32(10.0**power), make_penalty("ridge", affine=affine, alpha=alpha), streamed=True
    )
    assert z[0, 1:] == pytest.approx(reference(rows[1:], rows[0], 1, 1 / alpha, affine), rel=1e-3, abs=1e-4)


def test_stored_coefficients_are_bounded_and_still_sum_to_one():
    _, z = express(union(1, 250), Ridge(affine=True), count=5)
    assert (np.count_nonzero(z, axis=1) == Ridge.stored).all()
    assert z.sum(axis=1) == pytest.approx(1, abs=1e-6)


def test_a_large_dictionary_opens_the_most_correlated_atoms():
    rows = union(2, 1001)
    assert Ridge().is_exact(3000, 10) and not Ridge().is_exact(*rows.shape)
    _, z = express(rows, Ridge(), count=1)
    assert set(np.flatnonzero(z[0])) == set(np.argsort(-np.abs(rows @ rows[0]))[1:257])


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("loss", ["squared", "welsch"])
@pytest.mark.parametrize("rows", [np.ones((1, 3)), np.eye(2), np.zeros((4, 3)), np.ones((4, 3))])
def test_degenerate_dictionaries(affine, loss, rows):
    solution, z = express(np.float32(rows), Ridge(affine=affine), loss)
    assert solution.converged.all() and np.isfinite(z).all()
    assert not (affine and len(rows) > 1) or z.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("own", [np.arange(5), np.full(5, -1)])
def test_the_gram_shortcut_gives_the_same_solution_on_the_closest_atoms(own):
    atoms = np.random.default_rng(0).normal(size=(40, 30)).astype(np.float32)
    targets, penalty = atoms[:5] + (own < 0)[:, None], Ridge(neighbours=12)
    slow, quick = (
        solve(targets, HeldDictionary(atoms, with_gram), Loss.named("squared"), penalty, own=own)
        for with_gram in (False, True)
    )
    np.testing.assert_allclose(quick.coefficients.toarray(), slow.coefficients.toarray(), atol=1e-4)
    np.testing.assert_allclose([quick.lam, quick.misfit], [slow.lam, slow.misfit], rtol=1e-3)
