"""Cut a pool of smoothed pixels, and judge each candidate by a Potts energy, without labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.assignment import Guide, Labelled, follow, voted_labels
from mwee_dask.maths.cut.communities import in_order, polish
from mwee_dask.maths.cut.consensus import Ballot
from mwee_dask.maths.cut.cutters import CUTTERS
from mwee_dask.maths.cut.graph import Graph, blend
from mwee_dask.maths.cut.kmeans import centroids, kmeans, nearest
from mwee_dask.maths.cut.neighbours import neighbour_graph
from mwee_dask.maths.cut.tree import split_tree
from mwee_dask.maths.cut.views.base import Projection

#: The weight of the clusters' log scatter, against the share of neighbours that they part.
SCATTER = 0.08
#: A difference of this much in the energy makes a candidate e times as likely.
TEMPERATURE = 0.008
#: The grid must lower the energy by this much. Where it mends less, it mostly blurs mixed pixels.
GAIN = 0.12
_OUTVOTED, _POLISHES = 5, 3
#: The quick cutters run twice, since their pieces are random.
_CUTTERS = ("diffusion", *("communities", "merged pieces", "linked pieces") * 2)


class Pixels(NamedTuple):
    """Some pixels of a scene."""

    #: ``[views, pixels, dimensions]``, before and after smoothing.
    plain: np.ndarray
    smooth: np.ndarray
    #: The numbers of those that are cut, and ``[2, pairs]`` of those that lie near each other.
    nodes: np.ndarray
    pairs: np.ndarray


@dataclass(frozen=True)
class Regions:
    """The nodes' smoothed views, side by side, and their clusters."""

    gains: np.ndarray
    points: np.ndarray
    #: As in `Labelled`, and in `Cut`.
    labels: np.ndarray
    support: np.ndarray
    leaves: np.ndarray
    parents: np.ndarray
    roots: np.ndarray

    def label(self, smooth: np.ndarray) -> Labelled:
        """Pixels with these smoothed ``[views, n, dimensions]`` follow their nearest nodes."""
        nodes, projection = (
            Labelled(self.labels, self.support, self.leaves),
            Projection(np.diag(self.gains), 0 * self.gains),
        )
        weights = Guide(None, projection, self.points, nodes).weights(np.hstack(list(smooth)))
        return follow(weights, voted_labels(weights, nodes, len(self.roots)), nodes, self.roots)


def cut_regions(
    pixels: Pixels, spectral: np.ndarray, clusters: int, regularisation: float, rng: np.random.Generator
) -> Regions | None:
    """None unless a candidate clearly beats the nodes' ``spectral`` labels."""
    views, graphs, grids = pixels.smooth[:, pixels.nodes], [], []
    for plain, smooth, points in zip(pixels.plain, pixels.smooth, views, strict=True):
        grids.append(_grid_graph(plain, smooth, pixels))
        graphs.append(blend([Graph(neighbour_graph(points, len(points) / clusters)), grids[-1]], np.ones(2)))
    grid, whole = blend(grids, np.ones(len(grids))), blend(graphs, np.ones(len(graphs)))
    candidates = [kmeans(points, clusters, rng, restarts=3) for points in views]
    for graph in (*graphs, whole):
        cuts = (CUTTERS[name](graph, clusters, regularisation, rng) for name in _CUTTERS)
        candidates += [polish(graph, labels) for labels in cuts if labels is not None]
    candidates = [in_order(labels) for labels in candidates if len(np.unique(labels)) == clusters]
    energies = np.array([energy(labels, grid, views) for labels in (*candidates, spectral)])
    if energies.min() > energies[-1] - GAIN:
        return None
    excess = (energies[:-1] - energies.min()) / TEMPERATURE
    voters = excess < _OUTVOTED
    labels = in_order(Ballot(np.array(candidates)[voters], np.exp(-excess[voters])).consensus())
    for _ in range(_POLISHES):
        labels = polish(grid, labels)
    support = Ballot(np.array(candidates), np.exp(-excess / _OUTVOTED)).support(labels)
    leaves, parents = split_tree(whole, labels)
    gains = np.repeat(1 / np.maximum(views.std(axis=(1, 2)), 1e-20), views.shape[2])
    roots = np.array([leaves[labels == label].min() for label in range(clusters)])
    return Regions(gains, np.hstack(list(views)) * gains, labels, support, leaves, parents, roots)


def energy(labels: np.ndarray, grid: Graph, views: np.ndarray) -> float:
    """Lower for clusters with short borders that follow the image's edges, and with alike pixels."""
    residuals = views - [centroids(points, labels, labels.max() + 1)[0][labels] for points in views]
    scatter = np.log(np.square(residuals).sum(axis=(1, 2)) + 1e-9).mean()
    return grid.crossing(labels)[0] + SCATTER * float(scatter)


def _grid_graph(plain: np.ndarray, smooth: np.ndarray, pixels: Pixels) -> Graph:
    """Each pixel stands for its nearest node. Neighbours link their nodes, weakly if an edge parts them."""
    parts = np.array_split(smooth, 1 + len(smooth) // 1024)
    ends = np.concatenate([nearest(part, smooth[pixels.nodes]) for part in parts])[pixels.pairs]
    weights = np.exp(-np.square(np.subtract(*plain[pixels.pairs])).sum(axis=1)) * (ends[0] != ends[1])
    matrix = sp.csr_array((weights, tuple(ends)), (len(pixels.nodes),) * 2)
    return Graph(matrix + matrix.T)
