"""The l1 solver against independent references. These tests also run with compilation off."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet

from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.sketches import unit_rows
from mwee_dask.maths.solve import gram
from mwee_dask.maths.solve.active_set import solve_lasso
from mwee_dask.maths.solve.dictionary import HeldDictionary, StreamedDictionary
from mwee_dask.maths.solve.half_quadratic import minimise_l1
from mwee_dask.maths.solve.losses import Loss, kernel_width, reweight
from mwee_dask.maths.solve.solver import solve

quick = settings(max_examples=15, deadline=None, derandomize=True)
SQUARED, NOTHING_MISSING = Loss.named("squared"), np.empty(0, bool)


def spoiled(seed, atoms=50, features=40, targets=4):
    """Unit atoms, and mixtures of a few of them with noise and some gross errors."""
    rng = np.random.default_rng(seed)
    dictionary = unit_rows(rng.normal(size=(atoms, features)))
    mixed = (rng.normal(size=(targets, atoms)) * (rng.random((targets, atoms)) < 0.1)) @ dictionary
    mixed += 0.02 * rng.normal(size=mixed.shape) + (rng.random(mixed.shape) < 0.1)
    return dictionary.astype(np.float32), unit_rows(mixed).astype(np.float32)


def reference_lasso(atoms, target, weights, lam, ridge=0.0):
    """scikit-learn's coordinate descent on ``sum u r^2 / 2 + lam (|z|_1 + ridge |z|^2 / 2)``."""
    root = np.sqrt(weights.astype(np.float64))
    model = ElasticNet(
        lam * (1 + ridge) / len(target), l1_ratio=1 / (1 + ridge), fit_intercept=False, tol=1e-10
    )
    return model.set_params(max_iter=100_000).fit((atoms * root).T, target * root).coef_


