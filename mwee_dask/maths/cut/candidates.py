"""Make several cuts of the affinity, and choose one without labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.exchanges import exchanged
from mwee_dask.maths.cut.hierarchy import Hierarchy
from mwee_dask.maths.cut.kmeans import kmeans
from mwee_dask.maths.cut.partitions import Quality, polish
from mwee_dask.maths.cut.spectral import embed
from mwee_dask.maths.cut.subspaces import SubspaceResidual, Subspaces, refit
from mwee_dask.maths.sketches import unit_rows

#: The affinity is built twice, from these powers of |Z|. The soft one averages over noisy links;
#: the sharp one keeps to the strongest, which suits densely sampled, curved clusters.
POWERS = (0.5, 1.5)
#: The sharp graph to this power is its skeleton, which follows a long, thin cluster through its gaps.
_SKELETON = 3
_EXTRA_VECTORS = (0, 3, 8)
#: A candidate's score is its subspace residual plus this multiple of the log of the skeleton's mixing.
#: Mixing below the floor counts for little: there, a thin class parts as readily as two classes do.
_LOG_MIXING, _MIXING_FLOOR = 0.1, 0.02
#: A refit moves single samples, which the skeleton hardly feels. So the soft graph counts there too.
_SOFT_MIXING = 1.6


@dataclass(frozen=True)
class Choice:
    name: str
    labels: np.ndarray
    subspaces: Subspaces
    #: Whether the subspaces label samples better than their links do.
    refitted: bool
    eigenvalues: np.ndarray
    #: Each candidate's score, by name. Lower is better. Empty if the cut was beyond doubt.
    scores: dict[str, float]


def spectral_labels(vectors: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """k-means on unit rows. A large embedding gets fewer restarts."""
    restarts = 3 if vectors.size * clusters < 2e7 else 1
    return in_order(kmeans(unit_rows(vectors), clusters, rng, restarts))


def in_order(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from 0 in the order in which they first appear."""
    firsts, labels = np.unique(labels, return_index=True, return_inverse=True)[1:]
    return np.argsort(np.argsort(firsts))[labels]


def _candidates(
    graphs: list[sp.csr_array], clusters: int, regularisation: float, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each candidate's name and labels, with the latest eigenvalues."""
    for tone, graph in zip(("soft", "sharp"), graphs, strict=False):
        values, vectors = embed(
            graph, min(graph.shape[0], clusters + _EXTRA_VECTORS[-1]), regularisation, rng
        )
        for extra in _EXTRA_VECTORS:
            labels = spectral_labels(vectors[:, : clusters + extra], clusters, rng)
            yield f"{clusters + extra} eigenvectors, {tone}", polish(graph, labels), values
        yield f"average linkage, {tone}", polish(graph, Hierarchy(graph).cut(clusters)), values
    yield "average linkage, skeleton", polish(graphs[2], Hierarchy(graphs[2]).cut(clusters)), values


def best_cut(
    graphs: list[sp.csr_array],
    probe: np.ndarray,
    sketches: np.ndarray,
    clusters: int,
    regularisation: float,
    robust: bool,
    rng: np.random.Generator,
) -> Choice:
    """Cut the soft and the sharp graph. ``sketches`` hold the data of the nodes ``probe``."""

    skeleton = graphs[1].copy()
    skeleton.data = (skeleton.data / skeleton.data.max(initial=1e-20)) ** _SKELETON + np.float32(1e-12)

    def graph_score(labels: np.ndarray) -> float:
        lacking = clusters - len(np.unique(labels))
        return _LOG_MIXING * np.log(Quality(skeleton, labels).mixing + _MIXING_FLOOR) + 100 * abs(lacking)

    found: dict[str, np.ndarray] = {}
    spectra = []
    for name, labels, values in _candidates([*graphs, skeleton], clusters, regularisation, rng):
        spectra.append(values)
        labels = in_order(labels)
        if not any(np.array_equal(labels, other) for other in found.values()):
            found[name] = labels
            # Clusters that leak far less than any further split would are the only good cut.
            gap = (
                values[clusters - 1] - values[clusters] if labels.max() + 1 == clusters < len(values) else -1
            )
            if Quality(graphs[1], labels).leaks.max() < 0.25 * gap + 1e-6:
                return Choice(name, labels, Subspaces.fit(sketches, labels[probe]), False, spectra[0], {})

    residual = SubspaceResidual(sketches, clusters)

    def score(labels: np.ndarray) -> float:
        return graph_score(labels) + residual(labels[probe])

    scores = {name: score(labels) for name, labels in found.items()}
    name = min(scores, key=scores.__getitem__)
    labels = exchanged([graphs[1], skeleton], found[name], score)
    name = plain = name if labels is found[name] else f"{name}, mended"
    scores[name] = score(labels)

    # Subspaces that intersect mix their links, yet fit their own samples far better than the others.
    # The graph always prefers its own labels, so here it counts for less, unless the links
    # came from a robust loss: the subspaces are fitted by least squares.
    def refit_score(labels: np.ndarray) -> float:
        on_graphs = graph_score(labels) + _SOFT_MIXING * Quality(graphs[0], labels).mixing
        return (1 if robust else 0.1) * on_graphs + residual(labels[probe])

    labels = polish(graphs[0], labels)
    moved, subspaces = refit(sketches, labels[probe])
    for _ in range(8):
        tried = labels.copy()
        tried[probe] = moved
        gain = 0 if np.array_equal(tried, labels) else refit_score(labels) - refit_score(tried)
        if gain <= 0:
            break
        name, labels = f"{plain}, refitted", tried
        if gain < 0.002:
            break
        moved, subspaces = refit(sketches, labels[probe])
    scores = {key: round(float(value), 4) for key, value in sorted(scores.items(), key=lambda item: item[1])}
    return Choice(name, labels, subspaces, name != plain, spectra[0], scores)
