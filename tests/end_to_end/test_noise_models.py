"""The noise models that go beyond the paper: each is chosen where it helps, and only there."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import subspaces
from mwee_dask import SubspaceClustering
from mwee_dask.errors import InputError
from mwee_dask.maths.scores import scores

SIDE = 32


def accuracy(truth, labels):
    return scores(truth, labels)["accuracy"]


def fields(rng, *count, smoothness):
    made = gaussian_filter(rng.normal(size=(*count, SIDE, SIDE)), smoothness, axes=(-2, -1))
    return made / made.std()


def bent_drawings(classes=8, each=50):
    """Thin closed curves, each class its own, under smooth random warps."""
    rng = np.random.default_rng(0)
    drawings, truth = np.exp(-8 * fields(rng, classes, smoothness=5) ** 2), np.repeat(range(classes), each)
    places = np.mgrid[:SIDE, :SIDE] + 3.5 * fields(rng, len(truth), 2, smoothness=8)
    images = [map_coordinates(drawings[k], at, order=1) for k, at in zip(truth, places, strict=True)]
    return np.array(images), truth


def occlude(images, patch, rng):
    covered = np.zeros(images.shape, bool)
    for image, mask in zip(images, covered, strict=True):
        square = tuple(slice(at, at + len(patch)) for at in rng.integers(SIDE - len(patch) + 1, size=2))
        image[square], mask[square] = patch, True
    return covered


def aligned_images(rng, classes=4, each=100):
    """Like faces: fine detail that all share, some of each class's own, and uneven light."""
    truth = np.repeat(range(classes), each)
    detail = fields(rng, smoothness=0.7) + 0.6 * fields(rng, classes, smoothness=0.7)[truth]
    images = (100 + 10 * detail + 3 * rng.normal(size=detail.shape)) * np.exp(
        0.4 * fields(rng, len(truth), smoothness=10)
    )
    return images, truth


def aligned_with_one_occluder():
    rng = np.random.default_rng(0)
    images, truth = aligned_images(rng)
    return images, truth, occlude(images, 100 + 30 * fields(rng, smoothness=1)[:18, :18], rng)


def noisy_bands():
    samples, truth = subspaces(40, 4, 4, 100, 0.1)
    samples[:, :20] += 3 * np.random.default_rng(0).normal(size=(400, 20))
    return samples, truth


CASES = {
    "edges": (bent_drawings, "iid"),
    "ipid-masked": (aligned_with_one_occluder, "ipid-scaled"),
    "whitened": (noisy_bands, "none"),
}


@pytest.mark.parametrize("noise", CASES)
def test_the_pilot_finds_the_model_that_the_data_needs(noise):
    (samples, truth, *_), plain = CASES[noise][0](), CASES[noise][1]
    chosen = SubspaceClustering(truth.max() + 1).fit(samples)
    settings = {key: chosen.summary_["settings"][key] for key in ("noise", "loss", "alpha")}
    assert settings["noise"] == noise and accuracy(truth, chosen.labels_) > 0.97
    without = SubspaceClustering(truth.max() + 1, noise=plain, cut="spectral").fit_predict(samples)
    assert accuracy(truth, without) < 0.95
    pinned = SubspaceClustering(truth.max() + 1, **settings).fit(samples)
    assert (chosen.coefficients_ != pinned.coefficients_).nnz == 0


@pytest.mark.parametrize("noise", CASES)
@pytest.mark.parametrize("settings", [{}, {"dictionary": 150}, {"project": 30}])
def test_each_model_predicts_samples_with_gaps_at_any_scale(noise, settings):
    samples, truth, *_ = CASES[noise][0]()
    model = SubspaceClustering(truth.max() + 1, noise=noise, **settings).fit(samples[::2])
    new = np.where(np.random.default_rng(0).random(samples[1::2].shape) < 0.1, np.nan, 1e20 * samples[1::2])
    new[0] = 0
    predicted = model.predict(new)
    assert predicted[0] == -1 and accuracy(truth, np.column_stack([model.labels_, predicted]).ravel()) > 0.85


def test_masks_are_chosen_when_coinciding_occluders_make_a_better_graph_than_the_classes():
    rng = np.random.default_rng(0)
    images, truth = aligned_images(rng, classes=6)
    occlude(images, 100 + 30 * fields(rng, smoothness=1)[:23, :23], rng)
    model = SubspaceClustering(6).fit(images)
    assert model.summary_["settings"]["noise"] == "ipid-masked" and accuracy(truth, model.labels_) > 0.9


@pytest.mark.parametrize("channels", [(), (3,)])
def test_masks_show_in_the_noise_map(channels):
    images, _, covered = aligned_with_one_occluder()
    images, covered = (np.multiply.outer(values, np.ones(channels)) for values in (images, covered))
    model = SubspaceClustering(4, noise="ipid-masked", loss="squared", noise_maps=True).fit(images)
    assert roc_auc_score(covered.ravel(), model.noise_map_.ravel()) > 0.9


def test_the_noise_map_of_edges_is_made_of_pixels():
    images = bent_drawings()[0]
    images[0, :12, :12] = np.random.default_rng(0).random((12, 12)) * 3
    images[1, 5, 7] = np.nan
    model = SubspaceClustering(8, noise="edges", loss="welsch", noise_maps=True).fit(images)
    maps = model.noise_map_.reshape(images.shape)
    assert maps[0, :12, :12].mean() > 2 * maps[0, 16:, 16:].mean() and maps[1, 5, 7] == 255


def test_linear_subspaces_of_images_keep_their_pixels():
    rng, truth = np.random.default_rng(0), np.repeat(range(4), 100)
    bases = fields(rng, 4, 10, smoothness=3)
    images = np.einsum("nd,ndhw->nhw", rng.normal(size=(400, 10)), bases[truth])
    images += 0.1 * rng.normal(size=images.shape)
    model = SubspaceClustering(4).fit(images)
    assert model.summary_["settings"]["noise"] != "edges" and accuracy(truth, model.labels_) == 1


@pytest.mark.parametrize("noise", ["edges", "ipid-masked"])
@pytest.mark.parametrize(
    ("shape", "affine", "cause"),
    [((36,), None, "needs images"), ((4, 9), None, "at least 6x6"), ((6, 6), True, "affine")],
)
def test_models_of_regions_are_refused_where_there_are_none(noise, shape, affine, cause):
    with pytest.raises(InputError, match=cause):
        SubspaceClustering(2, noise=noise, affine=affine).fit(np.ones((30, *shape)))


@pytest.mark.parametrize("apart", [0.01, 0.05])
def test_near_copies_leave_the_pilots_choices_as_they_were(apart):
    samples = noisy_bands()[0][::2]
    copies = samples.repeat(3, axis=0)
    copies += apart / np.sqrt(2) * samples.std() * np.random.default_rng(0).normal(size=copies.shape)
    clean, copied = (SubspaceClustering(4).fit(rows).summary_["settings"] for rows in (copies[::3], copies))
    assert all(clean[key] == copied[key] for key in ("noise", "loss", "alpha"))


def test_a_run_keeps_the_keys_of_the_pilots_measures():
    trial = SubspaceClustering(4).fit(noisy_bands()[0][::4]).summary_["pilot"][0]
    assert {"neighbours", "mutual", "closure", "bulk", "blank", "negative", "score"} <= set(trial)
