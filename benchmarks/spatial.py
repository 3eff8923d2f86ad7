"""``--spatial auto`` against ``none``: accuracy on four public scenes, or time on a large generated one.

    python -m benchmarks.spatial [--seeds 3]
    python -m benchmarks.spatial --side 2000 --folder FOLDER

The whole cube gets as many clusters as it has labelled classes, and is scored on the labelled pixels.
The generated scene is a GeoTIFF of 200 bands, clustered on 2 workers of 1.5 GB; its map is read back.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import describe, measured, submit
from mwee_dask.maths.scores import scores

DATA = Path(__file__).parents[2] / "shared" / "data"
SCENES = ("salinas_a", "scenes/indian_pines", "scenes/jasper_ridge", "scenes/houston2018_crop")
#: Accuracy in percent: the mean, Indian Pines, and the most that any scene may lose to ``none``.
MEAN, INDIAN_PINES, LOSS = 77, 65, 2
SLOWDOWN, LARGE_ACCURACY, CLASSES = 2, 0.97, 6


def fields(lines, width, bands=200, classes=CLASSES, field=37, noise=0.45, seed=0):
    """These lines of a scene of square fields, each a noisy spectrum of its class, and their classes."""
    spectra = 1 + np.random.default_rng(0).standard_normal((classes, bands), np.float32) / bands**0.5
    labels = np.add.outer(2 * (np.array(lines) // field), np.arange(width) // field) % classes
    rng = np.random.default_rng([seed, lines[0]])
    return spectra[labels] + noise * rng.standard_normal((*labels.shape, bands), np.float32), labels


def public_scenes(folder, seeds):
    found = {}
    for name in SCENES:
        with np.load(DATA / f"{name}.npz") as stored:
            truth = "gt" if "gt" in stored else "truth"
            clusters = np.count_nonzero(np.unique(stored[truth]))
        words = [
            DATA / f"{name}.npz",
            "--array",
            "cube",
            "--truth",
            truth,
            "--truth-ignore",
            0,
            "--clusters",
            clusters,
        ]
        runs = [
            [
                submit(*words, "--seed", seed, "--spatial", spatial, "--out", folder / f"{name}-{seed}")
                for spatial in ("none", "auto")
            ]
            for seed in range(seeds)
        ]
        found[name] = np.array([[100 * run["scores"]["accuracy"] for run in pair] for pair in runs])
        none, auto = found[name].T
        print(f"{name:<26}none {none.mean():.1f}, auto {auto.mean():.1f} {auto.round(1)}", flush=True)
    none, auto = np.mean(list(found.values()), axis=1).T
    print(f"{'mean':<26}none {none.mean():.1f}, auto {auto.mean():.1f}")
    return {
        f"the mean is at least {MEAN}": auto.mean() >= MEAN,
        f"Indian Pines has at least {INDIAN_PINES}": auto[1] >= INDIAN_PINES,
        f"no scene loses more than {LOSS}": (none - auto).max() <= LOSS,
    }


def large_scene(folder, side):
    import rasterio

    place = {
        "crs": rasterio.CRS.from_epsg(32610),
        "transform": rasterio.Affine(20, 0, 567000, 0, -20, 4140000),
    }
    classes = np.empty((side, side), np.int8)
    with rasterio.open(folder / "scene.tif", "w", "GTiff", side, side, 200, dtype="int16", **place) as file:
        for start in range(0, side, 64):
            lines = range(start, min(start + 64, side))
            pixels, classes[start : lines.stop] = fields(lines, side, noise=0.3)
            file.write(
                (1000 * pixels).astype(np.int16).transpose(2, 0, 1), window=((start, lines.stop), (0, side))
            )
    words, runs = [folder / "scene.tif", "--clusters", CLASSES, "--workers", 2, "--memory-limit", "1.5GB"], {}
    for spatial in ("none", "auto"):
        runs[spatial] = submit(*words, "--spatial", spatial, "--out", folder / spatial)
        measured("-m", "mwee_dask", "export", folder / spatial, "--out", folder / f"{spatial}.tif")
        with rasterio.open(folder / f"{spatial}.tif") as file:
            in_place = {"crs": file.crs, "transform": file.transform} == place
            accuracy = scores(classes.ravel(), file.read(1).ravel().astype(int))["accuracy"]
        print(f"{spatial}: {accuracy:.2%}, {describe(runs[spatial])}", flush=True)
    return {
        "the grid was used": runs["auto"]["cut"]["spatial"]["used"],
        f"auto takes at most {SLOWDOWN} times as long": runs["auto"]["seconds"]
        <= SLOWDOWN * runs["none"]["seconds"],
        f"auto is at least {LARGE_ACCURACY:.0%} right": accuracy >= LARGE_ACCURACY,
        "the map has the scene's transform and projection": in_place,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--side", type=int)
    parser.add_argument("--folder", help="for temporary files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        floors = (
            large_scene(Path(folder), arguments.side)
            if arguments.side
            else public_scenes(Path(folder), arguments.seeds)
        )
    sys.exit("\n".join(f"missed: {floor}" for floor, is_met in floors.items() if not is_met) or 0)


if __name__ == "__main__":
    main()
