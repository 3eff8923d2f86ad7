import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwee_dask.layout import Layout
from mwee_dask.maths.prepare.edges import Edges
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.prepare.preparation import Preparation

quick = settings(max_examples=25, deadline=None, derandomize=True)


def dense_w(shape, variance):
    """Equations (16), (24) and (27), entry by entry."""
    places = np.array(list(np.ndindex(*shape)), float)
    c = np.exp(-np.square(places[:, None] - places[None]).sum(axis=2) / variance)
    c /= c.sum(axis=1, keepdims=True)
    return np.einsum("qi,qj->ij", c, c)


def equation_30(samples, w):
    return np.einsum("ij,sij->si", w, samples[:, :, None] - samples[:, None, :])


def filtered(samples, layout, name="ipid", window=None):
    return NoiseModel(name, layout, window, "never").apply(samples).rows


@quick
@given(st.lists(st.integers(2, 9), min_size=1, max_size=2), st.floats(0.5, 30), st.integers(0, 99))
def test_filter_is_the_dense_formula(shape, variance, seed):
    layout = Layout("image" if len(shape) == 2 else "signal", tuple(shape))
    samples = np.random.default_rng(seed).normal(size=(3, layout.size))
    expected = equation_30(samples, dense_w(shape, variance))
    np.testing.assert_allclose(filtered(samples, layout, window=variance), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(1500,), (520, 2)])
def test_long_axes_and_the_papers_window(shape):
    layout = Layout("image" if len(shape) == 2 else "signal", shape)
    samples = np.random.default_rng(0).normal(size=(2, layout.size))
    expected = equation_30(samples, dense_w(shape, layout.size / 1000))
    np.testing.assert_allclose(filtered(samples, layout), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "name"), [(Layout("flat", (12,)), "ipid"), (Layout("image", (3, 4)), "iid")]
)
def test_a_uniform_window_removes_the_mean(layout, name):
    samples = np.random.default_rng(0).normal(size=(4, 12))
    np.testing.assert_allclose(
        filtered(samples, layout, name), samples - samples.mean(1, keepdims=True), atol=1e-6
    )


@pytest.mark.parametrize("layout", [Layout("tracks", (9, 2)), Layout("image", (4, 5, 3))])
def test_coordinates_and_channels_never_mix(layout):
    samples = np.zeros((1, *layout.shape))
    samples[..., 0] = np.random.default_rng(0).normal(size=layout.shape[:-1])
    result = filtered(samples.reshape(1, -1), layout).reshape(samples.shape)
    assert np.abs(result[..., 0]).max() > 0.1
    assert not result[..., 1:].any()


def test_the_filter_is_renormalised_over_observed_entries():
    rng = np.random.default_rng(0)
    samples, w = rng.normal(size=(3, 30)), dense_w((5, 6), 4)
    seen = rng.random(samples.shape) > 0.3
    expected = w.sum(axis=1) * (samples - (samples * seen) @ w / (seen @ w)) * seen
    prepared = NoiseModel("ipid", Layout("image", (5, 6)), 4, "never").apply(np.where(seen, samples, np.nan))
    np.testing.assert_allclose(prepared.rows, expected, atol=1e-5)
    np.testing.assert_array_equal(prepared.observed, seen)


@pytest.mark.parametrize("name", ["ipid", "ipid-scaled", "iid"])
def test_rows_have_unit_norm_unless_nothing_is_left(name):
    samples = np.vstack(
        [np.random.default_rng(0).random(30), np.full(30, 7.3), np.zeros(30), np.full(30, np.nan)]
    )
    prepared = NoiseModel(name, Layout("image", (5, 6))).apply(samples)
    assert prepared.usable.tolist() == [True, False, False, False]
    np.testing.assert_allclose(np.linalg.norm(prepared.rows, axis=1), [1, 0, 0, 0], atol=1e-6)


def test_the_papers_order_normalises_before_the_filter():
    layout, samples = Layout("signal", (20,)), np.random.default_rng(0).random((3, 20))
    unit = samples / np.linalg.norm(samples, axis=1, keepdims=True)
    found = NoiseModel("ipid", layout, normalise="before").apply(samples).rows
    np.testing.assert_allclose(found, filtered(unit, layout), atol=1e-6)


@quick
@given(st.integers(6, 50), st.integers(6, 50), st.sampled_from([(), (2,)]), st.integers(0, 99))
def test_edges_ignore_brightness_and_contrast_and_a_flat_image_has_none(height, width, channels, seed):
    model = NoiseModel("edges", Layout("image", (height, width, *channels)))
    image = np.random.default_rng(seed).random(model.layout.size)
    prepared = model.apply(np.stack([image, 40 * image + 7, 0 * image + 3]))
    assert prepared.usable.tolist() == [True, True, False] and prepared.rows.shape[1] == model.features
    np.testing.assert_allclose(prepared.rows[0], prepared.rows[1], atol=1e-3)


def test_the_border_of_a_gap_is_no_edge():
    ramp = np.tile(np.linspace(-1, 1, 40, dtype=np.float32), (1, 40))
    seen = np.ones((40, 40), bool)
    seen[10:30, 10:30] = False
    whole = Edges((40, 40)).describe(ramp, None)[0]
    found, known = Edges((40, 40)).describe(ramp * seen.ravel(), seen.reshape(1, -1))
    assert 0.7 < known.mean() < 0.9
    np.testing.assert_allclose(found[known] ** 2, whole[known] ** 2, atol=0.25 * whole.max() ** 2)


@quick
@given(st.integers(0, 99))
def test_whitening_undoes_the_features_units(seed):
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 30)) + 0.01 * rng.normal(size=(400, 30))
    samples[:, 0] = 0
    model = NoiseModel("whitened", Layout("flat", (30,)))
    first, second = (
        Preparation.fit(rows, model, None, False, None).apply(rows).rows
        for rows in (samples, samples * 10 ** rng.uniform(-3, 3, 30))
    )
    assert np.vecdot(first, second).mean() > 0.97
