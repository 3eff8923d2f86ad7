import numpy as np
import pytest

from mwee_dask.maths.penalties import make_penalty
from mwee_dask.maths.penalties.threshold import Threshold
from tests.maths.penalties.dense_cases import express, some_observed, union


@pytest.mark.parametrize("streamed", [False, True])
def test_weights_are_the_published_ones(streamed):
    rows = union(0)
    solution, z = express(rows, make_penalty("threshold", neighbours=4), "welsch", streamed=streamed)
    cosines = np.abs(rows @ rows.T) * (1 - np.eye(len(rows)))
    kept = cosines >= np.sort(cosines, axis=1)[:, [-4]]
    assert solution.converged.all()
    assert np.abs(z) == pytest.approx(kept * np.exp(-2 * np.arccos(cosines)), abs=1e-4)


def test_affine_weights_go_to_the_nearest_and_sum_to_one():
    _, z = express(np.float32([[0], [1], [-2], [10], [11]]), Threshold(neighbours=2, affine=True))
    assert z[0, 1] > z[0, 2] > 0 and not z[0, 3:].any()
    assert z.sum(axis=1) == pytest.approx(1)


def test_angles_use_the_observed_entries():
    rows = union(1)
    rows[1] = -rows[0]
    _, z = express(rows, Threshold(), count=1, observed=some_observed(1, rows.shape[1]))
    assert z[0, 1] == pytest.approx(-1, abs=1e-3)


def test_a_stray_sample_has_the_largest_misfit():
    rows = union(2, 30)
    rows[7] = np.eye(rows.shape[1])[0]
    assert express(rows, Threshold())[0].misfit.argmax() == 7


def test_fewer_atoms_than_neighbours():
    _, z = express(union(3, 1), Threshold())
    assert np.array_equal(z != 0, ~np.eye(3, dtype=bool))
