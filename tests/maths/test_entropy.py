import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.integrate import quad
from scipy.stats import norm

from mwee_dask.errors import InputError
from mwee_dask.maths.entropy import piecewise_entropy, relaxed_entropy, renyi_entropy, weighted_entropy


def figure_4(count, seed, sigma=3):
    """The four estimates for sequence (18) with ``count`` pieces."""
    pieces = np.repeat(np.arange(count), 2000 // count)
    signal = np.random.default_rng(seed).normal(200 / count * pieces, pieces + 1)
    return (
        renyi_entropy(signal, sigma),
        piecewise_entropy(signal, pieces, sigma),
        weighted_entropy(signal, sigma),
        relaxed_entropy(signal, sigma),
    )


@pytest.mark.parametrize("seed", range(3))
def test_estimators_agree_on_one_piece(seed):
    assert np.ptp(figure_4(1, seed)) < 0.05


def test_piecewise_estimators_fall_below_the_classical_one():
    estimates = np.array([figure_4(count, 0) for count in (1, 2, 4, 6, 10)])
    gaps = estimates[:, :1] - estimates[:, 1:]
    assert (np.diff(gaps, axis=0) > 0).all()
    assert (gaps[-1] > 1.5).all()


def test_a_narrow_kernel_biases_the_windowed_estimators_low():
    classical, _, weighted, relaxed = figure_4(1, 0, sigma=0.3)
    assert relaxed < weighted < classical - 0.3


@pytest.mark.parametrize("order", [0.5, 2, 3, 20])
def test_renyi_entropy_is_the_integral(order):
    signal = np.random.default_rng(0).normal(size=12)
    integral, _ = quad(lambda e: norm.pdf(e, signal, 0.4).mean() ** order, -12, 12, epsabs=0, limit=200)
    assert renyi_entropy(signal, 0.4, order=order) == pytest.approx(np.log(integral) / (1 - order), abs=1e-6)


@pytest.mark.parametrize("shape", [(40,), (7, 5)])
def test_windowed_estimators_are_the_papers_double_sums(shape):
    signal = np.random.default_rng(1).standard_cauchy(shape) * 5
    places = np.indices(shape).reshape(len(shape), -1).T
    c = np.exp(-np.sum((places[:, None] - places) ** 2, axis=2) / 3.0)
    c /= c.sum(axis=1, keepdims=True)
    kernel = norm.pdf(signal.reshape(-1, 1), signal.ravel(), np.sqrt(2) * 0.7)
    assert weighted_entropy(signal, 0.7, window=3) == pytest.approx(-np.log(np.diag(c @ kernel @ c.T)).mean())
    assert relaxed_entropy(signal, 0.7, window=3) == pytest.approx(
        np.log(signal.size / np.sum(c.T @ c * kernel))
    )


def test_pieces_are_weighted_by_size_and_may_have_any_names():
    image = np.random.default_rng(2).integers(256, size=(6, 8), dtype=np.uint8)
    pieces = np.broadcast_to(np.where(np.arange(8) < 2, "shadow", "lit"), image.shape)
    expected = 0.25 * renyi_entropy(image[:, :2], 9) + 0.75 * renyi_entropy(image[:, 2:], 9)
    assert piecewise_entropy(image, pieces, 9) == pytest.approx(expected)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(arrays(float, array_shapes(max_dims=2), elements=st.floats(-1e9, 1e9)), st.floats(0.01, 100))
def test_bounds_and_limits(signal, sigma):
    least = np.log(2 * np.sqrt(np.pi) * sigma)
    assert least - 1e-9 <= relaxed_entropy(signal, sigma) <= weighted_entropy(signal, sigma) + 1e-9
    assert weighted_entropy(signal, sigma, window=1e12) == pytest.approx(
        renyi_entropy(signal, sigma), abs=1e-6
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: renyi_entropy([], 1), "not empty"),
        (lambda: renyi_entropy(np.ones((2, 2, 2)), 1), "1-D or 2-D"),
        (lambda: renyi_entropy(["a"], 1), "real numbers"),
        (lambda: renyi_entropy([1, np.nan], 1), r"not finite at \[1\]"),
        (lambda: renyi_entropy([1], 0), "sigma"),
        (lambda: renyi_entropy([1], 1, order=1), "order 1"),
        (lambda: weighted_entropy([1], 1, window=0), "window"),
        (lambda: piecewise_entropy([1, 2], [0], 1), "pieces has shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
