"""Heavy occlusion of several kinds, with default settings.

    python -m benchmarks.occlusion [--data FOLDER] [--draws 3] [--only TEXT]

Prints a Markdown table of the accuracy and of what the noise map sets aside,
and exits with status 1 if a figure misses its floor.
"""

import argparse
import sys
from functools import cache

import numpy as np
from PIL import Image

from benchmarks.datasets import DEFAULT_FOLDER, Data, thinned
from mwee_dask import SubspaceClustering
from mwee_dask.maths.scores import scores

#: At most this percentage of what is not occluded may be set aside.
MOST_LOST = 20


def faces(data, people, size="48x42", each=32, draw=0):
    """So many of each person's images, drawn at random."""
    return thinned(*data.yale(people, size), [each] * people, draw)


def square(shape, share, rng):
    side = round(np.sqrt(share * shape[0] * shape[1]))
    return np.ones((side, side), bool)


def oblong(shape, share, rng):
    height = round(shape[0] * rng.uniform(share, 1))
    return np.ones((height, min(shape[1], round(share * shape[0] * shape[1] / height))), bool)


def disc(shape, share, rng):
    side = round(np.sqrt(4 / np.pi * share * shape[0] * shape[1]))
    return np.hypot(*(np.mgrid[:side, :side] - (side - 1) / 2)) <= side / 2


def blob(shape, share, rng):
    """Three lobes, turned at random."""
    side = round(np.sqrt(1.78 * share * shape[0] * shape[1]))
    down, right = np.mgrid[:side, :side] - (side - 1) / 2
    lobes = np.sin(3 * np.arctan2(down, right) + rng.uniform(0, 2 * np.pi))
    return np.hypot(down, right) < side / 2 * (0.85 + 0.15 * lobes)


def baboon(data, shape, rng):
    return data._patch(shape[::-1])


def pictures(data, shape, rng):
    """Another part of the Baboon for each image, at another scale and turned at random."""
    side, x, y = rng.integers([100, 0, 0], 256).tolist()
    part = _photograph(data).crop((x, y, x + side, y + side)).rotate(90 * int(rng.integers(4)))
    return np.asarray(part.resize(shape[::-1], Image.Resampling.BILINEAR))


def flat(data, shape, rng):
    return np.full(shape, rng.integers(256))


def noise(data, shape, rng):
    return rng.integers(256, size=shape)


_photograph = cache(Data._baboon)


def occlude(data, images, share, draw, filling=baboon, outline=square, spared=0.0):
    """The images with an occluder at a random place in each but the ``spared`` share, and its masks."""
    rng, images, covered = np.random.default_rng(draw), images.copy(), np.zeros(images.shape, bool)
    for image, mask in zip(images, covered, strict=True):
        if rng.random() >= spared:
            inside = outline(image.shape, share, rng)
            corner = rng.integers(np.subtract(image.shape, inside.shape) + 1)
            box = tuple(map(slice, corner, corner + inside.shape))
            mask[box] = inside
            image[mask] = filling(data, inside.shape, rng)[inside]
    return images, covered


#: A name; the people, their images' size and the share hidden; the occluder; and the floors of the
#: accuracy and of how much of the occluder is set aside, in percent.
CASES = (
    ("The Baboon", 10, "48x42", 0.4, {}, 99, 99),
    ("The Baboon", 38, "48x42", 0.4, {}, 98, 99),
    ("The Baboon", 38, "32x32", 0.4, {}, 98, 98),
    ("The Baboon", 15, "96x84", 0.25, {}, 99, 99),
    ("The Baboon, in half of the images", 15, "48x42", 0.4, {"spared": 0.5}, 99, 99),
    ("The Baboon, as any rectangle", 15, "48x42", 0.4, {"outline": oblong}, 98, 98),
    ("The Baboon, as a disc", 15, "48x42", 0.4, {"outline": disc}, 98, 95),
    ("Another picture in each image", 15, "48x42", 0.4, {"filling": pictures}, 99, 99),
    ("The same, with three lobes", 15, "48x42", 0.3, {"filling": pictures, "outline": blob}, 99, 96),
    ("A flat patch", 15, "48x42", 0.4, {"filling": flat}, 99, 99),
    ("Uniform noise", 15, "48x42", 0.4, {"filling": noise}, 97, 96),
)


def measure(data, people, size, share, occluder, draw):
    """In percent: the accuracy, and how much of the occluders and of the rest is set aside."""
    images, truth = faces(data, people, size, draw=draw)
    images, covered = occlude(data, images, share, draw, **occluder)
    model = SubspaceClustering(people, noise_maps=True, random_state=draw).fit(images)
    aside = model.noise_map_.reshape(images.shape) / 255
    accuracy = scores(truth.astype(int), model.labels_)["accuracy"]
    return 100 * np.array([accuracy, aside[covered].mean(), aside[~covered].mean()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--draws", type=int, default=3, help="of images, occluders and seeds")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    arguments = parser.parse_args()
    data, missed = Data(arguments.data), False
    print("| occluder | faces | accuracy, % | occluder set aside, % | the rest set aside, % |")
    print("|---|---|---|---|---|")
    for name, people, size, share, occluder, *floors in CASES:
        if arguments.only in name:
            draws = [measure(data, people, size, share, occluder, draw) for draw in range(arguments.draws)]
            accuracy, covered, rest = np.mean(draws, axis=0)
            short = accuracy < floors[0] or covered < floors[1] or rest > MOST_LOST
            missed |= short
            figures = f"{accuracy:.1f} | {covered:.1f} | {rest:.1f}{' (missed)' * int(short)}"
            print(f"| {name}, {share:.0%} | {people} people at {size} | {figures} |", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
