"""Step 4 of Algorithm 2: label the dictionary's atoms, guarded against stray pieces and outliers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.candidates import Choice, best_cut, spectral_labels
from mwee_dask.maths.cut.cluster_count import clusters_within
from mwee_dask.maths.cut.crowded import better_subspaces
from mwee_dask.maths.cut.hierarchy import components
from mwee_dask.maths.cut.outliers import TRUSTED, find_suspects, typicality
from mwee_dask.maths.cut.partitions import Quality, pair_closeness, spread
from mwee_dask.maths.cut.spectral import embed
from mwee_dask.maths.cut.subspaces import Subspaces, refit

#: The cut looks at the data of this many atoms, or of 12 for each cluster if that is more.
PROBE = 4096
#: More suspects than this share are a part of the data, not outliers.
_MOST_SUSPECTS = 0.2
#: A link below this share of the mean degree does not hold a piece to the rest.
_FAINT = 0.005

#: Gives the sketches of the atoms with these ascending numbers.
Sketcher = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Cut:
    #: For each atom; -1 for one that the cut did not reach.
    labels: np.ndarray
    #: The atoms whose label is final. The others, and all other samples, follow their links or, if
    #: ``refitted``, the subspaces.
    settled: np.ndarray
    #: From 1 for a typical atom down to 0 for one in a group of outliers.
    trust: np.ndarray
    subspaces: Subspaces
    refitted: bool = False
    evidence: dict[str, Any] = field(default_factory=dict)


def probe_atoms(atoms: int, clusters: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(atoms)[: max(PROBE, 12 * clusters)])


def given_cut(labels: np.ndarray, sketcher: Sketcher, rng: np.random.Generator, **evidence: Any) -> Cut:
    """A cut with these labels for the atoms, of which some may be -1."""
    known = np.flatnonzero(labels >= 0)
    probe = known[probe_atoms(len(known), labels.max() + 1, rng)]
    return Cut(
        labels, labels >= 0, np.ones(len(labels)), refit(sketcher(probe), labels[probe])[1], evidence=evidence
    )


def plain_cut(
    graph: sp.csr_array,
    sketcher: Sketcher,
    bounds: tuple[int, int],
    regularisation: float,
    rng: np.random.Generator,
) -> Cut:
    """The papers' cut: k-means on the first K eigenvectors."""
    clusters, evidence = clusters_within(bounds, lambda: [graph], rng)
    values, vectors = embed(graph, min(graph.shape[0], clusters + 8), regularisation, rng)
    labels = spectral_labels(vectors[:, :clusters], clusters, rng)
    evidence |= {"name": f"{clusters} eigenvectors", "eigenvalues": values.tolist()}
    return given_cut(labels, sketcher, rng, **evidence)


