"""Every accuracy figure, with default settings unless a row says otherwise.

    python -m benchmarks.accuracy [--data FOLDER] [--large] [GROUP ...]

Prints a Markdown table, and exits with status 1 if a figure misses its floor. Rows without one are for
comparison.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import roc_auc_score

from benchmarks import scale
from benchmarks.datasets import DEFAULT_FOLDER, Data, subspaces, thinned, with_spikes
from mwee_dask import SubspaceClustering
from mwee_dask.maths.scores import scores

SEEDS = range(3)
SSC_ALPHAS = (5, 20, 100, 800)


def percent(truth, labels):
    return 100 * scores(truth.astype(int), labels)["accuracy"]


def classes(truth):
    return len(set(truth.tolist()) - {-1})


def fit(samples, truth, seed=0, **settings):
    return SubspaceClustering(classes(truth), random_state=seed, **settings).fit(samples)


def accuracy(samples, truth, seed=0, **settings):
    return percent(truth, fit(samples, truth, seed, **settings).labels_)


def mean_accuracy(data, **settings):
    return np.mean([accuracy(*data, seed, **settings) for seed in SEEDS])


def table_one(data):
    for subjects, floor in ((2, 100), (4, 100), (6, 100), (8, 100), (10, 99.84), (38, 99.5)):
        faces = data.yale(subjects)
        worst = min(accuracy(*faces, seed, noise="ipid") for seed in range(5))
        yield f"Yale B, {subjects} subjects, `--noise ipid`, worst of 5 seeds", worst, floor


def faces(data):
    for size, floor in (("96x84", 99.5), ("48x42", 99.5), ("32x32", 99.5)):
        yield f"Yale B, 38 subjects, {size}", mean_accuracy(data.yale(38, size)), floor
    for block in (False, True):
        found = np.mean([accuracy(*data.masked(10, 0.3, block, seed), seed) for seed in SEEDS])
        yield f"Yale B, 10 subjects, 30% missing, {'one block' if block else 'scattered'}", found, 99.5


def occlusion(data):
    for subjects, share, draws, floor in (
        (10, 0.25, 10, 99.5),
        (4, 0.3, 10, 99.5),
        (4, 0.4, 10, 99),
        (38, 0.25, 3, 99),
    ):
        found = np.mean([accuracy(*data.occluded(subjects, share, draw), draw % 3) for draw in range(draws)])
        yield f"Yale B, {subjects} subjects, {share:.0%} occluded, {draws} draws", found, floor


def objects(data):
    yield "ORL", mean_accuracy(data.images("orl")), 88.5
    yield "COIL-20", mean_accuracy(data.images("coil20")), 99.5


def against_peers(name, samples, truth):
    flat, count = samples.reshape(len(samples), -1).astype(np.float32), classes(truth)
    makers = {
        "k-means": lambda seed: KMeans(count, n_init=3, random_state=seed),
        "nearest-neighbour `SpectralClustering`": lambda seed: SpectralClustering(
            count, affinity="nearest_neighbors", random_state=seed
        ),
    }
    rivals = {
        peer: np.mean([percent(truth, make(seed).fit_predict(flat)) for seed in SEEDS])
        for peer, make in makers.items()
    }
    # The other seeds go to the best alpha of the first: the weak penalties are slow.
    best = max(SSC_ALPHAS, key=lambda alpha: accuracy(samples, truth, method="ssc", alpha=alpha))
    rivals[f"our `ssc`, alpha {best}"] = mean_accuracy((samples, truth), method="ssc", alpha=best)
    for peer, found in rivals.items():
        yield f"{name}: {peer}", found, None


def peers(data):
    yield from against_peers("MNIST pixels, first 10,000", *data.images("mnist", 10_000))
    yield from against_peers("Salinas-A, labelled pixels", *data.salinas())


def digits(data):
    yield "MNIST pixels, first 10,000", mean_accuracy(data.images("mnist", 10_000)), 97.3
    yield "MNIST pixels, 70,000", mean_accuracy(data.images("mnist")), 97.7


def spectra(data):
    found = np.mean([accuracy(*data.salinas(), seed) for seed in range(10)])
    yield "Salinas-A, labelled pixels, 10 seeds", found, 83


def generated(_):
    for features, dimension, clusters, shared, floors in (
        (9, 3, 3, 0, (99.5, 99.4)),
        (9, 6, 5, 0, (99.4, 98.5)),
        (30, 5, 5, 0, (99.5, 99.5)),
        (30, 6, 5, 3, (99.2, 95.6)),
        (100, 10, 5, 5, (98.9, 97.7)),
        (1000, 12, 8, 0, (99.5, 99.5)),
        (1000, 12, 8, 6, (99.2, 99.3)),
    ):
        for heavy, floor in enumerate(floors):
            noise = (0.05 if features == 9 else 0.25 if features == 30 else 0.6) / (1.5 if heavy else 1)
            draws = [
                subspaces(features, dimension, clusters, 100, noise, heavy, shared, seed) for seed in SEEDS
            ]
            name = f"{clusters} subspaces of dimension {dimension} in {features}, sharing {shared}, "
            found = np.mean([accuracy(*draw, seed) for seed, draw in enumerate(draws)])
            yield name + ("heavy tails" if heavy else "Gaussian"), found, floor


def flattened(data):
    for name, (images, truth), floor in (
        ("Yale B, 38 subjects, 32x32", data.yale(38, "32x32"), 99.5),
        ("COIL-20", data.images("coil20"), 99.5),
    ):
        yield f"{name}, as flat rows", mean_accuracy((images.reshape(len(images), -1), truth)), floor


def unequal(data):
    for name, (samples, truth), sizes, floor in (
        ("Generated subspaces", subspaces(100, 5, 5, 1500, 0.2), (1500, 300, 100, 40, 20), 99.5),
        ("MNIST scattering", data.scattering(), (2000, 1000, 500, 300, 200, 100), 89.3),
        ("MNIST pixels", data.images("mnist"), (1500, 700, 300, 200, 100), 92.8),
        ("Yale B at 48x42", data.yale(38, "48x42"), (64, 64, 64, 64, 32, 32, 16, 16, 12, 12), 93),
    ):
        found = [accuracy(*thinned(samples, truth, sizes, draw)) for draw in range(500, 510)]
        yield f"{name}, classes of {sizes[0]:,} down to {sizes[-1]}; 10 draws", np.mean(found), floor


def spikes(data):
    for name, (samples, truth), share, size, floor in (
        ("Generated subspaces", subspaces(100, 5, 5, 200, 0.1), 0.2, 10, 99.5),
        ("MNIST scattering, first 5,000", data.scattering(5000), 0.05, 30, 97.6),
        ("Salinas-A", data.salinas(), 0.01, 30, 82.5),
    ):
        spoiled, name = (with_spikes(samples, share, size), truth), f"{name}, {share:.0%} spikes of {size}"
        yield name, mean_accuracy(spoiled), floor
        yield f"{name}, `--no-despike`", mean_accuracy(spoiled, despike=False), None


def counts(data):
    for subjects in (5, 10, 20, 38):
        images = data.yale(subjects)[0]
        found = [SubspaceClustering("auto", random_state=seed).fit(images).n_clusters_ for seed in SEEDS]
        right = 100 * np.mean(np.equal(found, subjects))
        yield f"`--clusters auto` on {subjects} subjects found {found}; % right", right, 100


def outliers(data):
    for subjects in (10, 38):
        clean = accuracy(*data.yale(subjects))
        for source in ("baboon", "mnist", "coil20", "orl"):
            draws = [data.with_strangers(subjects, source, seed) for seed in SEEDS]
            fits = [(fit(*draw, seed), draw[1]) for seed, draw in enumerate(draws)]
            name = f"Yale B, {subjects} subjects, 10% replaced from {source}"
            yield (
                f"{name}: AUC x 100",
                100 * np.mean([roc_auc_score(y < 0, m.outlier_score_) for m, y in fits]),
                98.2,
            )
            yield f"{name}: the others", np.mean([percent(y, m.labels_) for m, y in fits]), clean - 0.5


def cass(data):
    for subjects, floor in ((5, 94.03), (8, 91.41), (10, 81.88)):
        found = accuracy(*data.yale(subjects, "32x32"), method="cass", noise="ipid")
        yield f"CASS with `--noise ipid`, Yale B at 32x32, {subjects} subjects", found, floor


def scattering(data):
    features = data.scattering()
    yield "MNIST scattering, 70,000, worst of 3 seeds", min(accuracy(*features, seed) for seed in SEEDS), 97.8
    yield "MNIST scattering, `--dictionary full`", accuracy(*features, dictionary="full"), 98.6


def large(_):
    for recipe in (scale.images(1_000_000), scale.vectors(10_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            found = scale.run(Path(folder), recipe, *scale.SMALL_WORKERS)["scores"]["accuracy"]
        yield f"{recipe.samples:,} generated samples of {recipe.shape}", 100 * found, 99


GROUPS = (
    table_one,
    faces,
    occlusion,
    objects,
    digits,
    spectra,
    peers,
    generated,
    flattened,
    unequal,
    spikes,
    counts,
    outliers,
    cass,
    scattering,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=", ".join(group.__name__ for group in (*GROUPS, large)))
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--large", action="store_true", help="also a million images and ten million vectors")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    named = {group.__name__: group for group in (*GROUPS, large)}
    missed = False
    print("| data | % | floor |\n|---|---|---|")
    for group in [named[name] for name in arguments.groups] or [*GROUPS, *[large] * arguments.large]:
        for name, found, floor in group(Data(arguments.data)):
            short = floor is not None and round(found, 2) < round(floor, 2)
            missed |= short
            print(
                f"| {name} | {found:.2f}{' (missed)' * int(short)} | {f'{floor:.2f}' if floor else ''} |",
                flush=True,
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
