"""What 4 known samples of each class do for the others, beside scikit-learn's `LabelSpreading`.

    python -m benchmarks.known [--data FOLDER] [PATTERN ...]

Exits with status 1 unless the mean gains 6 points and beats the peer, at the better of its two metrics.
"""

import argparse
import sys
import warnings

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

from benchmarks.datasets import DEFAULT_FOLDER
from benchmarks.suite import flat, sets
from mwee_dask import SubspaceClustering
from mwee_dask.maths.scores import scores

EACH, GAIN = 4, 6


def accuracies(samples, truth):
    rng, known, clusters = np.random.default_rng(0), np.full(len(truth), -1), int(truth.max()) + 1
    for label in range(clusters):
        known[rng.permutation(np.flatnonzero(truth == label))[:EACH]] = label
    others, model = known < 0, SubspaceClustering(clusters)
    found = [scores(truth[others], model.fit(samples).labels_[others])["accuracy"]]
    found.append(np.mean(model.fit(samples, known=known).labels_[others] == truth[others]))
    for rows in (flat(samples), normalize(flat(samples))):
        peer = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=100).fit(rows, known)
        found.append(np.mean(peer.transduction_[others] == truth[others]))
    return 100 * np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print(
        "| set | without | with `known` | `LabelSpreading` | the same on unit rows |\n|---|---|---|---|---|"
    )
    for _, name, samples, truth in sets(arguments.data, arguments.patterns):
        rows.append(accuracies(samples, truth))
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in rows[-1])} |", flush=True)
    without, steered, *peers = means = np.mean(rows, axis=0)
    print(f"| **mean** | {' | '.join(f'{value:.1f}' for value in means)} |")
    sys.exit(int(steered < max(without + GAIN, *peers)))


if __name__ == "__main__":
    main()
