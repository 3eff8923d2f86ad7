"""Ways to cut a graph into K clusters, by name.

Each takes the graph, K, the degrees' regularisation and a generator, and gives the labels, or None if it does
not suit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mwee_dask.maths.cut.cutters import diffusion, merging
from mwee_dask.maths.cut.graph import Graph

CUTTERS: dict[str, Callable[[Graph, int, float, np.random.Generator], np.ndarray | None]] = {
    "diffusion": diffusion.diffusion_kmeans,
    "communities": partial(merging.merged_communities, pieces=1, power=0.8),
    "merged pieces": partial(merging.merged_communities, pieces=4, power=0.8),
    "linked pieces": partial(merging.merged_communities, pieces=4, power=1.0),
    "average linkage": merging.average_linkage,
}
