"""How well numbers carry over under --match, and how well samples of unseen classes are found.

    python -m benchmarks.next_steps [--data FOLDER] [--tasks match unseen] [--seed 0] [PATTERN ...]

Patterns pick sets or kinds. With --check it exits with status 1 if a figure misses its floor.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score

import mwee_dask
from benchmarks.datasets import DEFAULT_FOLDER
from benchmarks.suite import flat, sets
from mwee_dask.maths.scores import scores

#: In percent: the least share of old samples that keep their number, and the most that are wrongly rejected.
KEPT, REJECTED = 95, 5


def submit(folder, name, samples, classes, *options):
    np.save(folder / f"{name}.npy", samples)
    words = ["submit", folder / f"{name}.npy", "--clusters", len(set(classes)), "--out", folder / name]
    command = [sys.executable, "-m", "mwee_dask", *map(str, [*words, *options])]
    subprocess.run(command, check=True, capture_output=True)
    return mwee_dask.load(folder / name).labels


def kept_numbers(samples, classes, rng):
    """The first run lacks one class, and enough other samples for the second to have 25% more."""
    order = rng.permutation(len(classes))
    samples, classes = samples[order], classes[order]
    old = rng.permutation(np.flatnonzero(classes != rng.choice(np.unique(classes))))[: len(classes) * 4 // 5]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first = submit(folder, "first", samples[old], classes[old])
        second = submit(folder, "second", samples, classes, "--match", folder / "first")
    return 100 * np.array([np.mean(second[old] == first), scores(first, second[old])["accuracy"]])


def match(arguments):
    found = {name: (X, y) for _, name, X, y in sets(arguments.data, ["imagenette_dinov2s"])}
    faces = np.load(Path(arguments.data, "yaleb_96x84.npz"))
    found["yaleb_48x42"] = faces["images"].reshape(-1, 48, 2, 42, 2).mean((2, 4), np.float32), faces["labels"]
    print("\n| set | old samples that keep their number, % | with the best numbering |\n|---|---|---|")
    shares = []
    for name, (samples, classes) in found.items():
        if not arguments.patterns or any(pattern in name for pattern in arguments.patterns):
            shares.append(kept_numbers(samples, classes, np.random.default_rng(arguments.seed)))
            show(name, shares[-1])
    return all(kept >= KEPT for kept, _ in shares)


def unseen_classes(samples, classes, rng):
    """A fifth of the classes, and 30% of the others' samples, are withheld from the fit."""
    count = classes.max() + 1
    unseen = np.isin(classes, rng.permutation(count)[: max(1, round(count / 5))])
    fitted = ~unseen & (rng.random(len(classes)) < 0.7)
    old, new, unseen = samples[fitted], samples[~fitted], unseen[~fitted]
    model = mwee_dask.SubspaceClustering(len(set(classes[fitted]))).fit(old)
    distances = [
        pairwise_distances_argmin_min(flat(new), flat(old), metric=metric)[1]
        for metric in ("euclidean", "cosine")
    ]
    areas = [roc_auc_score(unseen, score) for score in (-model.score_samples(new), *distances)]
    rejected = model.predict(new, reject=True) < 0
    return 100 * np.array([*areas, rejected[~unseen].mean(), rejected[unseen].mean()])


def unseen(arguments):
    print(
        "\n| set | AUC | nearest, Euclidean | nearest, cosine | fitted classes rejected | unseen rejected |"
    )
    print("|---" * 6 + "|")
    results = []
    for _, name, samples, classes in sets(arguments.data, arguments.patterns):
        if classes.max() >= 2:
            results.append(unseen_classes(samples, classes, np.random.default_rng(arguments.seed)))
            show(name, results[-1])
    ours, euclidean, cosine, rejected, _ = means = np.mean(results, axis=0)
    show("**mean**", means)
    return ours >= max(euclidean, cosine) and rejected <= REJECTED


def show(name, figures):
    print("|", " | ".join([name, *(f"{figure:.1f}" for figure in figures)]), "|", flush=True)


TASKS = {"match": match, "unseen": unseen}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    met = [TASKS[task](arguments) for task in arguments.tasks]
    sys.exit(int(arguments.check and not all(met)))


if __name__ == "__main__":
    main()
