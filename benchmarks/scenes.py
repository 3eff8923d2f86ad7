"""One hyperspectral cube as zarr, GeoTIFF and netCDF, each clustered under a memory limit.

    python benchmarks/scenes.py FOLDER [--gigabytes 4] [--formats tif nc] [-- options of submit]

The cube has 200 bands of float32, and its pixels lie near 6 subspaces. Each file is written, clustered
by the whole command with ``--memory-limit 1GB``, and removed again. "tiled" is a GeoTIFF of 256 x 256
tiles and "planar" a netCDF cube of one band after another; the others are stored pixel by pixel.
"""

import argparse
import math
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
import rasterio
import zarr

import mwee_dask
from mwee_dask.maths.scores import scores

NAMES = {"zarr": "a.zarr", "tif": "a.tif", "nc": "a.nc", "tiled": "tiled.tif", "planar": "planar.nc"}
BANDS, CLASSES, ROWS = 200, 6, 64


def classes(side: int) -> np.ndarray:
    return np.add.outer(np.arange(side) // 37, np.arange(side) // 53) % CLASSES


def strips(side: int) -> Iterator[tuple[slice, np.ndarray]]:
    rng, labels = np.random.default_rng(0), classes(side)
    bases = np.abs(rng.standard_normal((CLASSES, 4, BANDS), np.float32).cumsum(axis=2))
    for start in range(0, side, ROWS):
        part = labels[start : start + ROWS]
        pixels = 0.05 * rng.standard_normal((*part.shape, BANDS), np.float32)
        for label, basis in enumerate(bases):
            pixels[part == label] += rng.random((np.count_nonzero(part == label), 4), np.float32) @ basis
        yield slice(start, start + len(part)), pixels


def write(kind: str, path: Path, side: int) -> None:
    sizes = {"y": side, "x": side, "band": BANDS}
    if kind == "zarr":
        chunks = (4, side, BANDS)
        array = zarr.create_array(
            path, shape=(side, side, BANDS), dtype="f4", chunks=chunks, dimension_names=list(sizes)
        )
        for rows, pixels in strips(side):
            array[rows] = pixels
    elif path.suffix == ".tif":
        place = {"crs": "EPSG:32610", "transform": rasterio.Affine(20, 0, 567000, 0, -20, 4140000)}
        profile = {"dtype": "float32", "bigtiff": "yes", "tiled": kind == "tiled", **place}
        with rasterio.open(path, "w", "GTiff", side, side, BANDS, **profile) as file:
            for rows, pixels in strips(side):
                file.write(pixels.transpose(2, 0, 1), window=((rows.start, rows.stop), (0, side)))
    else:
        with netCDF4.Dataset(path, "w") as file:
            for name, length in sizes.items():
                file.createDimension(name, length)
            variable = file.createVariable(
                "radiance", "f4", ("band", "y", "x") if kind == "planar" else list(sizes)
            )
            for rows, pixels in strips(side):
                if kind == "planar":
                    variable[:, rows] = pixels.transpose(2, 0, 1)
                else:
                    variable[rows] = pixels


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=4.0)
    parser.add_argument("--formats", nargs="+", choices=list(NAMES)[1:], default=["tif", "nc"])
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, more = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    side, reference = math.ceil(math.sqrt(arguments.gigabytes * 1e9 / (4 * BANDS))), None
    arguments.folder.mkdir(parents=True)
    for kind in ("zarr", *arguments.formats):
        path, out = arguments.folder / NAMES[kind], arguments.folder / "run.zarr"
        write(kind, path, side)
        command = [
            sys.executable,
            "-c",
            "from mwee_dask.frontends.cli import main; main()",
            "submit",
            str(path),
        ]
        command += ["--clusters", str(CLASSES), "--out", str(out), "--memory-limit", "1GB", "--no-progress"]
        start = time.perf_counter()
        subprocess.run([*command, *more], check=True, stdout=subprocess.DEVNULL)
        seconds, run = time.perf_counter() - start, mwee_dask.load(out)
        reference, peaks = reference or seconds, run.attrs["peak_memory"]
        print(
            f"{kind}: {side * side:,} pixels in {seconds:.1f} s, {seconds / reference:.2f} times zarr's; "
            f"worker {peaks['worker'] / 1e6:.0f} MB, "
            f"driver {peaks['driver'] / 1e6:.0f} MB; "
            f"accuracy {scores(classes(side).ravel(), run.labels)['accuracy']:.2%}",
            flush=True,
        )
        remove(path)
        remove(out)
    arguments.folder.rmdir()


if __name__ == "__main__":
    main()
