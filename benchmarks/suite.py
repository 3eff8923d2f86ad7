"""The broad benchmark: 28 sets of eight kinds, with and without K and thinned, beside four peers.

    python -m benchmarks.suite [--data FOLDER] [--seeds 3] [--tasks k thinned auto] [--peers] [PATTERN ...]

Prints accuracy, NMI and time by set and by kind. Patterns pick sets or kinds. With --check it exits with
status 1 if a mean is below its floor.
"""

import argparse
import pickle
import sys
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.calibration import Fit, trust_table
from benchmarks.datasets import DEFAULT_FOLDER
from mwee_dask import SubspaceClustering
from mwee_dask.maths.scores import scores

FLOORS = {"k": 74, "thinned": 67, "auto": 64}


def sets(folder=DEFAULT_FOLDER, patterns=()):
    """Each set's kind, name, samples and labels."""
    for path in sorted(Path(folder, "suite").glob("*/*.npz")):
        if not patterns or any(pattern in f"{path.parent.name}/{path.stem}" for pattern in patterns):
            stored = np.load(path)
            if "X" in stored:
                samples = stored["X"]
            else:
                parts = stored["data"], stored["indices"], stored["indptr"]
                samples = sp.csr_array(parts, shape=tuple(stored["shape"]))
            yield path.parent.name, path.stem, samples, np.unique(stored["labels"], return_inverse=True)[1]


def thin(samples, labels, seed):
    """Shares that fall geometrically from 1 to 0.15 are dealt to the classes. Each keeps at least 4."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    shares = rng.permutation(np.geomspace(1, 0.15, len(members)))
    kept = [
        rng.permutation(rows)[: max(4, round(share * len(rows)))]
        for rows, share in zip(members, shares, strict=True)
    ]
    kept = np.sort(np.concatenate(kept))
    return samples[kept], labels[kept]


def ours(samples, clusters, seed):
    return SubspaceClustering(clusters or "auto", random_state=seed).fit(samples)


def flat(samples):
    return (samples.toarray() if sp.issparse(samples) else samples.reshape(len(samples), -1)).astype(
        np.float32
    )


def k_means(samples, clusters, seed):
    from sklearn.cluster import KMeans

    return clusters and KMeans(clusters, n_init=3, random_state=seed).fit_predict(flat(samples))


def spectral(samples, clusters, seed):
    from sklearn.cluster import SpectralClustering

    model = SpectralClustering(clusters, affinity="nearest_neighbors", random_state=seed, n_jobs=-1)
    return clusters and model.fit_predict(flat(samples))


def umap_k_means(samples, clusters, seed):
    from umap import UMAP

    return clusters and k_means(
        UMAP(n_components=10, min_dist=0).fit_transform(flat(samples)), clusters, seed
    )


def leiden(samples, clusters, seed):
    """On the 15 nearest neighbours. Given K, the resolution is bisected to give it."""
    import igraph
    from sklearn.neighbors import kneighbors_graph

    links = kneighbors_graph(flat(samples), 15).tocoo()
    graph = igraph.Graph(links.shape[0], np.column_stack(links.nonzero()).tolist()).simplify()
    low, high = -7.0, 7.0
    for _ in range(12):
        middle = (low + high) / 2
        labels = np.array(graph.community_leiden("modularity", resolution=np.exp(middle)).membership)
        if not clusters or labels.max() + 1 == clusters:
            break
        low, high = (middle, high) if labels.max() + 1 < clusters else (low, middle)
    return labels


PEERS = {"k-means": k_means, "spectral": spectral, "UMAP, k-means": umap_k_means, "Leiden": leiden}


def measure(method, task, samples, truth, seed, fits):
    """Accuracy and NMI in percent, and seconds; NaN for a method that needs K and has none.

    Our own fits are added to ``fits``.
    """
    if task == "thinned":
        samples, truth = thin(samples, truth, seed)
    started = time.perf_counter()
    labels = method(samples, None if task == "auto" else int(truth.max()) + 1, seed)
    if labels is None:
        return np.full(3, np.nan)
    seconds = time.perf_counter() - started
    if method is ours:
        fits.append(Fit.of(labels, truth))
        labels = labels.labels_
    found = scores(truth, labels)
    return np.array([100 * found["accuracy"], 100 * found["nmi"], seconds])


def row(name, cells, *more):
    texts = ("" if np.isnan(cell[0]) else "{:.1f}, {:.1f}, {:.2f} s".format(*cell) for cell in cells)
    print("|", " | ".join([name, *texts, *more]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=FLOORS, default=list(FLOORS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="all four, or those that are named")
    parser.add_argument("--keep", help="a prefix for files of our fits, for benchmarks.calibration")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    peers = () if arguments.peers is None else arguments.peers or PEERS
    methods, missed = {"mwee-dask": ours} | {name: PEERS[name] for name in peers}, False
    for method in methods.values():  # Compile first.
        method(np.random.default_rng(0).normal(size=(700, 30)), 3, 0)
    for task in arguments.tasks:
        print(f"\n| {task}: accuracy, NMI, time | {' | '.join(methods)} | our spread |")
        print("|---" * (len(methods) + 2) + "|")
        kinds, fits, spreads = defaultdict(list), defaultdict(list), []
        for kind, name, samples, truth in sets(arguments.data, arguments.patterns):
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
            found = np.array(
                [
                    [measure(one, task, samples, truth, seed, fits[kind, name]) for seed in seeds]
                    for one in methods.values()
                ]
            )
            kinds[kind].append(found.mean(axis=1))
            spreads.append(np.ptp(found[0, :, 0]))
            row(name, kinds[kind][-1], f"{spreads[-1]:.1f}")
        for kind, results in kinds.items():
            row(f"**{kind}**", np.mean(results, axis=0), "")
        everything = np.concatenate(list(kinds.values()))
        summary = np.column_stack([everything[..., :2].mean(axis=0), everything[..., 2].sum(axis=0)])
        row("**all**, with the total time", summary, f"median {np.median(spreads):.1f}")
        if task != "auto":
            print(trust_table(fits))
        if arguments.keep:
            Path(f"{arguments.keep}.{task}").write_bytes(pickle.dumps(dict(fits)))
        missed |= summary[0, 0] < FLOORS[task]
    sys.exit(int(missed and arguments.check))


if __name__ == "__main__":
    main()
