"""Whether the samples have any groups at all. Noise too has cuts that cross few links."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.communities import polish
from mwee_dask.maths.cut.cutters import CUTTERS
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.neighbours import neighbour_graph
from mwee_dask.maths.cut.pool import Pool, express

_SAMPLES = 1500
#: Groups have less mixing than noise by this many standard errors.
_CLEARLY = 2
#: Subspaces are sought in at least this many dimensions, with this many samples for each.
_LEAST_DIMENSIONS, _SAMPLES_EACH = 4, 8


def has_structure(pool: Pool, clusters: int, rng: np.random.Generator) -> bool:
    """Whether the samples are cut more cleanly than uniform noise with the same principal components is.

    Of all shapes with one mode that is the easiest to cut, as the gap statistic assumes too.
    """
    some = rng.permutation(pool.size)[: max(_SAMPLES, _SAMPLES_EACH * clusters)]

    def beats_noise(points: np.ndarray, link: Callable[[np.ndarray], sp.csr_array]) -> bool:
        noise = (rng.random(points.shape, np.float32) - 0.5) * points.std(axis=0)
        real, null = (_mixing(Graph(link(rows)), clusters, rng) for rows in (points, noise))
        return bool(null - real > _CLEARLY * np.sqrt(null * (1 - null) / len(points)))

    # The prepared samples' unit norm gives noise a shape of its own, so the input is preferred.
    prepared, *others = (source.components[some] for source in pool.sources.values())
    seen = others or [prepared]
    if any(beats_noise(points, lambda rows: neighbour_graph(rows, len(rows) / clusters)) for points in seen):
        return True
    points = seen[-1][:, : len(some) // _SAMPLES_EACH]
    return points.shape[1] >= _LEAST_DIMENSIONS and beats_noise(
        points, lambda rows: express(rows)["sharp"].matrix
    )


def _mixing(graph: Graph, clusters: int, rng: np.random.Generator) -> float:
    cuts = (CUTTERS[name](graph, clusters, 0.3, rng) for name in ("communities", "diffusion"))
    return min(graph.mixing(polish(graph, labels)) for labels in cuts if labels is not None)
