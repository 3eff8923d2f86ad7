"""``submit --each`` on Hopkins155 against a loop over the estimator in one process.

    python -m benchmarks.each [--sequences 155] [-- options of submit]

Each is a whole process, from its start, on the same files. One sequence is run first, to fill Numba's cache.
"""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import measured

HOPKINS = Path(__file__).parents[2] / "shared" / "data" / "hopkins155.npz"
SLOWDOWN, ACCURACY = 1.5, 0.99
LOOP = """
import glob, sys, numpy
from mwee_dask import SubspaceClustering
for path in glob.glob(sys.argv[1]):
    with numpy.load(path) as stored:
        SubspaceClustering(len(set(stored["labels"])), layout="tracks").fit(stored["x"])
"""


def timed(name, *arguments):
    """The seconds and the output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, _, output = measured(*arguments)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{name}: {seconds:.1f} s, {used:.1f} s of CPU")
    return seconds, output


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sequences", type=int, default=155)
    parser.add_argument("more", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, np.load(HOPKINS) as stored:
        names = sorted({key.rpartition("/")[0] for key in stored.files} - {"dancing"})
        for place in np.linspace(0, len(names) - 1, arguments.sequences).round().astype(int):
            np.savez(
                path := f"{folder}/{names[place]}.npz",
                **{key: stored[f"{names[place]}/{key}"] for key in ("x", "labels")},
            )
        measured("-c", LOOP, path)
        loop = timed("loop", "-c", LOOP, f"{folder}/*.npz")[0]
        words = [
            "--each",
            "--layout",
            "tracks",
            "--truth",
            "labels",
            "--clusters",
            "truth",
            "--json",
            "--no-progress",
            *arguments.more,
        ]
        each, output = timed(
            "--each", "-m", "mwee_dask", "submit", f"{folder}/*.npz", "--out", f"{folder}/runs", *words
        )
    accuracy = np.mean([row["accuracy"] for row in json.loads(output)["runs"]])
    print(f"{each / loop:.2f} times as long; mean accuracy {accuracy:.2%}")
    if each > SLOWDOWN * loop or accuracy < ACCURACY:
        sys.exit(f"missed: at most {SLOWDOWN} times as long, and at least {ACCURACY:.0%} right")


if __name__ == "__main__":
    main()
