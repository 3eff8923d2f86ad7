"""Cut each graph in each way, score every candidate, and take their consensus."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwee_dask.maths.cut.communities import in_order, polish
from mwee_dask.maths.cut.consensus import Ballot
from mwee_dask.maths.cut.cutters import CUTTERS
from mwee_dask.maths.cut.graph import Graph, blend
from mwee_dask.maths.cut.partitions import rand_index
from mwee_dask.maths.cut.pool import Pool, Seen
from mwee_dask.maths.cut.score import graph_score, graph_weights, residual_scores, separation
from mwee_dask.maths.cut.subspaces import SubspaceResidual

#: The coefficients' graphs decide alone if half of their cuts agree this well, at this separation.
_AGREED, SEPARATED = 0.98, 1.5
#: The residual is measured on this many principal components, to subspaces of at most this rank.
_COMPONENTS, _RANK = 64, 12
#: A candidate whose score is worse than the best by more than this has no vote.
_OUTVOTED = 5
#: For a node's support, the votes are this many times more even. They have this share in it, and a walk of
#: this many steps has the rest.
_TEMPERATURE, _AGREEMENT, _WALK = 6, 0.75, 3


@dataclass(frozen=True)
class Choice:
    labels: np.ndarray
    #: The candidates' scores by name, the best first, and their labels.
    scores: dict[str, float]
    candidates: dict[str, np.ndarray]
    #: The graphs by name, their weights in the score, and their sum with those weights.
    graphs: dict[str, Graph]
    weights: np.ndarray
    graph: Graph
    views: dict[str, Seen]
    #: Whether the cuts of the coefficients' graphs agreed, so that no view was needed.
    settled: bool

    @cached_property
    def separation(self) -> float:
        """The labels', on the graph that counts most."""
        return separation(self.graphs[self.leader], self.labels)

    @property
    def leader(self) -> str:
        return list(self.graphs)[self.weights.argmax()]

    def support(self, labels: np.ndarray) -> np.ndarray:
        """How far the candidates agree on each node's cluster, and how well its surroundings keep to it."""
        scores, ranked = np.array(list(self.scores.values())), [self.candidates[name] for name in self.scores]
        agreed = Ballot(np.array(ranked), np.exp(-scores / _TEMPERATURE)).support(labels)
        return agreed**_AGREEMENT * self.graph.staying(labels, _WALK) ** (1 - _AGREEMENT)


def choose_cut(pool: Pool, clusters: int, regularisation: float, rng: np.random.Generator) -> Choice:
    candidates: dict[str, np.ndarray] = {}

    def cut_each(graphs: dict[str, Graph]) -> list[float]:
        """Add the graphs' cuts to the candidates, and give the separation of each graph's best."""

        def cut(job: tuple[str, str, np.random.Generator]) -> np.ndarray | None:
            labels = CUTTERS[job[1]](graphs[job[0]], clusters, regularisation, job[2])
            return None if labels is None or labels.max() + 1 < clusters else polish(graphs[job[0]], labels)

        jobs = [(name, cutter, rng.spawn(1)[0]) for cutter in CUTTERS for name in graphs]
        cuts = {
            job[:2]: labels
            for job, labels in zip(jobs, pool.map(cut, jobs), strict=True)
            if labels is not None
        }
        candidates.update({", ".join(names): in_order(labels) for names, labels in cuts.items()})
        return [
            separation(graph, _best(graph, [labels for key, labels in cuts.items() if key[0] == name]))
            for name, graph in graphs.items()
        ]

    graphs, views = dict(pool.links), {}
    separations = cut_each(graphs)
    best = _best(list(graphs.values())[np.argmax(separations)], list(candidates.values()))
    agreement = np.median([rand_index(best, labels) for labels in candidates.values()])
    if not (settled := max(separations) > SEPARATED and agreement > _AGREED):
        views = pool.views(clusters)
        graphs |= (more := {name: seen.graph for name, seen in views.items()})
        separations += cut_each(more)
    weights = graph_weights(np.array(separations))
    graph = blend(list(graphs.values()), weights)
    if views:
        cut_each({"blend": graph})

    labellings = list(candidates.values())
    scores = np.array(
        list(pool.map(lambda labels: graph_score([*graphs.values()], weights, labels), labellings))
    )
    if not settled:
        sources = list(pool.sources.values())[:2]
        residuals = [
            SubspaceResidual(source.components[:, :_COMPONENTS], clusters, _RANK) for source in sources
        ]
        scores += residual_scores(np.mean(list(pool.map(lambda r: [*map(r, labellings)], residuals)), axis=0))
    scores -= scores.min()
    voters = scores < _OUTVOTED
    labels = in_order(Ballot(np.array(labellings)[voters], np.exp(-scores[voters])).consensus())
    ranked = dict(sorted(zip(candidates, scores.tolist(), strict=True), key=lambda item: item[1]))
    return Choice(labels, ranked, candidates, graphs, weights, graph, views, bool(settled))


def _best(graph: Graph, labellings: list[np.ndarray]) -> np.ndarray:
    return min(labellings, key=lambda labels: graph_score([graph], np.ones(1), labels))
