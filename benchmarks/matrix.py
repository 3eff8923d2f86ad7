"""Speed across the product: one factor at a time from a default fit of 5,000 generated samples.

    python -m benchmarks.matrix [--large] [WORD ...]

Each cell stands beside its floor, one n x N x m matrix product or one plain read, and each fit beside
scikit-learn's nearest-neighbour SpectralClustering. Words select cells. ``--large`` adds 200,000
wide samples.
"""

import argparse
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io
import zarr
from sklearn.cluster import SpectralClustering
from zarr.storage import MemoryStore

from benchmarks.timing import best_of, measured, product_seconds, submit
from mwee_dask import SubspaceClustering
from mwee_dask.job.synthetic import Recipe
from mwee_dask.maths.scores import scores
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input

SHAPES, CLASSES, USUAL = {"narrow": "40", "wide": "40x50"}, 7, 5000


@cache
def drawn(count, width, classes=CLASSES):
    return Recipe(count, SHAPES[width], classes, 5, occlusion=0.05, noise=0.08, seed=11).draw(count)


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


@cache
def peer(count, width, classes):
    if count > USUAL:
        return ""
    samples, truth = drawn(count, width, classes)
    model = SpectralClustering(classes, affinity="nearest_neighbors", random_state=0)
    labels, seconds = timed(lambda: model.fit_predict(samples.reshape(count, -1).astype(np.float32)))
    return f"{seconds:.2f} s, {scores(truth, labels)['accuracy']:.0%}"


def fit(count, width, classes=CLASSES, **settings):
    samples, truth = drawn(count, width, classes)
    model, seconds = timed(lambda: SubspaceClustering(classes, **settings).fit(samples))
    floor = product_seconds(count, samples[0].size, model.summary_["dictionary"]["atoms"])
    return seconds, floor, f"{scores(truth, model.labels_)['accuracy']:.1%}", peer(count, width, classes)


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
        return result["seconds"], floor, f"{result['scores']['accuracy']:.1%}", peer(USUAL, "wide", CLASSES)
    if verb == "predict":
        return measured("-m", "mwee_dask", verb, run, data, *job, "--out", folder / "new")[0], floor, "", ""
    reading = measured("-c", f"import mwee_dask; mwee_dask.load({str(run)!r}).coefficients")[0]
    return measured("-m", "mwee_dask", verb, run, "--out", folder / "page.html")[0], reading, "", ""


def _write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["rows"] = rows


def _table(rows):
    return pa.table({f"x{j}": column for j, column in enumerate(rows.T)})


FORMATS = {
    "npy": (np.save, np.load),
    "npz": (np.savez_compressed, lambda path: np.load(path)["arr_0"]),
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
    write(path, drawn(200_000, "narrow")[0])

    def ours():
        data = open_input(path, ReadOptions(sample_axis="0" if suffix == "mat" else None))
        (data.direct or data.copy_to(MemoryStore(), lambda rows: None)).read(0, data.n_samples).sum()

    return best_of(2, ours), best_of(2, lambda: read(path)), "", ""


def cells(folder, large):
    for width in SHAPES:
        for count in (200, USUAL, 200_000)[: 3 if large or width == "narrow" else 2]:
            yield f"fit, {count:,} {width}", partial(fit, count, width)
        yield f"fit, {width}, 70 clusters", partial(fit, USUAL, width, 70)
        for method in ("ssc", "lsr", "tsc"):
            yield f"{method}, {width}", partial(fit, USUAL, width, method=method)
        yield f"cass, 200 {width}", partial(fit, 200, width, method="cass")
        yield f"1,000 exemplars, {width}", partial(fit, USUAL, width, dictionary=1000)
    for noise in ("none", "iid", "ipid", "ipid-scaled"):
        yield f"noise {noise}, wide", partial(fit, USUAL, "wide", noise=noise)
    for verb in ("submit", "predict", "report"):
        yield f"`{verb}`, wide", partial(commands, folder, verb)
    for suffix in FORMATS:
        yield f"read .{suffix}, 200,000 narrow", partial(reader, folder, suffix)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for width in SHAPES:  # Loads the compiled code.
        SubspaceClustering(CLASSES).fit(drawn(200, width)[0])
    print("| cell | seconds | times the floor | accuracy | scikit-learn |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, cell in cells(Path(folder), arguments.large):
            if not arguments.words or any(word in name for word in arguments.words):
                seconds, floor, accuracy, theirs = cell()
                print(
                    f"| {name} | {seconds:.2f} | {seconds / floor:,.1f} | {accuracy} | {theirs} |", flush=True
                )


if __name__ == "__main__":
    main()
