"""Time and memory of loading big inputs, beside their own library plus plain zarr.

    python benchmarks/readers.py make csv FOLDER [--scale 0.1]
    python benchmarks/readers.py time csv FOLDER

The formats are csv (2 GB), npy (4 GB), images (100,000 PNG files of 96x84), zarr (2 GB with one
chunk for each column), and parquet, hdf5 and netcdf (2 GB each). Each side runs in a process of its
own. The baseline holds the whole array in memory; the peak is our side's resident memory. The step
"ours" runs only our side, which compares two versions of mwee-dask on the same files.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import zarr
from PIL import Image

from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.stores import open_store

NAMES = {"csv": "table.csv", "npy": "array.npy", "images": "images", "zarr": "columns.zarr"}
NAMES |= {"parquet": "vectors.parquet", "hdf5": "array.h5", "netcdf": "array.nc"}
FEATURES = 64


def make(kind: str, path: Path, scale: float) -> None:
    rng = np.random.default_rng(0)
    block = rng.standard_normal((50_000, FEATURES), np.float32)
    starts = range(0, int(2e9 * scale / block[0].nbytes), len(block))
    shape, chunks = (len(starts) * len(block), FEATURES), (10_000, FEATURES)
    if kind == "parquet":
        table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(block.ravel(), FEATURES)})
        with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
            for _ in starts:
                writer.write_table(table)
    elif kind in ("hdf5", "netcdf"):
        with (h5py.File if kind == "hdf5" else netCDF4.Dataset)(path, "w") as file:
            if kind == "hdf5":
                array = file.create_dataset("x", shape, "f4", chunks=chunks)
            else:
                dims = list(map(file.createDimension, ("sample", "feature"), shape))
                array = file.createVariable("x", "f4", dims, chunksizes=chunks)
            for start in starts:
                array[start : start + len(block)] = block
    elif kind == "csv":
        text = pa.BufferOutputStream()
        table = pa.table({f"f{column}": values for column, values in enumerate(block.T)})
        pyarrow.csv.write_csv(table, text)
        header, _, body = text.getvalue().to_pybytes().partition(b"\n")
        with path.open("wb") as file:
            file.writelines([header + b"\n", *[body] * int(np.ceil(2e9 * scale / len(body)))])
    elif kind == "npy":
        repeats = int(np.ceil(4e9 * scale / block.nbytes))
        array = np.lib.format.open_memmap(path, "w+", block.dtype, (repeats * len(block), FEATURES))
        array.reshape(repeats, *block.shape)[:] = block
        array.flush()
    elif kind == "zarr":
        rows = int(2e9 * scale / block[0].nbytes)
        columns = zarr.create_array(path, shape=(rows, FEATURES), dtype="f4", chunks=(rows, 1))
        for column in range(FEATURES):
            columns[:, column] = rng.standard_normal(rows, np.float32)
    else:
        for number in range(int(100_000 * scale)):
            file = path / f"{number % 100:02}" / f"{number:06}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            if number < 1000:
                Image.fromarray(rng.integers(0, 6, (96, 84), np.uint8).cumsum(1, np.uint8)).save(file)
            else:
                shutil.copyfile(file.with_name(f"{number % 1000:06}.png"), file)


def baseline(kind: str, path: Path, out: Path) -> dict[str, float]:
    start = time.perf_counter()
    if kind == "csv":
        table = pyarrow.csv.read_csv(path)
        read = time.perf_counter() - start
        array = np.concatenate([np.asarray(batch.to_tensor()) for batch in table.to_batches()])
    else:
        if kind == "images":
            array = np.stack([np.asarray(Image.open(file)) for file in sorted(path.rglob("*.png"))])
        elif kind == "parquet":
            array = pyarrow.parquet.read_table(path)[0].combine_chunks().values.to_numpy()
        elif kind in ("hdf5", "netcdf"):
            array = np.asarray((h5py.File if kind == "hdf5" else netCDF4.Dataset)(path)["x"][:])
        else:
            array = np.load(path) if kind == "npy" else np.asarray(zarr.open_array(path, mode="r")[:])
        read = time.perf_counter() - start
    start = time.perf_counter()
    zarr.create_array(out, shape=array.shape, dtype=array.dtype)[:] = array
    return {"read": read, "write": time.perf_counter() - start}


def ours(kind: str, path: Path, out: Path) -> dict[str, float]:
    """Open and copy. An input that needs no copy is read once from end to end instead."""
    start, cpu = time.perf_counter(), time.process_time()
    source = open_input(str(path), ReadOptions())
    source.stamp()
    if source.direct is None:
        source.copy_to(open_store(str(out), read_only=False), lambda rows: None)
    else:
        for row in range(0, source.n_samples, 16_384):
            source.direct.read(row, row + 16_384)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": seconds, "cpu": time.process_time() - cpu, "peak": peak, "samples": source.n_samples}


def in_own_process(side: str, kind: str, folder: Path) -> dict[str, float]:
    return json.loads(subprocess.check_output([sys.executable, __file__, side, kind, str(folder)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["make", "time", "ours", "baseline"])
    parser.add_argument("kind", choices=NAMES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    kind, folder = arguments.kind, arguments.folder
    path, out = folder / NAMES[kind], folder / "copy.zarr"
    if arguments.step == "make":
        folder.mkdir(parents=True, exist_ok=True)
        make(kind, path, arguments.scale)
    elif arguments.step == "time":
        plain, mine = (in_own_process(side, kind, folder) for side in ("baseline", "ours"))
        print(
            f"{kind}: {mine['samples']:,} samples in {mine['seconds']:.1f} s, peak {mine['peak']:.0f} MiB; "
            f"library read {plain['read']:.1f} s, plain zarr write {plain['write']:.1f} s; "
            f"{mine['seconds'] / (plain['read'] + plain['write']):.2f} times their sum"
        )
    else:
        print(json.dumps({"ours": ours, "baseline": baseline}[arguments.step](kind, path, out)))
        shutil.rmtree(out, ignore_errors=True)


if __name__ == "__main__":
    main()
