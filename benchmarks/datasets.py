"""The public data sets and the ways they are spoiled. docs/results.md says where to get them."""

from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


class Data:
    """Each loader returns samples and their labels."""

    def __init__(self, folder=DEFAULT_FOLDER):
        self.folder = Path(folder)

    def images(self, name, count=None):
        stored = np.load(self.folder / f"{name}.npz")
        return stored["images"][:count], stored["labels"][:count]

    def yale(self, subjects=38, size="96x84"):
        if size == "96x84":
            images, labels = self.images("yaleb_96x84")
        elif size == "48x42":
            stored = scipy.io.loadmat(self.folder / "as-saved" / "ExtendedYaleB.mat")
            images, labels = _upright(stored["EYALEB_DATA"].T, 48, 42), stored["EYALEB_LABEL"].ravel() - 1
        else:
            stored = scipy.io.loadmat(self.folder / "as-saved" / "YaleB_32x32.mat")
            images, labels = _upright(stored["fea"], 32, 32), stored["gnd"].ravel() - 1
        return images[labels < subjects], labels[labels < subjects]

    def scattering(self, count=None):
        stored = np.load(self.folder / "mnist_scattering.npz")
        return stored["features"][:count], stored["labels"][:count]

    def salinas(self):
        stored = np.load(self.folder / "salinas_a.npz")
        labelled = stored["gt"] > 0
        return stored["cube"][labelled], stored["gt"][labelled]

    def hopkins(self):
        """The standard 155 sequences, by name."""
        stored = np.load(self.folder / "hopkins155.npz")
        names = sorted({key.partition("/")[0] for key in stored.files} - {"dancing"})
        return {name: (stored[f"{name}/x"], stored[f"{name}/labels"]) for name in names}

    def _baboon(self):
        return Image.open(self.folder / "baboon.png").convert("L")

    def occluded(self, subjects, share, draw):
        """Faces with the Baboon, resized to a square of this share of the area, at a random place in each."""
        images, labels = self.yale(subjects)
        for image, square in _squares(images, share, draw):
            image[square] = self._patch(image[square].shape)
        return images, labels

    def _patch(self, shape, _made={}):  # noqa: B006
        if shape not in _made:
            _made[shape] = np.asarray(self._baboon().resize(shape, Image.Resampling.BILINEAR))
        return _made[shape]

    def masked(self, subjects, share, block, draw):
        """Faces with this share of pixels missing, scattered or as one square."""
        images, labels = self.yale(subjects)
        images = images.astype(np.float32)
        if block:
            for image, square in _squares(images, share, draw):
                image[square] = np.nan
        else:
            images[np.random.default_rng(draw).random(images.shape) < share] = np.nan
        return images, labels

    def with_strangers(self, subjects, source, draw):
        """Faces of which a tenth are replaced by unrelated images; their label is -1."""
        images, labels = self.yale(subjects)
        rng, labels = np.random.default_rng(draw), labels.astype(int)
        replaced = rng.permutation(len(images))[: len(images) // 10]
        if source == "baboon":
            corners = rng.integers(0, 320, (len(replaced), 2)).tolist()
            strangers = [self._baboon().crop((x, y, x + 168, y + 192)) for x, y in corners]
        else:
            strangers = map(Image.fromarray, rng.permutation(self.images(source)[0])[: len(replaced)])
        images[replaced] = [picture.resize((84, 96), Image.Resampling.BILINEAR) for picture in strangers]
        labels[replaced] = -1
        return images, labels


def _upright(columns_first, height, width):
    return np.ascontiguousarray(columns_first.reshape(-1, width, height).transpose(0, 2, 1))


def _squares(images, share, draw):
    rng, (height, width) = np.random.default_rng(draw), images.shape[1:]
    side = round(np.sqrt(share * height * width))
    for image in images if side else ():
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        yield image, (slice(top, top + side), slice(left, left + side))


def subspaces(features, dimension, clusters, each, noise, heavy=False, shared=0, seed=0):
    """Unit vectors in random subspaces that have ``shared`` dimensions in common, plus noise of about
    this norm: Gaussian, or Student's t with 2 degrees of freedom."""
    rng = np.random.default_rng(seed)
    common, parts = rng.normal(size=(shared, features)), []
    for _ in range(clusters):
        basis = np.linalg.qr(np.vstack([common, rng.normal(size=(dimension - shared, features))]).T)[0].T
        weights = rng.normal(size=(each, dimension))
        parts.append(weights / np.linalg.norm(weights, axis=1, keepdims=True) @ basis)
    samples = np.vstack(parts)
    errors = rng.standard_t(2, samples.shape) if heavy else rng.normal(size=samples.shape)
    return samples + noise / np.sqrt(features) * errors, np.repeat(np.arange(clusters), each)


def with_spikes(samples, share, size, seed=0):
    """This share of the entries get an error of up to ``size`` times the features' mean deviation."""
    rng = np.random.default_rng(seed)
    errors = size * samples.std(axis=0, dtype=np.float64).mean() * rng.uniform(-1, 1, samples.shape)
    return samples + errors * (rng.random(samples.shape) < share)


def thinned(samples, labels, sizes, seed=0):
    """Classes of these sizes, drawn at random."""
    rng = np.random.default_rng(seed)
    classes = zip(rng.permutation(np.unique(labels)), sizes, strict=False)
    kept = np.sort(np.concatenate([rng.permutation(np.flatnonzero(labels == k))[:n] for k, n in classes]))
    return samples[kept], labels[kept]
