"""Occluders are found whatever their shape and filling, from one image and the fitted arrays."""

from itertools import combinations, product

import numpy as np
import pytest

from benchmarks import occlusion
from mwee_dask.layout import Layout
from mwee_dask.maths.axes import leading_axes
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.prepare.preparation import Preparation
from mwee_dask.maths.prepare.segmentation import best_boxes, potts_beliefs
from tests.end_to_end.test_noise_models import aligned_images


def prepare(images):
    rows = images.reshape(len(images), -1)
    noise = NoiseModel("ipid-masked", Layout("image", images.shape[1:]))
    return Preparation.fit(rows, noise, None, False, None), rows


def trust(images):
    preparation, rows = prepare(images)
    return preparation.apply_with_trust(rows)[1].reshape(images.shape)


@pytest.fixture(scope="module")
def clean():
    return aligned_images(np.random.default_rng(0), each=40)[0]


def test_the_best_box_is_that_of_a_full_search():
    rng = np.random.default_rng(0)
    inside, above, left = (rng.standard_normal((*s, 9), np.float32) for s in ((4, 5), (5, 5), (4, 6)))
    inside[..., 0] = -100
    boxes, totals = best_boxes(inside, above, left)
    for s in range(9):
        best, mask = 0, np.zeros((4, 5))
        for (a, b), (c, d) in product(combinations(range(5), 2), combinations(range(6), 2)):
            total = inside[a:b, c:d, s].sum() + above[[a, b], c:d, s].sum() + left[a:b, [c, d], s].sum()
            if total > best:
                best, mask[:] = total, 0
                mask[a:b, c:d] = 1
        assert totals[s] == pytest.approx(best, abs=1e-5) and np.array_equal(boxes[..., s], mask)


@pytest.mark.parametrize("shape", [(1, 8), (8, 1)])
def test_beliefs_along_a_line_give_the_best_labels(shape):
    rng = np.random.default_rng(0)
    evidence, costs = rng.standard_normal((8, 20), np.float32), rng.random((9, 20), np.float32)
    above, left = (np.zeros((*np.add(shape, more), 20), np.float32) for more in ((1, 0), (0, 1)))
    (left if shape[0] == 1 else above).flat = costs.ravel()
    labels = np.array(list(product((0, 1), repeat=8)))
    worths = labels @ evidence - np.abs(np.diff(labels)) @ costs[1:-1]
    found = potts_beliefs(evidence.reshape(*shape, 20), above, left).reshape(8, 20) > 0
    np.testing.assert_array_equal(found.T, labels[worths.argmax(axis=0)])


@pytest.mark.parametrize("outline", [occlusion.square, occlusion.oblong, occlusion.disc, occlusion.blob])
@pytest.mark.parametrize(("filling", "left"), [(occlusion.flat, 0.05), (occlusion.noise, 0.2)])
def test_masks_cover_the_occluder_and_little_else(clean, outline, filling, left):
    images, covered = occlusion.occlude(None, clean, 0.25, 0, filling, outline, spared=0.3)
    weights = trust(images)
    assert weights[covered].mean() < left and weights[~covered].mean() > 0.85


def test_images_without_occluders_are_kept(clean):
    assert trust(clean).mean() > 0.97


def test_a_mask_depends_on_neither_the_other_rows_nor_the_scale(clean):
    preparation, rows = prepare(occlusion.occlude(None, clean, 0.25, 0, occlusion.noise)[0])
    together, alone = preparation.apply(rows).rows[70], preparation.apply(-1e200 * rows[70:71]).rows[0]
    np.testing.assert_allclose(-alone, together, atol=1e-4)


def test_axes_of_whole_images_as_earlier_runs_store_them_still_find_occluders(clean):
    clean = clean.repeat(2, axis=1).repeat(2, axis=2)
    noise = NoiseModel("ipid-masked", Layout("image", clean.shape[1:]))
    stored = Preparation(noise, {"common": leading_axes(noise.apply(clean.reshape(160, -1)).rows, 6)})
    images, covered = occlusion.occlude(None, clean, 0.25, 0, occlusion.noise)
    weights = stored.apply_with_trust(images.reshape(160, -1))[1].reshape(images.shape)
    assert weights[covered].mean() < 0.1 and weights[~covered].mean() > 0.85


@pytest.mark.parametrize("shape", [(1, 6, 6), (3, 6, 900), (20, 7, 9, 3)])
@pytest.mark.parametrize("value", [0, 1, np.nan])
def test_few_small_or_empty_images_give_weights(shape, value):
    images = np.random.default_rng(0).random(shape)
    images[0] = value
    weights = trust(images)
    assert ((weights >= 0) & (weights <= 1)).all()