def guarded_cut(
    graphs: list[sp.csr_array],
    sketcher: Sketcher,
    explained: np.ndarray,
    bounds: tuple[int, int],
    regularisation: float,
    robust: bool,
    rng: np.random.Generator,
) -> Cut:
    """The best of the candidate cuts into between ``bounds`` clusters.

    ``explained`` is the share of each atom's energy that its coefficients account for, and ``robust``
    says whether they came from a robust loss.
    """
    size = len(explained)
    probe = probe_atoms(size, bounds[1], rng)
    sketches = sketcher(probe)
    clusters, evidence = clusters_within(
        bounds, lambda: _connect(graphs, sketcher, probe, sketches, bounds[1]), rng
    )

    def cut_among(nodes: np.ndarray) -> tuple[np.ndarray, Choice, sp.csr_array]:
        parts = graphs if len(nodes) == size else [graph[nodes][:, nodes] for graph in graphs]
        seen = np.isin(probe, nodes)
        places = np.searchsorted(nodes, probe[seen])
        parts = _connect(parts, lambda some: sketcher(nodes[some]), places, sketches[seen], clusters)
        choice = best_cut(parts, places, sketches[seen], clusters, regularisation, robust, rng)
        if subspaces := better_subspaces(sketches[seen], choice.labels[places], clusters, rng):
            labels = subspaces.nearest(sketcher(nodes))
            choice = replace(
                choice, name="fitted subspaces", labels=labels, subspaces=subspaces, refitted=True
            )
        return nodes, choice, parts[0]

    typical = typicality(graphs[0], explained, probe, sketches)
    suspects = find_suspects(graphs[0], typical, clusters)
    if suspects.mean() > _MOST_SUSPECTS or np.count_nonzero(~suspects) < 3 * clusters:
        suspects[:] = False
    nodes, choice, graph = cut_among(np.flatnonzero(~suspects))
    if suspects.sum() >= min(8, size / clusters / 4):
        # If they are a class after all, a cut without them has to split another class in two.
        whole = cut_among(np.arange(size))
        (close, leak), usual = _signs_of_a_split(graph, choice), _signs_of_a_split(whole[2], whole[1])
        if close > 1.5 * usual[0] + 0.05 or leak > 1.15 * usual[1] + 0.05:
            nodes, choice, _ = whole

    labels, settled = np.full(size, -1), np.zeros(size, bool)
    labels[nodes] = choice.labels
    labels = spread(graphs[0], labels)
    settled[np.intersect1d(nodes, probe) if choice.refitted else labels >= 0] = True
    # Atoms that were not set aside are a class, however untypical.
    trust = np.clip(typical / TRUSTED, 0, 1) / (1 + suspects) if len(nodes) < size else np.ones(size)
    evidence |= {"name": choice.name, "set_aside": size - len(nodes)}
    evidence |= {"scores": choice.scores} if choice.scores else {}
    evidence["eigenvalues"] = choice.eigenvalues.tolist()
    return Cut(labels, settled, trust, choice.subspaces, choice.refitted, evidence)


def _signs_of_a_split(graph: sp.csr_array, choice: Choice) -> tuple[float, float]:
    """Relative to chance: the most weight between two clusters, and the most that leaves one."""
    quality, pairs = Quality(graph, choice.labels), pair_closeness(graph, choice.labels)
    return pairs.data.max(initial=0), (quality.leaks / np.maximum(1 - quality.shares, 1e-9)).max()


def _connect(
    graphs: list[sp.csr_array], sketcher: Sketcher, probe: np.ndarray, sketches: np.ndarray, clusters: int
) -> list[sp.csr_array]:
    """Link pieces of the graph to the atoms most like them, so that they join the cluster that explains them.

    Tiny pieces, such as near copies that use only each other, get real links. If there are still more
    components than clusters, all get faint ones.
    """
    size = graphs[0].shape[0]
    for faint in (False, True):
        for _ in range(20):
            edges = sp.coo_array(graphs[-1])
            held = edges.data > (0 if faint else _FAINT * edges.data.sum() / size)
            piece = components(size, edges.row[held], edges.col[held])
            sizes = np.bincount(piece)
            loose = (
                np.full(len(sizes), len(sizes) > clusters) if faint else sizes < min(8, size / clusters / 4)
            )
            if len(sizes) == 1 or not loose.any():
                break
            order = np.argsort(piece, kind="stable")
            envoys = np.sort(order[np.arange(size) - np.repeat(np.cumsum(sizes) - sizes, sizes) < 8])
            envoys = envoys[loose[piece[envoys]]]
            hosts, likeness = _most_alike(envoys, piece, sketcher, probe, sketches)
            weights = (likeness**2 + 0.1) * (1e-3 if faint else 1)
            links = sp.csr_array((weights, (envoys, hosts)), (size, size), np.float32)
            graphs = [graph + (links + links.T) * np.float32(graph.sum() / size or 1) for graph in graphs]
        if len(sizes) <= clusters:
            break
    return graphs


def _most_alike(
    atoms: np.ndarray, piece: np.ndarray, sketcher: Sketcher, probe: np.ndarray, sketches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each atom, the probe atom of another piece at the least angle to it, and their cosine."""
    hosts, likeness = np.empty(len(atoms), np.int64), np.empty(len(atoms), np.float32)
    for part in (slice(start, start + 1024) for start in range(0, len(atoms), 1024)):
        cosines = np.abs(sketcher(atoms[part]) @ sketches.T)
        cosines[piece[atoms[part], None] == piece[probe]] = 0
        hosts[part], likeness[part] = probe[cosines.argmax(axis=1)], cosines.max(axis=1)
    return hosts, likeness
