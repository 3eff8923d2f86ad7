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
#: Groups leave at most this share of the mixing that noise has. Less than the floor is as good as none.
_CLEARLY, _FLOOR = 0.72, 0.02


def has_structure(pool: Pool, clusters: int, rng: np.random.Generator) -> bool:
    """Whether the samples are cut more cleanly than uniform noise with the same principal components is.

    Of all shapes with one mode that is the easiest to cut, as the gap statistic assumes too.
    """
    some = rng.permutation(pool.size)[: max(_SAMPLES, 8 * clusters)]

    def beats_noise(points: np.ndarray, link: Callable[[np.ndarray], sp.csr_array]) -> bool:
        noise = (rng.random(points.shape, np.float32) - 0.5) * points.std(axis=0)
        real, null = (_mixing(Graph(link(rows)), clusters, rng) for rows in (points, noise))
        return real + _FLOOR < _CLEARLY * (null + _FLOOR)

    # The prepared samples' unit norm gives noise a shape of its own, so the input is preferred.
    prepared, *others = (source.components[some] for source in pool.sources.values())
    seen = others or [prepared]
    return any(
        beats_noise(points, lambda rows: neighbour_graph(rows, len(rows) / clusters)) for points in seen
    ) or beats_noise(seen[-1], lambda rows: express(rows)["sharp"].matrix)


def _mixing(graph: Graph, clusters: int, rng: np.random.Generator) -> float:
    labels = CUTTERS["communities"](graph, clusters, 0, rng)
    assert labels is not None
    return graph.mixing(polish(graph, labels))
