"""A cut of all atoms, in time that grows with their links: small communities, merged into clusters."""

from dataclasses import asdict
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.assignment import Cut, Labelled
from mwee_dask.maths.cut.cluster_count import Level, peaks
from mwee_dask.maths.cut.communities import communities, in_order, louvain, polish
from mwee_dask.maths.cut.confidence import GUESSING
from mwee_dask.maths.cut.consensus import Ballot
from mwee_dask.maths.cut.cuts import Nodes, roots_of
from mwee_dask.maths.cut.decision import Request
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.hierarchy import Hierarchy
from mwee_dask.maths.cut.known import Known
from mwee_dask.maths.cut.partitions import membership, rand_index, spread
from mwee_dask.maths.cut.pieces import Pieces, code_length, shortest_count
from mwee_dask.maths.cut.pool import Mapper
from mwee_dask.maths.cut.score import separation
from mwee_dask.maths.cut.subspaces import Subspaces
from mwee_dask.maths.cut.tree import split_tree
from mwee_dask.maths.index.coverage import too_few

#: With more clusters than this, the ensemble's pool has too few samples of each.
MANY = 128
#: Louvain's resolution is the number of nodes over this, which gives pieces of some tens of nodes.
_NODES_PER_RESOLUTION = 200
#: The powers of `Hierarchy`. The last is average linkage, which keeps a rare class apart.
_POWERS = (0.6, 0.7, 0.8, 0.9, 1.0)
#: Clusters that are not separated set the count if at most the first share of the links leaves them. From
#: the second on, they are no structure.
_CLEAR, _NOISE = 1 / 3, 0.55
#: From this `separation` on, no other cut is nearly as good.
_SEPARATED = 1.5


class _Merges:
    """The graph's pieces, and a hierarchy of them for each power."""

    def __init__(self, graph: Graph, least: int, rng: np.random.Generator, mapper: Mapper) -> None:
        self.graph, self.pieces = graph, louvain(graph, graph.size / _NODES_PER_RESOLUTION, rng)
        if self.pieces.max() < 1.25 * least:
            self.pieces = communities(graph, min(2 * least, graph.size), rng)
        self.small = Pieces(graph, self.pieces)
        self.hierarchies = dict(
            zip(_POWERS, mapper(partial(Hierarchy, self.small, None), _POWERS), strict=True)
        )
        #: The count that plain modularity gives.
        self.coarse = int(louvain(self.small, 1, rng).max()) + 1

    def shortest(self, low: int, high: int) -> int:
        return shortest_count(self.small, self.hierarchies[0.9], low, min(high, self.small.size))

    def level(self, clusters: int) -> Level:
        """Its support is the nats that it saves, and its agreement that of two unlike hierarchies."""
        labels, others = (self.hierarchies[power].cut(clusters) for power in (0.9, 0.7))
        agreement = rand_index(labels[self.pieces], others[self.pieces])
        return Level(clusters, -code_length(self.small, labels), agreement)


class _Trial:
    """The hierarchies' cuts into this many clusters, and the one with the shortest code or this ``power``."""

    def __init__(self, merges: _Merges, clusters: int, power: float | None = None) -> None:
        self.merges, self.clusters = merges, clusters
        self.cuts = {power: hierarchy.cut(clusters) for power, hierarchy in merges.hierarchies.items()}
        self.lengths = {power: code_length(merges.small, labels) for power, labels in self.cuts.items()}
        self.power = power or min(self.lengths, key=self.lengths.__getitem__)
        self.labels = in_order(polish(merges.graph, self.cuts[self.power][merges.pieces]))
        self.crossing = merges.graph.crossing(self.labels)[0]

    @cached_property
    def separation(self) -> float:
        return separation(self.merges.graph, self.labels)

    def support(self) -> np.ndarray:
        """How far the hierarchies agree on each node's cluster, less if many of its links leave that."""
        merges, powers = self.merges, [power for power in _POWERS if abs(power - self.power) < 0.15]
        ballot = Ballot(np.array([self.cuts[power][merges.pieces] for power in powers]), np.ones(len(powers)))
        leaving = merges.graph.leaving(self.labels) / merges.graph.degrees
        return (ballot.support(self.labels) * np.clip(1.5 - 2 * leaving, 0, 1)).clip(0, 1)


