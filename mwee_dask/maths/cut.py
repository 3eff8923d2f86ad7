"""Step 4 of Algorithm 2: label the dictionary's atoms, guarded against stray pieces and outliers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.candidates import Choice, best_cut, spectral_labels
from mwee_dask.maths.cluster_count import count_clusters
from mwee_dask.maths.linkage import components
from mwee_dask.maths.spectral import embed, orthonormal_columns
from mwee_dask.maths.subspaces import Subspaces, refit

#: The cut looks at the data of this many atoms, or of 12 for each cluster if that is more.
PROBE = 4096
#: An atom is suspect if the others explain less than this much of what they explain of a typical atom.
_SUSPECT = 0.4
_MOST_SUSPECTS = 0.2

#: Gives the sketches of the atoms with these ascending numbers.
Sketcher = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Cut:
    #: For each atom; -1 for one that was set aside as an outlier.
    labels: np.ndarray
    #: The atoms whose label is final. The others, and all other samples, follow their links or, if
    #: ``refitted``, the subspaces.
    settled: np.ndarray
    subspaces: Subspaces
    refitted: bool = False
    evidence: dict[str, Any] = field(default_factory=dict)


def probe_atoms(atoms: int, clusters: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(atoms)[: max(PROBE, 12 * clusters)])


def given_cut(labels: np.ndarray, sketcher: Sketcher, rng: np.random.Generator, **evidence: Any) -> Cut:
    """A cut with these labels for the atoms, of which some may be -1."""
    known = np.flatnonzero(labels >= 0)
    probe = known[probe_atoms(len(known), labels.max() + 1, rng)]
    return Cut(labels, labels >= 0, refit(sketcher(probe), labels[probe])[1], evidence=evidence)


def plain_cut(
    graph: sp.csr_array, sketcher: Sketcher, clusters: int, regularisation: float, rng: np.random.Generator
) -> Cut:
    """The papers' cut: k-means on the first K eigenvectors."""
    values, vectors = embed(graph, min(graph.shape[0], clusters + 8), regularisation, rng)
    labels = spectral_labels(vectors[:, :clusters], clusters, rng)
    return given_cut(labels, sketcher, rng, name=f"{clusters} eigenvectors", eigenvalues=values.tolist())


def guarded_cut(
    graphs: list[sp.csr_array],
    sketcher: Sketcher,
    explained: np.ndarray,
    bounds: tuple[int, int],
    regularisation: float,
    rng: np.random.Generator,
) -> Cut:
    """The best of the candidate cuts into between ``bounds`` clusters.

    ``explained`` is the share of each atom's energy that its coefficients account for.
    """
    size, clusters = len(explained), bounds[0]
    probe = probe_atoms(size, bounds[1], rng)
    sketches, evidence = sketcher(probe), {}
    if bounds[0] < bounds[1]:
        joined = _connect(graphs[:1], sketcher, probe, sketches, bounds[1])[0]
        evidence["count"] = count_clusters(joined, *bounds, rng)
        clusters = evidence["count"]["clusters"]

    def cut_among(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, Choice]:
        parts = graphs if len(nodes) == size else [graph[nodes][:, nodes] for graph in graphs]
        seen = np.isin(probe, nodes)
        places = np.searchsorted(nodes, probe[seen])
        parts = _connect(parts, lambda some: sketcher(nodes[some]), places, sketches[seen], clusters)
        return nodes, probe[seen], best_cut(parts, places, sketches[seen], clusters, regularisation, rng)

    suspects = _suspects(graphs[0], explained, probe, sketches, rng)
    if suspects.mean() > _MOST_SUSPECTS or np.count_nonzero(~suspects) < 3 * clusters:
        suspects[:] = False
    nodes, seen, choice = cut_among(np.flatnonzero(~suspects))
    if suspects.sum() >= min(8, size / clusters / 4):
        # If they are a class after all, a cut without them has to split another class in two.
        whole = cut_among(np.arange(size))
        if choice.best.quality.closeness > 1.5 * whole[2].best.quality.closeness + 0.05:
            nodes, seen, choice = whole

    labels, settled = np.full(size, -1), np.zeros(size, bool)
    labels[nodes] = choice.best.labels
    settled[seen if choice.refitted else nodes] = True
    evidence |= {"name": choice.best.name, "scores": choice.scores, "set_aside": size - len(nodes)}
    evidence["eigenvalues"] = choice.eigenvalues.tolist()
    return Cut(labels, settled, choice.subspaces, choice.refitted, evidence)


def _suspects(
    graph: sp.csr_array,
    explained: np.ndarray,
    probe: np.ndarray,
    sketches: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Atoms that their neighbours explain badly, or that lack what the others have in common.

    Unrelated samples tend to explain each other, and would take a cluster from the real classes.
    """
    suspects = explained < _SUSPECT * np.median(explained)
    if sketches.shape[1] > 20:
        common = rng.standard_normal((sketches.shape[1], 10), np.float32)
        for _ in range(3):
            common = orthonormal_columns(sketches.T @ (sketches @ common))
        shared = np.square(sketches @ common).sum(axis=1)
        suspects[probe] |= shared < _SUSPECT * np.median(shared)
    degrees = np.maximum(graph.sum(axis=1), 1e-20)
    lost = explained < _SUSPECT / 2 * np.median(explained)
    for _ in range(3):
        suspects = lost | (graph @ suspects.astype(np.float32) / degrees > np.where(suspects, 0.3, 0.5))
    return suspects


def _connect(
    graphs: list[sp.csr_array], sketcher: Sketcher, probe: np.ndarray, sketches: np.ndarray, clusters: int
) -> list[sp.csr_array]:
    """Link each tiny component to the atoms most like it and, faintly, all if there are too many."""
    size = graphs[0].shape[0]
    for _ in range(30):
        piece = components(size, *graphs[-1].nonzero())
        sizes = np.bincount(piece)
        tiny = sizes < min(8, size / clusters / 4)
        if len(sizes) == 1 or not (tiny.any() or len(sizes) > clusters):
            break
        order = np.argsort(piece, kind="stable")
        envoys = np.sort(order[np.arange(size) - np.repeat(np.cumsum(sizes) - sizes, sizes) < 8])
        envoys = envoys[tiny[piece[envoys]]] if tiny.any() else envoys
        hosts, likeness = np.empty(len(envoys), np.int64), np.empty(len(envoys), np.float32)
        for part in (slice(start, start + 1024) for start in range(0, len(envoys), 1024)):
            cosines = np.abs(sketcher(envoys[part]) @ sketches.T)
            cosines[piece[envoys[part], None] == piece[probe]] = -1
            hosts[part], likeness[part] = probe[cosines.argmax(axis=1)], cosines.max(axis=1)
        if (likeness < 0).all():
            break
        weights = (np.maximum(likeness, 0) ** 2 + 1e-3) * (1 if tiny.any() else 1e-3)
        links = sp.csr_array((weights, (envoys, hosts)), (size, size), np.float32)
        graphs = [graph + (links + links.T) * np.float32(graph.sum() / size / 4 or 1) for graph in graphs]
    return graphs
