"""Which pixels are neighbours. A grid with more than two axes is a stack of images."""

from dataclasses import dataclass

import numpy as np

#: A strip has about this many pixels, and at least this many lines.
_STRIP_PIXELS, _LEAST_LINES = 2**16, 8
_TESTED_PIXELS = 2**16


@dataclass(frozen=True)
class PixelGrid:
    """Pixels are numbered line by line, and lines image by image."""

    height: int
    width: int

    def strips(self, pixels: int) -> list[range]:
        """The pixels in whole lines of one image at a time."""
        step, image = max(_LEAST_LINES, _STRIP_PIXELS // self.width) * self.width, self.height * self.width
        images = (range(first, first + image) for first in range(0, pixels, image))
        return [rows[start : start + step] for rows in images for start in range(0, image, step)]

    def widened(self, strip: range, lines: int) -> range:
        """With this many more lines above and below, where its image has them."""
        image, more = self.height * self.width, lines * self.width
        first = strip.start // image * image
        return range(max(first, strip.start - more), min(first + image, strip.stop + more))

    def pairs(self, pixels: np.ndarray, usable: np.ndarray, spacing: int) -> list[np.ndarray]:
        """``[2, pairs]`` for each axis: these pixels, with the usable ones this far right and down."""
        lines, columns = np.divmod(pixels, self.width)
        right = pixels[columns + spacing < self.width] + np.array([[0], [spacing]])
        down = pixels[lines % self.height + spacing < self.height] + np.array([[0], [spacing * self.width]])
        return [pairs[:, usable[pairs].all(axis=0)] for pairs in (right, down)]

    def mixing(self, labels: np.ndarray) -> float:
        """How often neighbours differ in their labels, over chance, along the axis where they do most."""
        usable, ratios = labels >= 0, []
        for pairs in self.pairs(some_of(usable, _TESTED_PIXELS, np.random.default_rng(0)), usable, 1):
            ends = labels[pairs]
            shares = np.bincount(ends.ravel()) / max(ends.size, 1)
            chance = 1 - float(shares @ shares) if ends.size else 0
            ratios.append(float(np.mean(ends[0] != ends[1])) / chance if chance else 1)
        return max(ratios)


def some_of(marked: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The ascending places of a random sample of the marked entries."""
    places = np.flatnonzero(marked)
    return np.sort(rng.choice(places, min(most, len(places)), replace=False, shuffle=False))
