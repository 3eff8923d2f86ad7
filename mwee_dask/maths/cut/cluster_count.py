"""The numbers of clusters that the data supports: those at which different graphs agree."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mwee_dask.maths.cut.communities import louvain
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.partitions import rand_index
from mwee_dask.maths.cut.pool import Mapper

#: The ladder of resolutions starts here, and rises by this factor until clusters are this small.
_LOWEST, _STEP, _SMALLEST = 1 / 16, 2**0.5, 4
#: The support for a partition has four terms: the log of the graphs' disagreement, which counts 1; how far
#: its mixing is below what the resolution charges for a split; the log of its labels' entropy, since few
#: clusters agree more easily; and their smallness, since all graphs agree on the few nearest neighbours.
_MARGIN, _ENTROPY, _SMALLNESS = 0.55, 0.17, 7.0
#: Two counts within this factor are one level.
_DISTINCT = 1.2
_LEVELS = 5


@dataclass(frozen=True)
class Level:
    clusters: int
    #: A difference of 1 is a clear one.
    support: float
    #: The mean adjusted Rand index between its partition and the other graphs'.
    agreement: float


def find_levels(graphs: list[Graph], rng: np.random.Generator, mapper: Mapper, rough: bool) -> list[Level]:
    """Each count that a graph's communities have at some resolution, the best supported first."""
    rise = _STEP ** (1 + rough)

    def climb(job: tuple[Graph, np.random.Generator]) -> list[np.ndarray]:
        ladder = [louvain(job[0], _LOWEST, job[1])]
        while _usual_size(ladder[-1]) > _SMALLEST and _LOWEST * rise ** len(ladder) < job[0].size:
            ladder.append(louvain(job[0], _LOWEST * rise ** len(ladder), job[1]))
        return ladder

    ladders = list(mapper(climb, zip(graphs, rng.spawn(len(graphs)), strict=True)))
    best: dict[int, Level] = {}
    for step in range(max(map(len, ladders))):
        partitions = [ladder[min(step, len(ladder) - 1)] for ladder in ladders]
        agreements = np.zeros(len(graphs))
        for a, b in combinations(range(len(graphs)), 2):
            agreements[[a, b]] += rand_index(partitions[a], partitions[b]) / (len(graphs) - 1)
        for graph, labels, agreement, ladder in zip(graphs, partitions, agreements, ladders, strict=True):
            size, clusters = _usual_size(labels), _count(graph, labels)
            if clusters < 2 or step >= len(ladder):
                continue
            margin = (_LOWEST * rise**step / clusters + 0.003) / (graph.mixing(labels) + 0.01)
            support = _MARGIN * np.log(margin) - np.log(1.02 - agreement) - _SMALLNESS / size
            support += _ENTROPY * np.log(np.log(graph.size / size) + 0.05)
            if clusters not in best or support > best[clusters].support:
                best[clusters] = Level(clusters, float(support), float(agreement))
    return sorted(best.values(), key=lambda level: -level.support)


def peaks(levels: list[Level]) -> list[Level]:
    """The best few that have no better level near them."""

    def is_peak(place: int) -> bool:
        ratios = np.array([better.clusters / levels[place].clusters for better in levels[:place]])
        return not (np.abs(np.log(ratios)) < np.log(_DISTINCT)).any()

    return [level for place, level in enumerate(levels) if is_peak(place)][:_LEVELS]


def _count(graph: Graph, labels: np.ndarray) -> int:
    """The communities but for crumbs. A small one is a rare class if it leaks little more than most."""
    sizes, usual = np.bincount(labels), _usual_size(labels)
    leaks = np.bincount(labels, graph.leaving(labels)) / np.bincount(labels, graph.degrees)
    rare = (sizes > min(usual / 8, 2 * _SMALLEST)) & (leaks <= 2 * np.median(leaks))
    return int(np.count_nonzero(rare | (sizes > usual / 2)))


def _usual_size(labels: np.ndarray) -> float:
    """The geometric mean, over the nodes, of their cluster's size."""
    sizes = np.bincount(labels)
    return float(np.exp(sizes @ np.log(sizes) / len(labels)))
