"""A warm fit of 200 x 64 beside scikit-learn's nearest-neighbour SpectralClustering.

python -m benchmarks.small_fit
"""

import statistics
import time
import warnings

import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

from mwee_dask import SubspaceClustering

CLUSTERS, EACH, DIMENSION, FEATURES, NOISE = 5, 40, 5, 64, 0.05
SEEDS, REPEATS = 5, 15
MODELS = {
    "SpectralClustering": SpectralClustering(CLUSTERS, affinity="nearest_neighbors", random_state=0),
    "pinned": SubspaceClustering(CLUSTERS, noise="none", loss="squared", alpha=8),
    "defaults": SubspaceClustering(CLUSTERS),
}


def samples(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(CLUSTERS, EACH, DIMENSION)) @ rng.normal(size=(CLUSTERS, DIMENSION, FEATURES))
    return (clean + NOISE * clean.std() * rng.normal(size=clean.shape)).reshape(-1, FEATURES)


def main() -> None:
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    seconds: dict[str, list[float]] = {name: [] for name in MODELS}
    scores: dict[str, list[float]] = {name: [] for name in MODELS}
    for seed in range(SEEDS):
        X = samples(seed)
        for name, model in MODELS.items():
            scores[name].append(adjusted_rand_score(np.arange(len(X)) // EACH, model.fit_predict(X)))
            for _ in range(REPEATS):
                start = time.perf_counter()
                model.fit(X)
                seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"{'model':<20}{'median ms':>10}{'ratio':>7}{'mean ARI':>10}")
    for name, median in medians.items():
        ratio = median / medians["SpectralClustering"]
        print(f"{name:<20}{1000 * median:>10.1f}{ratio:>7.2f}{statistics.mean(scores[name]):>10.3f}")


if __name__ == "__main__":
    main()