def large_cut(matrix: sp.csr_array, nodes: Nodes, request: Request, few: bool) -> Cut | None:
    """The cut of the atoms' affinity, or None where the ensemble is the better judge.

    That is so for at most `MANY` clusters, unless ``few`` are allowed and they are clearly separated; and
    where the count is open, unless the samples are clearly of many small classes.
    """
    (low, high), rng = request.bounds, request.rng
    merges = _Merges(Graph(matrix), low, rng, nodes.map)
    shortest = merges.shortest(min(2, merges.small.size), merges.small.size)
    clusters = shortest if low <= shortest <= high else merges.shortest(low, high)
    trial = _Trial(merges, clusters)
    if low <= MANY and not (clusters > MANY and trial.crossing < _CLEAR and too_few(nodes.sketches, rng)):
        if not (few or clusters > MANY) or (request.known and clusters <= MANY):
            return None
        if trial.separation < _SEPARATED:
            trial = _Trial(merges, int(np.clip(merges.coarse, low, high)), _POWERS[-1])
            if not few or request.known or trial.clusters < 2 or trial.separation < _SEPARATED:
                return None
    levels = sorted(map(merges.level, {shortest, merges.coarse} - {1}), key=lambda level: -level.support)
    if trial.clusters != shortest and trial.separation >= _SEPARATED:
        levels.insert(0, Level(trial.clusters, 1 - min(trial.lengths.values()), 1))
    return _finished(trial, nodes, peaks(levels), request.known)


def _finished(trial: _Trial, nodes: Nodes, levels: list[Level], known: Known | None) -> Cut:
    graph, pieces, labels = trial.merges.graph, trial.merges.pieces, trial.labels
    labels = _named(graph, labels, known) if known else labels
    firsts, parts = np.unique(pieces.astype(np.int64) * graph.size + labels, True, True)[1:]
    leaves, parents = split_tree(Pieces(graph, parts), in_order(labels[firsts]))
    atoms = Labelled(labels, trial.support(), leaves[parts])
    # Nearly every sample has links. One that has none follows the closest of one sample of each cluster.
    seen, examples = np.unique(labels[nodes.atoms], return_index=True)
    subspaces = Subspaces(nodes.sketches[examples], np.arange(len(seen)), seen)
    structured = bool(trial.crossing < _NOISE or trial.separation > 1)
    evidence = {
        "name": f"all links, pieces merged with power {trial.power}",
        "scores": {f"power {power}": round(length, 3) for power, length in trial.lengths.items()},
        "separation": float(trial.separation),
        "structured": structured,
        "levels": list(map(asdict, levels)) * structured,
    }
    settled, trust = np.ones(graph.size, bool), np.ones(graph.size, np.float32)
    offset = 0.0 if structured else GUESSING  # Among many classes, unequal sizes are no sign of error.
    return Cut(atoms, settled, trust, subspaces, parents, roots_of(atoms), offset, evidence=evidence)


def _named(graph: Graph, labels: np.ndarray, known: Known) -> np.ndarray:
    """Clusters take the class of their known nodes, and are shared out along the links if those differ.

    Clusters without known nodes follow, as further classes.
    """
    clusters, classes = int(labels.max()) + 1, int(known.classes.max()) + 1
    table = sp.csr_array(membership(labels[known.atoms], clusters).T @ membership(known.classes, classes))
    kinds = np.diff(table.indptr)
    names = np.where(kinds == 0, classes - 1 + np.cumsum(kinds == 0), table.argmax(axis=1))
    seeds = np.where(kinds > 1, -1, names)[labels]
    seeds[known.atoms] = known.classes
    found = spread(graph.matrix, seeds)
    return np.where(found >= 0, found, names[labels]).astype(np.int32)
