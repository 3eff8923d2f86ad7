"""Choose the number of clusters and the cut of a pool, guarded against near copies and outliers.

Both would take clusters from the classes, and both can be what the classes look like. So the pool is also
cut without them, and that cut is kept if it is separated better.
"""

from dataclasses import dataclass

import numpy as np

from mwee_dask.maths.cut.cluster_count import Level, find_levels
from mwee_dask.maths.cut.ensemble import SEPARATED, Choice, choose_cut
from mwee_dask.maths.cut.known import Known
from mwee_dask.maths.cut.near_copies import originals_of
from mwee_dask.maths.cut.outliers import few_suspects, find_suspects, typicality, untypical
from mwee_dask.maths.cut.pool import Pool, express
from mwee_dask.maths.cut.score import separation

#: More suspects than this share are a part of the data, not outliers.
_MOST_SUSPECTS = 0.2
#: A pool without its copies or outliers needs this many nodes in each cluster. Leaving out any awkward nodes
#: separates a cut a little better, so it must do so by this factor.
_LEAST_EACH, _CLEARLY = 3, 1.3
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
    without_copies = _without_copies(pool, request)
    # A sample with its copies is itself a well separated cluster, so here the whole pool is no rival.
    if without_copies and without_copies.choice.separation > 1:
        return without_copies

    soft, everyone = next(iter(pool.links.values())).matrix, np.arange(pool.size)
    typical = typicality(soft, explained, pool.sketches)
    usual = np.flatnonzero(~few_suspects(typical))
    clusters, levels = count_clusters(pool.take(usual) if len(usual) < pool.size else pool, request)
    choice = choose_cut(pool, clusters, request.regularisation, request.rng)
    whole = Decision(everyone, pool, choice, everyone, None, levels)
    if choice.separation > SEPARATED and np.array_equal(few_suspects(typical), untypical(typical)):
        return whole

    rivals = [without_copies] if without_copies else []
    kept = np.flatnonzero(~find_suspects(soft, typical, clusters))
    fewest = max(_LEAST_EACH * clusters, (1 - _MOST_SUSPECTS) * pool.size)
    if not request.known and fewest <= len(kept) <= pool.size - min(8, pool.size / clusters / 4):
        fewer = pool.take(kept)
        choice = choose_cut(fewer, clusters, request.regularisation, request.rng)
        rivals += [Decision(kept, fewer, choice, everyone, typical, levels)] * _is_full(choice)
    return next((rival for rival in rivals if _is_clearly_better(rival.choice, whole.choice)), whole)


def _without_copies(pool: Pool, request: Request) -> Decision | None:
    originals = originals_of(pool.sketches) if pool.scaled else np.arange(pool.size)
    distinct, least = np.unique(originals), max(request.bounds[0], 2)
    if not max(_LEAST_EACH * least, _LEAST_DISTINCT) <= len(distinct) <= pool.size - pool.size / least / 4:
        return None
    fewer = pool.take(distinct, express(pool.sketches[distinct]))
    clusters, levels = count_clusters(fewer, request)
    choice = choose_cut(fewer, clusters, request.regularisation, request.rng)
    return Decision(distinct, fewer, choice, originals, None, levels) if _is_full(choice) else None


def _is_full(choice: Choice) -> bool:
    return bool(np.bincount(choice.labels).min() >= _LEAST_EACH)


def _is_clearly_better(rival: Choice, whole: Choice) -> bool:
    """On the graphs that both have. Without one of its classes, a cut splits another into small clusters."""
    shared = rival.graphs.keys() & whole.graphs.keys()
    theirs, ours = (
        max(separation(one.graphs[name], one.labels) for name in shared) for one in (rival, whole)
    )
    shrunk = np.bincount(rival.labels).min() / np.bincount(whole.labels).min() * whole.labels.size
    return theirs * min(shrunk / rival.labels.size, 1) > _CLEARLY * ours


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
