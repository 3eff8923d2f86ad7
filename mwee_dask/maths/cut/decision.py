"""Choose the number of clusters and the cut of a pool, guarded against near copies and outliers.

Both would take clusters from the classes, and both can be what the classes look like. So the pool is also
cut without them, and the cut that is separated best is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mwee_dask.maths.cut.cluster_count import Level, find_levels
from mwee_dask.maths.cut.ensemble import Choice, choose_cut
from mwee_dask.maths.cut.known import Known
from mwee_dask.maths.cut.near_copies import originals_of
from mwee_dask.maths.cut.outliers import few_suspects, find_suspects, typicality
from mwee_dask.maths.cut.pool import Pool, express
from mwee_dask.maths.cut.score import separation

#: More suspects than this share are a part of the data, not outliers.
_MOST_SUSPECTS = 0.2
#: A pool without its copies or outliers needs this many nodes in each cluster. Leaving out any awkward nodes
#: separates a cut a little better, so it must do so by this factor.
_LEAST_EACH, _CLEARLY = 3, 1.5
#: Fewer groups of near copies than this are the classes themselves.
_LEAST_DISTINCT = 24
#: Where the number of clusters is given, the other levels are sought on this many graphs.
_ROUGH_GRAPHS = 3


@dataclass(frozen=True)
class Request:
    #: The least and the most clusters.
    bounds: tuple[int, int]
    regularisation: float
    rng: np.random.Generator
    known: Known | None = None

    @property
    def is_exact(self) -> bool:
        return self.bounds[0] == self.bounds[1]


@dataclass(frozen=True)
class Decision:
    #: The nodes that were cut, and their pool.
    nodes: np.ndarray
    pool: Pool
    choice: Choice
    #: For each node of the whole pool: the one that stands for it, and, without outliers, its typicality.
    originals: np.ndarray
    typical: np.ndarray | None
    #: Empty if the number of clusters was given.
    levels: list[Level]

    def all_levels(self, rng: np.random.Generator) -> list[Level]:
        graphs = list(self.choice.graphs.values())
        best = [graphs[place] for place in np.argsort(-self.choice.weights, kind="stable")[:_ROUGH_GRAPHS]]
        return self.levels or find_levels(best, rng, self.pool.map, rough=True)


def decide(pool: Pool, explained: np.ndarray, request: Request) -> Decision:
    """``explained`` is the share of each node's energy that its coefficients account for."""
    tried = []
    for decision in _decisions(pool, explained, request):
        if decision.pool is not pool and np.bincount(decision.choice.labels).min() < _LEAST_EACH:
            continue
        # A sample with its copies is itself a well separated cluster, so here the whole pool is no rival.
        if (decision.originals != np.arange(pool.size)).any() and decision.choice.separation > 1:
            return decision
        tried.append(decision)
    shared = set.intersection(*(set(decision.choice.graphs) for decision in tried))

    def separated(decision: Decision) -> float:
        graphs, labels = decision.choice.graphs, decision.choice.labels
        best = max(separation(graphs[name], labels) for name in shared)
        return best * (_CLEARLY if decision.pool is pool else 1)

    return max(reversed(tried), key=separated) if len(tried) > 1 else tried[0]


def _decisions(pool: Pool, explained: np.ndarray, request: Request) -> Iterator[Decision]:
    everyone, least = np.arange(pool.size), max(request.bounds[0], 2)
    originals = originals_of(pool.sketches) if pool.scaled else everyone
    distinct = np.unique(originals)
    if max(_LEAST_EACH * least, _LEAST_DISTINCT) <= len(distinct) <= pool.size - pool.size / least / 4:
        fewer = pool.take(distinct, express(pool.sketches[distinct]))
        clusters, levels = count_clusters(fewer, request)
        choice = choose_cut(fewer, clusters, request.regularisation, request.rng)
        yield Decision(distinct, fewer, choice, originals, None, levels)

    soft = next(iter(pool.links.values())).matrix
    typical = typicality(soft, explained, pool.sketches)
    usual = np.flatnonzero(~few_suspects(typical))
    clusters, levels = count_clusters(pool.take(usual) if len(usual) < pool.size else pool, request)
    kept = np.flatnonzero(~find_suspects(soft, typical, clusters))
    fewest = max(_LEAST_EACH * clusters, (1 - _MOST_SUSPECTS) * pool.size)
    if not request.known and fewest <= len(kept) <= pool.size - min(8, pool.size / clusters / 4):
        fewer = pool.take(kept)
        choice = choose_cut(fewer, clusters, request.regularisation, request.rng)
        yield Decision(kept, fewer, choice, everyone, typical, levels)
    choice = choose_cut(pool, clusters, request.regularisation, request.rng)
    yield Decision(everyone, pool, choice, everyone, None, levels)


def count_clusters(pool: Pool, request: Request) -> tuple[int, list[Level]]:
    """The best supported count within the bounds, and the levels if there was a choice."""
    low, high = (min(max(bound, 2), pool.size) for bound in request.bounds)
    if request.is_exact:
        return request.bounds[0], []
    views = pool.views(max(2, int(pool.size**0.5 / 2)))
    graphs = [*pool.links.values(), *(seen.graph for seen in views.values())]
    levels = find_levels(graphs, request.rng, pool.map, rough=False)
    counts = [level.clusters for level in levels] or [low]
    return next(
        (count for count in counts if low <= count <= high), int(np.clip(counts[0], low, high))
    ), levels
