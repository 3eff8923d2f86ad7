"""Many classes and large embeddings with the defaults, beside EVoC in the same run.

    python -m benchmarks.indexed FOLDER [PART ...] [--share 0.25] [--no-peer]

The parts are 200k, million, growth, texts, scattering, pixels, small_classes, rare and library; by default
all run. The ten million vectors are a part of benchmarks.scale. --share scales the generated sizes, and then
speed is not judged. Both sides are timed in this process, on all cores, after a small run that warms them up,
but million and growth are whole commands on two workers. The status is 1 if a floor is missed.
"""

import argparse
import shutil
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import cost
from benchmarks.datasets import DEFAULT_FOLDER, Data
from benchmarks.many_classes import drawn, many_classes
from benchmarks.timing import describe, submit
from mwee_dask import SubspaceClustering
from mwee_dask.maths.index import cells
from mwee_dask.maths.scores import scores
from mwee_dask.maths.sketches import unit_rows


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def ours(samples, clusters):
    return SubspaceClustering(clusters).fit(samples)


def evoc(samples):
    """Its noise points keep the label -1."""
    from evoc import EVoC

    return EVoC().fit_predict(unit_rows(samples.reshape(len(samples), -1).astype(np.float32)))


@cache
def warm_up(peer):
    samples = many_classes(21_000, 500, 32)[0]
    ours(samples, 500), ours(samples[:3000], 10)
    if peer:
        evoc(samples)


