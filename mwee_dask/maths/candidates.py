"""Make several cuts of the affinity, and choose one without labels."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.kmeans import kmeans
from mwee_dask.maths.linkage import Hierarchy, Quality, polish
from mwee_dask.maths.spectral import embed, unit_rows
from mwee_dask.maths.subspaces import SubspaceResidual, Subspaces, refit

#: The affinity is built twice, from these powers of |Z|. The soft one averages over noisy links;
#: the sharp one keeps to the strongest, which suits densely sampled, curved clusters.
POWERS = (0.5, 1.5)
_EXTRA_VECTORS = (0, 3, 8)
MODULARITY, CLOSENESS = 3.0, 0.05


@dataclass
class Candidate:
    name: str
    labels: np.ndarray
    quality: Quality
    #: Lower is better: the subspace residual, less the modularity, plus the closest pair's closeness.
    score: float = field(init=False)

    def __post_init__(self) -> None:
        self.score = CLOSENESS * np.log(self.quality.closeness + 0.01) - MODULARITY * self.quality.modularity


@dataclass(frozen=True)
class Choice:
    best: Candidate
    subspaces: Subspaces
    #: Whether the subspaces label samples better than their links do.
    refitted: bool
    eigenvalues: np.ndarray
    scores: dict[str, float]


def spectral_labels(vectors: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """k-means on unit rows. A large embedding gets fewer restarts."""
    restarts = 3 if vectors.size * clusters < 2e7 else 1
    return np.unique(kmeans(unit_rows(vectors), clusters, rng, restarts), return_inverse=True)[1]


def best_cut(
    graphs: list[sp.csr_array],
    probe: np.ndarray,
    sketches: np.ndarray,
    clusters: int,
    regularisation: float,
    rng: np.random.Generator,
) -> Choice:
    """Cut the soft and the sharp graph. ``sketches`` hold the data of the nodes ``probe``."""
    soft, size = graphs[0], graphs[0].shape[0]
    found: dict[bytes, Candidate] = {}

    def offer(name: str, graph: sp.csr_array, labels: np.ndarray) -> Candidate:
        labels = polish(graph, labels)
        firsts, labels = np.unique(labels, return_index=True, return_inverse=True)[1:]
        labels = np.argsort(np.argsort(firsts))[labels]
        return found.setdefault(labels.tobytes(), Candidate(name, labels, Quality(soft, labels)))

    spectra = []
    for tone, graph in zip(("soft", "sharp"), graphs, strict=True):
        values, vectors = embed(graph, min(size, clusters + _EXTRA_VECTORS[-1]), regularisation, rng)
        spectra.append(values)
        for extra in _EXTRA_VECTORS:
            labels = spectral_labels(vectors[:, : clusters + extra], clusters, rng)
            made = offer(f"{clusters + extra} eigenvectors, {tone}", graph, labels)
            # Clusters that leak far less than any further split would are the only good cut.
            if made.labels.max() + 1 == clusters and made.quality.conductance < 0.02 * (1 - values[-1]) ** 2:
                break
        else:
            offer(f"average linkage, {tone}", graph, Hierarchy(graph).cut(clusters))
            continue
        break

    residual = SubspaceResidual(sketches, clusters)
    ranked = sorted(found.values(), key=lambda made: (made.labels.max() + 1 != clusters, made.score))
    ranked = [made for made in ranked[:5] if made.labels.max() == ranked[0].labels.max()]
    for made in ranked:
        made.score += residual(made.labels[probe])
    best = min(ranked, key=lambda made: made.score)

    # Subspaces that intersect mix their links, yet fit their own samples far better than the others.
    labels, subspaces = best.labels.copy(), None
    for _ in range(3):
        moved, fitted = refit(sketches, labels[probe])
        subspaces = subspaces or fitted
        if len(np.unique(moved)) < clusters or np.array_equal(moved, labels[probe]):
            break
        labels[probe] = moved
        made = Candidate(
            best.name.removesuffix(", refitted") + ", refitted", labels.copy(), Quality(soft, labels)
        )
        made.score += residual(moved)
        if made.score >= best.score:
            break
        best, subspaces = made, fitted
        ranked.append(made)
    assert subspaces is not None
    scores = {made.name: round(float(made.score), 4) for made in ranked}
    return Choice(best, subspaces, best.name.endswith("refitted"), spectra[0], scores)
