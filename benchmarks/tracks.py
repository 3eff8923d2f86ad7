"""Motion segmentation with default settings.

    python -m benchmarks.tracks [--data FOLDER] [--seeds N] [--every N] [GROUP ...]

Prints a Markdown table, and exits with status 1 if a mean error is above its ceiling. The ceilings hold
for whole data sets.
"""

import argparse
import sys
import time

import numpy as np

from benchmarks.accuracy import classes, percent
from benchmarks.datasets import DEFAULT_FOLDER, Data
from mwee_dask import SubspaceClustering


def kt3dmoseg(data):
    stored = np.load(data.folder / "kt3dmoseg.npz")
    names = sorted({key.partition("/")[0] for key in stored.files})
    return [(stored[f"{name}/x"], stored[f"{name}/labels"]) for name in names]


def driving(data):
    sequences = kt3dmoseg(data)
    yield "KT3DMoSeg, the 11 sequences tuned on", sequences[::2], True, 10
    yield "KT3DMoSeg, the other 11", sequences[1::2], True, 12


def hopkins(data):
    yield "Hopkins155", list(data.hopkins().values()), True, 0.3


def jumps(data):
    rng = np.random.default_rng(1)
    sequences = [
        (tracks + 40 * rng.normal(size=tracks.shape) * (rng.random((*tracks.shape[:2], 1)) < 0.02), truth)
        for tracks, truth in data.hopkins().values()
    ]
    yield "Hopkins155, 2% of the points off by about 40 pixels", sequences, True, 1.28


def counts(data):
    yield "KT3DMoSeg, `--clusters auto`", kt3dmoseg(data), False, 15
    yield "Hopkins155, `--clusters auto`", list(data.hopkins().values()), False, 4


def measure(tracks, truth, given, seed):
    """The error in percent, whether the number of motions is right, and the CPU seconds."""
    started = time.process_time()
    model = SubspaceClustering(classes(truth) if given else "auto", layout="tracks", random_state=seed)
    labels = model.fit(tracks).labels_
    return 100 - percent(truth, labels), classes(labels) == classes(truth), time.process_time() - started


def main():
    named = {group.__name__: group for group in (driving, hopkins, jumps, counts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=", ".join(named))
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--every", type=int, default=1, help="take one in so many sequences")
    arguments = parser.parse_args()
    missed = False
    print(
        "| data | mean error, % | median | ceiling | K right, % | median CPU seconds |\n" + "|---" * 6 + "|"
    )
    for group in arguments.groups or named:
        for name, sequences, given, ceiling in named[group](Data(arguments.data)):
            runs = [(each, seed) for each in sequences[:: arguments.every] for seed in range(arguments.seeds)]
            errors, right, seconds = np.array([measure(*each, given, seed) for each, seed in runs]).T
            over = bool(errors.mean() > ceiling)
            missed |= over
            print(
                f"| {name} | {errors.mean():.2f}{' (missed)' * over} | {np.median(errors):.2f} | {ceiling} "
                f"| {'' if given else f'{100 * right.mean():.0f}'} | {np.median(seconds):.2f} |",
                flush=True,
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