class Bench:
    def __init__(self, arguments):
        self.folder, self.data, self.share = arguments.folder, arguments.data, arguments.share
        self.peer, self.missed = arguments.peer, []

    def floor(self, name, value, least):
        print(f"  {name}: {value:.4g}, floor {least:.4g}{'' if value >= least else '  MISSED'}", flush=True)
        if value < least:
            self.missed.append(name)

    def cluster(self, name, samples, truth, least, given=True):
        warm_up(self.peer)
        model, seconds = timed(ours, samples, len(np.unique(truth)) if given else "auto")
        summary = model.summary_
        stages = ", ".join(f"{stage} {took:.1f}" for stage, took in summary["timings"].items())
        kind = summary["settings"]["dictionary"]
        print(f"{name}: {summary['n_clusters']:,} clusters, dictionary {kind}, {seconds:.1f} s ({stages})")
        self.floor(f"accuracy on {name}", scores(truth, model.labels_)["accuracy"], least)
        return model.labels_, seconds

    def race(self, name, samples, truth, least, times, without_count=None):
        seconds = self.cluster(name, samples, truth, least)[1]
        if without_count:
            self.cluster(f"{name} without K", samples, truth, without_count, given=False)
        if self.peer:
            labels, theirs = timed(evoc, samples)
            print(f"  EVoC: {scores(truth, labels)['accuracy']:.2%} with its noise as wrong, {theirs:.1f} s")
            self.floor(f"times as fast as EVoC on {name}", theirs / seconds, times * (self.share == 1))

    def generated(self, samples):
        return many_classes(int(samples * self.share), int(samples * self.share) // 100)

    def command(self, count, features, classes):
        samples, truth = many_classes(int(count * self.share), int(classes * self.share), features)
        data, labels, out = (self.folder / name for name in ("many.npy", "many-labels.npy", "many-run"))
        np.save(data, samples), np.save(labels, truth), shutil.rmtree(out, ignore_errors=True)
        job = ("--truth", labels, "--clusters", truth.max() + 1, "--workers", 2, "--memory-limit", "1.5GB")
        result = submit(data, *job, "--out", out)
        result["shares"] = cost.shares(result, features, 2)
        shares = {name: f"{share:.0%}" for name, share in result["shares"].items()}
        print(f"{len(truth):,} x {features}: {describe(result)}; of the cost model: {shares}")
        return result


def two_hundred_thousand(bench):
    bench.race("200,000 x 128", *bench.generated(200_000), 0.98, 3, without_count=0.95)


def growth(bench):
    """The cost model at ten times the samples, the features and the clusters."""
    for size in ((30_000, 128, 400), (300_000, 128, 400), (30_000, 1280, 400), (30_000, 128, 4000)):
        result = bench.command(*size)
        bench.floor("the cost model over the largest cost", 1 / max(result["shares"].values()), 1)


def million(bench):
    small, large = bench.command(200_000, 128, 2000), bench.command(1_000_000, 128, 10_000)
    bench.floor("accuracy on the million", large["scores"]["accuracy"], 0.97)
    bench.floor("a fifth's share of its time", small["seconds"] / large["seconds"], 0.1 * (bench.share == 1))


def texts(bench):
    stored = np.load(Path(bench.data, "short_texts.npz"))
    bench.race("short texts", stored["X"], stored["labels"].astype(int), 0.65, 0.5, without_count=0.65)


def scattering(bench):
    bench.race("MNIST scattering", *Data(bench.data).scattering(), 0.983, 2)


def pixels(bench):
    bench.race("MNIST pixels", *Data(bench.data).images("mnist"), 0.981, 2)


def small_classes(bench):
    for classes, each in ((500, 40), (2000, 30)):
        bench.cluster(
            f"{classes:,} classes of {each}", *many_classes(classes * each, classes, smallest=1), 0.98
        )


def rare(bench):
    rng = np.random.default_rng(0)
    truth = rng.integers(20, size=int(300_000 * bench.share))
    truth[rng.choice(len(truth), 60, replace=False)] = 20
    labels = bench.cluster("a class of 60", drawn(truth, 128, rng), truth, 0.99)[0]
    found = labels == np.bincount(labels[truth == 20]).argmax()
    bench.floor(
        "its overlap with its cluster", np.sum(found & (truth == 20)) / np.sum(found | (truth == 20)), 0.9
    )


def library(bench):
    """CPU time to find each sample's 25 nearest, by our cells and by faiss, which needs a search per sign."""
    import faiss

    samples, truth = bench.generated(200_000)
    count, (size, features), rng = cells.cell_count(len(samples)), samples.shape, np.random.default_rng(0)

    def by_cells():
        centres = rng.choice(samples, count, replace=False)
        for each in cells.DRAWN:
            centres = unit_rows(cells.cell_sums(rng.choice(samples, each * count), centres) + centres / 100)
        homes = cells.closest_cells(samples, centres, 1)[:, 0]
        order, ends = np.argsort(homes), np.cumsum(np.bincount(homes))[:-1]
        parts = [(cell, keys) for cell, keys in enumerate(np.split(samples[order], ends)) if len(keys)]
        return order[np.vstack([cells.search(b, centres, parts, 25) for b in np.array_split(samples, 8)])]

    def by_faiss(kind):
        index = faiss.index_factory(features, kind, faiss.METRIC_INNER_PRODUCT)
        faiss.ParameterSpace().set_index_parameters(index, "nprobe=8" if "IVF" in kind else "efSearch=32")
        index.train(samples), index.add(samples)
        return index.search(samples, 25)[1]

    by_cells()
    ways = {"cells": by_cells} | {kind: lambda k=kind: by_faiss(k) for kind in (f"IVF{count},Flat", "HNSW16")}
    for name, way in ways.items():
        start, found = time.process_time(), way()
        seconds, same = time.process_time() - start, np.mean(truth[found] == truth[:, None])
        print(
            f"{name}: {seconds:.1f} s of CPU for {size:,} samples; {same:.1%} of those found are of the class"
        )


PARTS = {"200k": two_hundred_thousand} | {
    part.__name__: part for part in (million, growth, texts, scattering, pixels, small_classes, rare, library)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    bench = Bench(arguments)
    for part in [PARTS[name] for name in arguments.parts or PARTS]:
        part(bench)
    sys.exit(f"missed: {'; '.join(bench.missed)}" if bench.missed else 0)


if __name__ == "__main__":
    main()
