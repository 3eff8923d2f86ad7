import cvxpy as cp
import numpy as np
import pytest

from mwee_dask.maths.penalties import make_penalty
from mwee_dask.maths.penalties.trace_lasso import TraceLasso
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve
from tests.maths.penalties.dense_cases import express, loss_weights, some_observed, union


def problem(rows, s, affine):
    """Sample s's variable, residual, trace Lasso and constraints, for a general convex solver."""
    columns = rows.T.astype(np.float64)
    z = cp.Variable(len(rows))
    constraints = [z[s] == 0] + [cp.sum(z) == 1] * affine
    return z, columns[:, s] - columns @ z, cp.normNuc(columns @ cp.diag(z)), constraints


def excess(objective, constraints, z, ours):
    z.value = ours
    value = objective.value
    return value / cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL) - 1


def coefficients(target, atoms, penalty):
    solution = solve(np.float32([target]), HeldDictionary(atoms), Loss.named("squared"), penalty)
    assert solution.converged.all()
    return solution.coefficients.toarray()[0]


@pytest.mark.parametrize(("each", "features"), [(4, 14), (7, 7)])
@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize(
    ("loss", "alpha", "gaps"), [("squared", 5, False), ("squared", 100, True), ("l1", 50, True)]
)
def test_objective_matches_a_convex_solver(each, features, affine, loss, alpha, gaps):
    rows = union(0, each, features, noise=0.2)
    observed = some_observed(2, features) if gaps else None
    solution, ours = express(rows, TraceLasso(alpha=alpha, affine=affine), loss, 2, observed)
    assert solution.converged.all()
    assert not affine or ours.sum(axis=1) == pytest.approx(1, abs=1e-6)
    for s in range(2):
        z, residual, norm, constraints = problem(rows, s, affine)
        residual = residual[observed[s]] if gaps else residual
        fit = cp.sum(cp.huber(residual, solution.width[s])) if loss == "l1" else cp.sum_squares(residual)
        assert abs(excess(fit / 2 + solution.lam[s] * norm, constraints, z, ours[s])) < 1e-4


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
def test_exact_form_matches_a_convex_solver(affine, gaps):
    rows = union(1, 7, 7, noise=0.5)
    observed = some_observed(2, 7) if gaps else None
    solution, ours = express(rows, TraceLasso(exact=True, affine=affine), "welsch", 2, observed)
    assert solution.converged.all()
    for s in range(2):
        z, residual, norm, constraints = problem(rows, s, affine)
        residual = residual[observed[s]] if gaps else residual
        z.value = ours[s]
        assert np.abs(residual.value).max() < 1e-5
        assert abs(excess(norm, [*constraints, residual == 0], z, ours[s])) < 1e-4


def test_welsch_solution_is_optimal_for_its_own_weights():
    rows = union(2, 4, 14)
    rows[0, 3] += 1
    solution, ours = express(rows, TraceLasso(), "welsch", 1)
    weights = loss_weights("welsch", rows[0] - ours[0] @ rows, solution.width[0])
    z, residual, norm, constraints = problem(rows, 0, False)
    assert weights[3] < 0.01
    assert abs(excess(weights @ residual**2 / 2 + solution.lam[0] * norm, constraints, z, ours[0])) < 1e-4


def test_it_is_l1_on_orthogonal_atoms():
    atoms = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 6)))[0].T
    weights = np.array([1.0, -0.7, 0.4, 0.1, -0.05, 0])
    found = coefficients(weights @ atoms, atoms, TraceLasso(lam=0.2, tolerance=1e-4))
    assert found == pytest.approx(np.sign(weights) * np.maximum(np.abs(weights) - 0.2, 0), abs=1e-3)


def test_it_is_l2_on_identical_atoms():
    atom = np.array([0.6, 0, 0.8])
    # (1 - sum z)^2 / 2 + lam |z|_2 is least where all of the 9 are (1 - lam / 3) / 9.
    assert coefficients(atom, np.tile(atom, (9, 1)), TraceLasso(lam=0.3)) == pytest.approx(
        np.full(9, 0.1), abs=1e-3
    )


@pytest.mark.parametrize("features", [9, 40])
def test_exact_form_is_block_sparse_on_independent_subspaces(features):
    solution, z = express(union(3, 8, features, noise=0), TraceLasso(exact=True, tolerance=1e-4))
    within = np.kron(np.eye(3), np.ones((8, 8))).astype(bool)
    assert solution.converged.all()
    assert np.abs(z[~within]).max() < 1e-4
    assert (np.abs(z * within).sum(axis=1) >= 0.999).all()


def test_grouping_effect():
    rows = union(4, noise=0.2)
    twin = 1 + np.abs(rows[1:] @ rows[0]).argmax()
    differences = []
    for distance in (1e-1, 1e-2, 1e-3, 0):
        z = coefficients(
            rows[0], np.vstack([rows[1:], rows[twin] + distance * rows[-1]]), TraceLasso(tolerance=1e-4)
        )
        differences.append(abs(z[twin - 1] / z[-1] - 1))
    assert abs(z[-1]) > 0.05
    assert differences == sorted(differences, reverse=True)
    assert differences[2] < 0.01


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_default_strength_is_free_of_scale(affine, scale):
    rows, penalty = union(5), make_penalty("trace_lasso", affine=affine)
    assert express(rows * np.float32(scale), penalty, count=5)[1] == pytest.approx(
        express(rows, penalty, count=5)[1], abs=1e-3
    )


def test_a_large_dictionary_opens_the_most_correlated_atoms():
    rows, penalty = union(6, 100, 130), TraceLasso()
    assert penalty.is_exact(300, 60) and not penalty.is_exact(300, 130)
    _, z = express(rows, penalty, count=1, streamed=True)
    closest = np.argsort(-np.abs(rows @ rows[0]))[1:129]
    assert set(np.flatnonzero(z[0])) == set(closest)
    assert z[0, closest] == pytest.approx(coefficients(rows[0], rows[closest], penalty), abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"affine": True}, {"exact": True}, {"lam": 100.0}])
@pytest.mark.parametrize("loss", ["squared", "welsch"])
def test_zero_rows_and_copies_converge(options, loss):
    rows = union(7, 3)
    solution, z = express(np.vstack([np.zeros_like(rows[:2]), rows, rows[:2]]), TraceLasso(**options), loss)
    assert solution.converged.all() and np.isfinite(z).all()
    assert not z.diagonal().any()
