"""Jobs larger than memory, on generated data. Each part takes minutes, and ``million`` 9 GB of disk.

    python -m benchmarks.scale FOLDER PART ...

The parts are hardness, workers, growth, products, million, ten_million and streamed.
Data stays in FOLDER for later calls.
"""

import argparse
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import zarr

import mwee_dask
from benchmarks import cost
from benchmarks.timing import describe, product_seconds, submit
from mwee_dask.job.progress import Progress
from mwee_dask.job.synthetic import Recipe, generate
from mwee_dask.maths.scores import scores

SMALL_WORKERS = ("--workers", 2, "--memory-limit", "1.5GB")


def images(count):
    return Recipe(count, "96x84", 20, 9)


def vectors(count):
    return Recipe(count, "64", 20, 6)


def run(folder, recipe, *options, data=None, keep="run"):
    if data is None:
        data = folder / f"{recipe.samples}-of-{recipe.shape}-in-{recipe.subspaces}.zarr"
        generate(str(data), recipe, Progress())
    shutil.rmtree(folder / keep, ignore_errors=True)
    job = ("--array", "samples", "--truth", "labels", "--clusters", recipe.subspaces, "--out", folder / keep)
    result = submit(data, *job, *options)
    chosen = [result["settings"][key] for key in ("noise", "loss", "alpha", "dictionary")]
    print(
        f"{recipe.samples:,} of {recipe.shape} {' '.join(map(str, options))} {chosen}: {describe(result)}",
        flush=True,
    )
    return result


def hardness(_):
    """What ordinary clustering scores on 5,000 samples."""
    from sklearn.cluster import KMeans, SpectralClustering

    warnings.simplefilter("ignore")
    for recipe in (images(5000), vectors(5000)):
        samples, truth = recipe.draw(5000)
        for model in (
            KMeans(20, random_state=0),
            SpectralClustering(20, affinity="nearest_neighbors", random_state=0),
        ):
            labels = model.fit_predict(samples.reshape(5000, -1).astype(np.float32))
            print(
                f"{recipe.shape}, {type(model).__name__}: {scores(truth, labels)['accuracy']:.1%}", flush=True
            )


def workers(folder, pairs=5):
    """One worker and two in turn, since the machine's speed drifts. Exits with status 1 below 1.7."""
    job, ratios = (folder, images(100_000), "--memory-limit", "1.5GB", "--workers"), []
    for _ in range(pairs):
        ratios.append(run(*job, 1)["seconds"] / run(*job, 2)["seconds"])
    print(f"two workers are {np.median(ratios):.2f} times as fast as one; each pair: {np.round(ratios, 2)}")
    if np.median(ratios) < 1.7:
        sys.exit("that is less than 1.7")


def modelled(folder, recipe):
    """A default job on two small workers, beside the cost model."""
    result = run(folder, recipe, *SMALL_WORKERS)
    shares = cost.shares(result, int(np.prod(recipe.sides)), cores=2)
    print("of the cost model's:", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))
    return max(shares.values()) <= 1


def growth(folder):
    """Ten times the samples, the features and the clusters. Exits with status 1 if one exceeds the model."""
    sizes = (40_000, "300", 12), (400_000, "300", 12), (40_000, "3000", 12), (40_000, "300", 120)
    within = [modelled(folder, Recipe(*size, dimension=5, seed=7)) for size in sizes]
    if not all(within):
        sys.exit("a run cost more than the model allows")


def products(folder):
    """The solve against one n x N x m product, and the driver's serial stages against the whole."""
    for recipe in (images(200_000), vectors(200_000)):
        result = run(folder, recipe)
        timings = result["timings"]
        product = product_seconds(recipe.samples, int(np.prod(recipe.sides)), result["dictionary"]["atoms"])
        serial = result["seconds"] - sum(timings[stage] for stage in ("survey", "solve", "assign"))
        print(
            f"solve: {timings['solve'] / product:.1f} products; "
            f"all but survey, solve and assign: {serial / result['seconds']:.1%}"
        )


def million(folder):
    modelled(folder, images(1_000_000))


def ten_million(folder):
    modelled(folder, vectors(10_000_000))


def streamed(folder, count=24_000):
    """The full dictionary in a worker a third of its size, against the same job held in memory."""
    recipe, data = Recipe(count, "128x128", 20, 9), folder / f"{count}-float32.zarr"
    if not (data / "labels").exists():
        parts = [recipe.draw(100, stream) for stream in range(count // 100)]
        group = zarr.create_group(data, overwrite=True)
        samples = group.create_array(
            "samples", shape=(count, 128, 128), chunks=(50, 128, 128), dtype="float32"
        )
        for stream, (part, _) in enumerate(parts):
            samples[100 * stream : 100 * (stream + 1)] = part
        group["labels"] = np.concatenate([labels for _, labels in parts])
    run(folder, recipe, "--dictionary", "full", data=data, keep="held")
    run(folder, recipe, "--dictionary", "full", "--workers", 1, "--memory-limit", "500MB", data=data)
    same = mwee_dask.load(folder / "held").labels == mwee_dask.load(folder / "run").labels
    print(f"{same.mean():.3%} of the labels agree")


def main():
    functions = hardness, workers, growth, products, million, ten_million, streamed
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.folder.absolute())


if __name__ == "__main__":
    main()
