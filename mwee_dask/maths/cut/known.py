"""Let a few samples of known class steer a cut."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.axes import principal_axes, whitening
from mwee_dask.maths.cut.graph import Graph, blend
from mwee_dask.maths.cut.neighbours import ridge_graph
from mwee_dask.maths.cut.partitions import membership
from mwee_dask.maths.sketches import unit_rows

#: A label fades by this factor along each link.
_FADING, _STEPS = 0.93, 40
#: Links between clusters keep at least this share of their weight.
_LEAST_CROSSING = 0.01
#: The floor of the filter that the known samples give, and the least dimensions that it keeps.
_FLOOR, _DIMENSIONS = 2.0, 40


class Known(NamedTuple):
    """Samples whose classes the user gave: the atom that each is, or is nearest to, and its class from 0."""

    atoms: np.ndarray
    classes: np.ndarray

    @property
    def n_classes(self) -> int:
        return int(self.classes.max(initial=-1)) + 1

    def at(self, places: np.ndarray) -> "Known":
        """With each atom's place among some nodes, which is -1 for one that has none."""
        return Known(places[self.atoms], self.classes)


def steered(
    graph: Graph, labels: np.ndarray, known: Known, exact: bool, components: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """New labels, of which the first are the known classes, and each node's support for its own.

    The classes spread from the known nodes along the graph. Links between the clusters count as far as the
    known nodes contradict those. Clusters without known nodes stay as further classes; if ``exact``, so many
    do that the number of clusters is kept. ``components`` are the nodes' coordinates, if there are any.
    """
    clusters, seen = int(labels.max()) + 1, known.atoms >= 0
    nodes, classes = known.atoms[seen], known.classes[seen]
    table = sp.csr_array((np.ones(len(nodes)), (labels[nodes], classes)), (clusters, known.n_classes))
    counts = table.sum(axis=1)
    further = max(clusters - known.n_classes, 0) if exact else np.count_nonzero(counts == 0)
    others = np.sort(np.lexsort((-np.bincount(labels), counts))[:further])

    sources = np.zeros((graph.size, known.n_classes + further), np.float32)
    sources[nodes, classes] = 1
    sources[:, known.n_classes :] = labels[:, None] == others
    sources /= np.maximum(sources.sum(axis=0), 1)
    if components and len(nodes) > len(np.unique(classes)):
        graph = blend([graph, _filtered_graph(components, nodes, classes, clusters)], np.ones(2))
    contradicted = 1 - table.max(axis=1).sum() / max(len(nodes), 1)
    mass = _diffused(graph, labels, max(contradicted, _LEAST_CROSSING), sources)

    found = mass.argmax(axis=1).astype(np.int32)
    found[nodes] = classes
    for empty in np.flatnonzero(np.bincount(found, minlength=mass.shape[1]) == 0):
        spare = np.flatnonzero(np.bincount(found)[found] > 1)
        found[spare[mass[spare, empty].argmax()]] = empty
    support = mass[np.arange(graph.size), found] / np.maximum(mass.sum(axis=1), 1e-30)
    support[nodes] = 1
    return found, np.sqrt(support)


def _filtered_graph(
    components: list[np.ndarray], nodes: np.ndarray, classes: np.ndarray, clusters: int
) -> Graph:
    """In a view that plays down what varies among known samples of one class."""
    points = np.hstack([part / np.float32(np.linalg.norm(part) or 1) for part in components])
    members = membership(classes, classes.max() + 1)
    means = members.T @ points[nodes] / np.maximum(members.sum(axis=0), 1)[:, None]
    offsets = points[nodes] - means[classes]
    points = points @ whitening(offsets.T @ offsets, _FLOOR)
    points = points @ principal_axes(points, max(_DIMENSIONS, 2 * clusters + 10))[1].T
    return Graph(
        ridge_graph(unit_rows(points) if points.shape[1] >= _DIMENSIONS else points, len(points) / clusters)
    )


def _diffused(graph: Graph, labels: np.ndarray, crossing: float, sources: np.ndarray) -> np.ndarray:
    """How much of each column of ``sources`` reaches each node, for each unit of its degree."""
    matrix = graph.matrix.copy()
    matrix.data[labels[matrix.indices] != np.repeat(labels, np.diff(matrix.indptr))] *= crossing
    inverse = 1 / np.maximum(matrix.sum(axis=1), 1e-6)[:, None]
    mass = start = sources * inverse
    for _ in range(_STEPS):
        mass = start + _FADING * inverse * (matrix @ mass)
    return mass
