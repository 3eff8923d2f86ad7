"""Speed across the product: one factor at a time from a default fit of 5,000 generated samples.

    python -m benchmarks.matrix [--large] [WORD ...]

Each cell stands beside its floor, one n x N x m matrix product or one plain read, and each fit beside
scikit-learn's nearest-neighbour SpectralClustering with its quicker eigensolver. Words select cells.
``--large`` adds 200,000 wide samples.
"""

import argparse
import math
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io
import zarr
from PIL import Image
from sklearn.cluster import SpectralClustering
from zarr.storage import MemoryStore

from benchmarks.datasets import subspaces
from benchmarks.timing import best_of, measured, product_seconds, submit
from mwee_dask import SubspaceClustering
from mwee_dask.job.synthetic import Recipe
from mwee_dask.maths.scores import scores
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input

SHAPES, CLASSES, USUAL = {"narrow": "40", "wide": "40x50"}, 7, 5000


@cache
def drawn(count, data, classes=CLASSES):
    """Subspaces that lean together, with shadows and occluders on the wide ones. "plain" ones have none
    of that, so that the baselines and scikit-learn can be right too."""
    recipe = Recipe(count, SHAPES[data.split()[-1]], classes, 5, occlusion=0.05, noise=0.08, seed=11)
    if "plain" not in data:
        return recipe.draw(count)
    samples, truth = subspaces(math.prod(recipe.sides), 5, classes, count // classes + 1, 0.2, seed=11)
    some = np.random.default_rng(11).permutation(len(truth))[:count]
    return samples[some].reshape(-1, *recipe.sides).astype(np.float32), truth[some]


def timed(function):
    """Its result and seconds. A short call is timed at its best of several."""
    start = time.perf_counter()
    result, seconds = function(), time.perf_counter() - start
    return result, min(seconds, best_of(5, function)) if seconds < 0.5 else seconds


@cache
def peer(count, data, classes):
    if count > USUAL:
        return None
    samples, truth = drawn(count, data, classes)
    rows = samples.reshape(count, -1).astype(np.float32)
    make = partial(SpectralClustering, classes, affinity="nearest_neighbors", random_state=0)
    runs = [timed(partial(make(eigen_solver=solver).fit_predict, rows)) for solver in ("arpack", "lobpcg")]
    labels, seconds = min(runs, key=lambda run: run[1])
    return seconds, scores(truth, labels)["accuracy"]


class Cell(NamedTuple):
    seconds: float
    floor: float
    accuracy: float | None = None
    #: Its seconds and accuracy.
    peer: tuple[float, float] | None = None

    def __str__(self):
        ours = "" if self.accuracy is None else f"{self.accuracy:.1%}"
        theirs = f"{self.peer[0] / self.seconds:.2f}; {self.peer[1]:.0%}" if self.peer else ""
        return f"{self.seconds:.3g} | {self.seconds / self.floor:,.1f} | {ours} | {theirs}"


def fit(count, data, classes=CLASSES, predict=False, **settings):
    samples, truth = drawn(count, data, classes)
    model = SubspaceClustering(classes, **settings)
    labels, seconds = timed(partial(model.fit(samples).predict if predict else model.fit_predict, samples))
    floor = product_seconds(count, samples[0].size, model.summary_["dictionary"]["atoms"])
    return Cell(
        seconds, floor, scores(truth, labels)["accuracy"], None if predict else peer(count, data, classes)
    )


def commands(folder, verb):
    samples, truth = drawn(USUAL, "wide")
    data, run = folder / "wide.zarr", folder / "run"
    if not data.exists():
        zarr.save_group(data, samples=samples, labels=truth)
    job = ("--array", "samples", "--truth", "labels", "--no-progress")
    floor = product_seconds(USUAL, samples[0].size, USUAL)
    if verb == "submit" or not run.exists():
        result = submit(data, *job, "--clusters", CLASSES, "--out", run)
    if verb == "submit":
        return Cell(result["seconds"], floor, result["scores"]["accuracy"])
    if verb == "predict":
        return Cell(measured("-m", "mwee_dask", verb, run, data, *job, "--out", folder / "new")[0], floor)
    reading = measured("-c", f"import mwee_dask; mwee_dask.load({str(run)!r}).coefficients")[0]
    return Cell(measured("-m", "mwee_dask", verb, run, "--out", folder / "page.html")[0], reading)


def _write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["rows"] = rows


def _write_pictures(path, images):
    Path(path).mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{path}/{number}.png")


def _read_pictures(path):
    return np.stack([np.asarray(Image.open(file)) for file in Path(path).iterdir()])


def _table(rows):
    return pa.table({f"x{j}": column for j, column in enumerate(rows.T)})


FORMATS = {
    "npy": (np.save, np.load),
    "npz": (np.savez_compressed, lambda path: np.load(path)["arr_0"]),
    "png": (_write_pictures, _read_pictures),
    "zarr": (zarr.save_array, lambda path: zarr.open_array(path, mode="r")[:]),
    "h5": (_write_hdf5, lambda path: h5py.File(path)["rows"][:]),
    "mat": (lambda path, rows: scipy.io.savemat(path, {"rows": rows}), scipy.io.loadmat),
    "csv": (lambda path, rows: pyarrow.csv.write_csv(_table(rows), path), pyarrow.csv.read_csv),
    "parquet": (
        lambda path, rows: pyarrow.parquet.write_table(_table(rows), path),
        pyarrow.parquet.read_table,
    ),
}


def reader(folder, suffix):
    path, (write, read) = str(folder / f"rows.{suffix}"), FORMATS[suffix]
    write(path, (drawn(USUAL, "wide") if suffix == "png" else drawn(200_000, "narrow"))[0])

    def ours():
        data = open_input(path, ReadOptions(sample_axis="0" if suffix == "mat" else None))
        (data.direct or data.copy_to(MemoryStore(), lambda rows: None)).read(0, data.n_samples).sum()

    return Cell(best_of(3, ours), best_of(3, lambda: read(path)))


def cells(folder, large):
    for width in SHAPES:
        plain = f"plain {width}"
        for count in (200, USUAL, 200_000)[: 3 if large or width == "narrow" else 2]:
            yield f"fit, {count:,} {width}", partial(fit, count, width)
        yield f"fit, {plain}", partial(fit, USUAL, plain)
        yield f"70 clusters, {width}", partial(fit, USUAL, width, 70)
        yield f"1,000 exemplars, {width}", partial(fit, USUAL, width, dictionary=1000)
        for method in ("ssc", "lsr", "tsc"):
            yield f"`{method}`, {plain}", partial(fit, USUAL, plain, method=method)
        yield f"`cass`, 200 {plain}", partial(fit, 200, plain, method="cass")
    for noise in ("none", "iid", "whitened", "edges", "ipid", "ipid-scaled", "ipid-masked"):
        data = "wide" if noise.startswith("ipid") else "plain narrow" if noise == "whitened" else "plain wide"
        yield f"noise `{noise}`, {data}", partial(fit, USUAL, data, noise=noise)
    yield "the estimator's `predict`, wide", partial(fit, USUAL, "wide", predict=True)
    for verb in ("submit", "predict", "report"):
        yield f"`mwee-dask {verb}`, wide", partial(commands, folder, verb)
    for suffix in FORMATS:
        yield (
            f"read .{suffix}, {'wide' if suffix == 'png' else '200,000 narrow'}",
            partial(reader, folder, suffix),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for width in SHAPES:  # Loads the compiled code.
        SubspaceClustering(CLASSES).fit(drawn(200, width)[0])
    print("| cell | seconds | times the floor | accuracy | scikit-learn's time over ours; its accuracy |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, cell in cells(Path(folder), arguments.large):
            if not arguments.words or any(word in name for word in arguments.words):
                print(f"| {name} | {cell()} |", flush=True)


if __name__ == "__main__":
    main()
