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
SCATTER = 0.04
#: A difference of this much in the energy makes a candidate e times as likely.
TEMPERATURE = 0.008
#: The grid must lower the energy by this much. Where it mends less, it mostly blurs mixed pixels.
GAIN = 0.1
_OUTVOTED, _POLISHES = 5, 3
_CUTTERS = ("diffusion", "communities", "merged pieces", "linked pieces")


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
    candidates, graphs, grids = [], [], []
    for plain, smooth in zip(pixels.plain, pixels.smooth, strict=True):
        points = smooth[pixels.nodes]
        alike = Graph(neighbour_graph(points, len(points) / clusters))
        grids.append(_grid_graph(plain, smooth, pixels))
        graphs.append(blend([alike, grids[-1]], np.ones(2)))
        candidates.append(kmeans(points, clusters, rng, restarts=3))
        for graph in (alike, graphs[-1]):
            cuts = (CUTTERS[name](graph, clusters, regularisation, rng) for name in _CUTTERS)
            candidates += [polish(graph, labels) for labels in cuts if labels is not None]
    candidates = [in_order(labels) for labels in candidates if len(np.unique(labels)) == clusters]
    grid, spectra = blend(grids, np.ones(len(grids))), pixels.plain[0, pixels.nodes]
    energies = np.array([energy(labels, grid, spectra) for labels in (*candidates, spectral)])
    if energies.min() > energies[-1] - GAIN:
        return None
    excess = (energies[:-1] - energies.min()) / TEMPERATURE
    voters = excess < _OUTVOTED
    labels = in_order(Ballot(np.array(candidates)[voters], np.exp(-excess[voters])).consensus())
    for _ in range(_POLISHES):
        labels = polish(grid, labels)
    support = Ballot(np.array(candidates), np.exp(-excess / _OUTVOTED)).support(labels)
    leaves, parents = split_tree(blend(graphs, np.ones(len(graphs))), labels)
    smooth = pixels.smooth[:, pixels.nodes]
    gains = np.repeat(1 / np.maximum(smooth.std(axis=(1, 2)), 1e-20), smooth.shape[2])
    roots = np.array([leaves[labels == label].min() for label in range(clusters)])
    return Regions(gains, np.hstack(list(smooth)) * gains, labels, support, leaves, parents, roots)


def energy(labels: np.ndarray, grid: Graph, spectra: np.ndarray) -> float:
    """Lower for clusters with short borders that follow the image's edges, and with alike spectra."""
    scatter = np.square(spectra - centroids(spectra, labels, labels.max() + 1)[0][labels]).sum()
    return grid.crossing(labels)[0] + SCATTER * float(np.log(scatter / np.square(spectra).sum() + 1e-9))


def _grid_graph(plain: np.ndarray, smooth: np.ndarray, pixels: Pixels) -> Graph:
    """Each pixel stands for its nearest node. Neighbours link their nodes, weakly if an edge parts them."""
    parts = np.array_split(smooth, 1 + len(smooth) // 1024)
    ends = np.concatenate([nearest(part, smooth[pixels.nodes]) for part in parts])[pixels.pairs]
    weights = np.exp(-2 * np.square(np.subtract(*plain[pixels.pairs])).sum(axis=1)) * (ends[0] != ends[1])
    matrix = sp.csr_array((weights, tuple(ends)), (len(pixels.nodes),) * 2)
    return Graph(matrix + matrix.T)
