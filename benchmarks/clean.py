"""How far ``mwee-dask clean`` restores spoiled faces, with default settings.

    python -m benchmarks.clean [--data FOLDER] [--people 38] [--only TEXT]

Prints a Markdown table, and exits with status 1 if a figure misses its floor.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from benchmarks.datasets import DEFAULT_FOLDER, Data, with_spikes
from mwee_dask.frontends.cli import cli


def gaps(data, people):
    return data.masked(people, 0.25, True, 0)[0]


def spikes(data, people):
    faces = data.yale(people)[0]
    return with_spikes(faces.reshape(len(faces), -1).astype(np.float32), 0.02, 10).reshape(faces.shape)


#: How the faces are spoiled, and by how many times cleaning must cut the squared error.
CASES = {
    "25% occluded": (lambda data, people: data.occluded(people, 0.25, 0)[0], 5),
    "25% missing, as a square": (gaps, 5),
    "2% spikes": (spikes, 5),
}


def cleaned(images, people):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        source, run, out = (str(Path(folder) / name) for name in ("faces.npy", "run.zarr", "clean.npy"))
        np.save(source, images)
        for command in (
            ["submit", source, "--clusters", str(people), "--out", run],
            ["clean", run, "--out", out],
        ):
            cli.main([*command, "--no-progress"], standalone_mode=False)
        return np.load(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--people", type=int, default=38)
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    arguments = parser.parse_args()
    data, missed = Data(arguments.data), False
    faces = data.yale(arguments.people)[0].astype(np.float32)
    print("| Yale B at 96x84 | squared error before | after | times less | sound pixels changed, % |")
    print("|---|---|---|---|---|")
    for name, (spoil, floor) in CASES.items():
        if arguments.only in name:
            spoiled = spoil(data, arguments.people)
            repaired = cleaned(spoiled, arguments.people)
            # A gap counts as the mean of all pixels.
            before, after = (
                np.square(np.nan_to_num(x, nan=faces.mean()) - faces).mean() for x in (spoiled, repaired)
            )
            changed, short = 100 * (repaired != faces)[spoiled == faces].mean(), not before >= floor * after
            missed |= short
            ratio = f"{before / after:.1f}" + " (missed)" * short
            print(f"| {name} | {before:.0f} | {after:.0f} | {ratio} | {changed:.1f} |", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