@quick
@given(st.integers(0, 999), st.floats(0.01, 0.3))
def test_each_weighted_lasso_matches_coordinate_descent(seed, lam):
    atoms, (target, *_) = spoiled(seed, atoms=12)
    weights, atoms = np.random.default_rng(seed).random(len(target)), atoms.astype(np.float64)
    z = np.random.default_rng(seed).normal(size=12) * (np.arange(12) % 3 == 0)
    solve_lasso(
        (atoms * weights) @ atoms.T, atoms @ (weights * target), lam, False, 0.0, z, np.empty((16, 12))
    )
    np.testing.assert_allclose(z, reference_lasso(atoms, target, weights, lam), atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_ssc_is_the_lasso_on_the_whole_dictionary(l1_ratio):
    atoms, targets = spoiled(0)
    found = solve(targets, HeldDictionary(atoms), SQUARED, L1(alpha=10, l1_ratio=l1_ratio, tolerance=1e-4))
    np.testing.assert_allclose(found.lam, np.abs(targets @ atoms.T).max(axis=1) / 10, rtol=1e-5)
    for target, lam, z in zip(targets, found.lam, found.coefficients.toarray(), strict=True):
        expected = reference_lasso(atoms, target, np.ones(len(target)), lam, 1 / l1_ratio - 1)
        np.testing.assert_allclose(z, expected, atol=1e-3)


@pytest.mark.parametrize(
    "strength", [{"alpha": 30}, {"lam": 0.02, "l1_ratio": 0.5}, {"alpha": 12, "lambda_rule": "residual"}]
)
@pytest.mark.parametrize("own", [[3, 7, 20], [3, -1, -1]])
def test_the_gram_shortcut_gives_the_same_solution(strength, own, monkeypatch):
    monkeypatch.setattr(gram, "_PANEL", 16)
    atoms, others = spoiled(4, atoms=70, features=200, targets=3)
    own, penalty = np.array(own), L1(tolerance=1e-4, **strength)
    targets = np.where(own[:, None] < 0, others, atoms[own] * np.array([[1], [-1], [1]], np.float32))
    slow = solve(targets, HeldDictionary(atoms), SQUARED, penalty, own=own)
    monkeypatch.delattr(L1, "candidates")
    quick = solve(targets, HeldDictionary(atoms, with_gram=True), SQUARED, penalty, own=own)
    assert quick.converged.all() and not quick.coefficients[0, 3]
    np.testing.assert_allclose(quick.coefficients.toarray(), slow.coefficients.toarray(), atol=1e-3)
    np.testing.assert_allclose([quick.lam, quick.misfit], [slow.lam, slow.misfit], atol=1e-4)


@pytest.mark.parametrize(("spread", "noise"), [(1, 0), (0.02, 1e-3)])
def test_the_gram_shortcut_is_optimal_on_clean_and_on_nearly_collinear_rows(spread, noise):
    rng = np.random.default_rng(0)
    rows = spread * rng.normal(size=(30, 4)) @ rng.normal(size=(4, 200)) + rng.normal(size=200)
    rows = unit_rows(rows + noise * rng.normal(size=rows.shape)).astype(np.float32)
    penalty = L1(alpha=8, lambda_rule="residual")
    found = solve(rows, HeldDictionary(rows, with_gram=True), SQUARED, penalty, own=np.arange(30))
    exact = rows.astype(np.float64)
    pulls = (exact - found.coefficients @ exact) @ exact.T * (1 - np.eye(30))
    assert found.converged.all() and (np.abs(pulls).max(axis=1) < 1.03 * found.lam).all()


@pytest.mark.parametrize("loss", ["welsch", "l1"])
@pytest.mark.parametrize("rule", ["residual", "correlation"])
def test_a_solution_solves_the_lasso_with_its_own_weights(loss, rule):
    atoms, targets = spoiled(1)
    observed = np.random.default_rng(0).random(targets.shape) > 0.1
    penalty = L1(alpha=5, lambda_rule=rule, tolerance=1e-3)
    found = solve(targets * observed, HeldDictionary(atoms), Loss.named(loss), penalty, observed=observed)
    assert found.converged.all()
    for s, z in enumerate(found.coefficients.toarray()):
        scaled = (targets[s] - z @ atoms) / found.width[s]
        weights = np.exp(-(scaled**2) / 2) if loss == "welsch" else 1 / np.maximum(np.abs(scaled), 1)
        np.testing.assert_allclose(
            z, reference_lasso(atoms, targets[s], weights * observed[s], found.lam[s]), atol=5e-3
        )
        assert found.misfit[s] == pytest.approx(
            np.square((targets[s] - z @ atoms)[observed[s]]).sum(), rel=1e-3
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_rises_at_a_fixed_width(seed):
    atoms, targets = spoiled(seed, atoms=16, targets=1)
    width, lam, objectives = 0.08, 0.01, []
    for steps in range(12):
        z, scalars = np.zeros((1, 16)), (np.array([value]) for value in (width, lam, 0.0, 0.0))
        state = (targets, np.empty((1, 0), bool), z, np.empty_like(targets), *scalars)
        minimise_l1(state, atoms, np.arange(16, dtype=np.int32)[None], Loss(), 0.0, 0.0, False, 0, steps, 0.0)
        residual = targets[0] - z[0] @ atoms
        objectives.append(
            width**2 * np.sum(1 - np.exp(-(residual**2) / (2 * width**2))) + lam * np.abs(z).sum()
        )
    assert all(after <= before * (1 + 1e-5) for before, after in pairwise(objectives))
    assert objectives[-1] < objectives[1] < objectives[0]


@pytest.mark.parametrize("loss", ["squared", "welsch", "l1"])
def test_the_affine_constraint_is_met_at_a_stationary_point(loss):
    atoms, targets = spoiled(2, features=12)
    found = solve(targets, HeldDictionary(atoms), Loss.named(loss), L1(alpha=50, affine=True, tolerance=1e-3))
    assert found.converged.all()
    np.testing.assert_allclose(found.coefficients.sum(axis=1), 1, atol=1e-6)
    if loss == "squared":
        cp = pytest.importorskip("cvxpy")
        z, ours = cp.Variable(len(atoms)), found.coefficients.toarray()[0]
        objective = cp.sum_squares(targets[0] - z @ atoms) / 2 + cp.norm1(z) / 50
        best = cp.Problem(cp.Minimize(objective), [cp.sum(z) == 1]).solve()
        z.value = ours
        assert objective.value == pytest.approx(best, rel=1e-4)


def test_independent_subspaces_are_recovered_exactly():
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.normal(size=(30, 9)))[0].T.reshape(3, 3, 30) + 0.05 * rng.normal(size=(3, 3, 30))
    rows = unit_rows(np.vstack([rng.normal(size=(12, 3)) @ basis for basis in bases])).astype(np.float32)
    found = solve(rows, HeldDictionary(rows), Loss(), L1(alpha=8, lambda_rule="residual"), own=np.arange(36))
    i, j = found.coefficients.nonzero()
    assert found.converged.all() and set(i) == set(range(36))
    assert (i // 12 == j // 12).all() and (i != j).all()


def test_nearly_collinear_atoms_converge():
    rng = np.random.default_rng(0)
    rows = unit_rows(rng.normal(size=10) + 1e-3 * rng.normal(size=(20, 10))).astype(np.float32)
    found = solve(rows, HeldDictionary(rows), SQUARED, L1(alpha=800), own=np.arange(20))
    assert found.converged.all()
    np.testing.assert_allclose(found.coefficients @ rows, rows, atol=5e-3)


def test_samples_that_run_out_of_rounds_are_counted():
    atoms, targets = spoiled(0, atoms=200)
    found = solve(targets, HeldDictionary(atoms), SQUARED, L1(alpha=100), max_rounds=1)
    assert not found.converged.any() and (found.violation > 0.02).all()


def test_a_streamed_dictionary_gives_the_held_ones_solution():
    atoms, targets = spoiled(3, atoms=90)
    held, streamed = (
        solve(targets, dictionary, Loss(), L1(alpha=5, lambda_rule="residual")).coefficients.toarray()
        for dictionary in (HeldDictionary(atoms), StreamedDictionary(atoms.__getitem__, 90, fetch_limit=40))
    )
    np.testing.assert_allclose(streamed, held, atol=1e-5)


@quick
@given(st.integers(1, 1300), st.integers(1, 20), st.booleans())
def test_top_candidates_are_the_best_by_a_full_sort(size, count, nearest):
    rng = np.random.default_rng(size)
    atoms, queries = (rng.normal(size=(rows, 5)).astype(np.float32) for rows in (size, 2))
    scores = -np.square(queries[:, None] - atoms).sum(axis=2) if nearest else np.abs(queries @ atoms.T)
    found = HeldDictionary(atoms).top_candidates(queries, count, np.zeros((2, 1)), nearest=nearest).index
    wanted = min(count, size - 1)
    np.testing.assert_array_equal(found[:, :wanted], 1 + np.argsort(-scores[:, 1:], axis=1)[:, :wanted])
    assert (found[:, wanted:] == -1).all()


def test_width_rules_and_weights_follow_their_formulas():
    residual, weights = (
        np.random.default_rng(0).laplace(size=501).astype(np.float32),
        np.empty(501, np.float32),
    )
    scales = {
        "median": 1.4826 * np.median(np.abs(residual)),
        "mean": np.sqrt(np.mean(residual**2)),
        "fixed": 1,
    }
    for rule, scale in scales.items():
        width = kernel_width(Loss.named("welsch", rule, 3), residual, NOTHING_MISSING)
        assert width == pytest.approx(3 * np.sqrt(2) * scale, rel=5e-3)
    reweight(Loss(), residual, NOTHING_MISSING, 0.5, weights)
    np.testing.assert_allclose(weights, np.exp(-2 * residual**2), atol=3e-6)


def test_a_mostly_zero_residual_keeps_a_positive_width():
    residual = np.repeat(np.array([0, 1], np.float32), [90, 10])
    assert kernel_width(Loss(), residual, NOTHING_MISSING) == pytest.approx(np.sqrt(2 * 0.05 * 0.1), rel=5e-3)
