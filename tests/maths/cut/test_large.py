"""The cut that grows with the links."""

import numpy as np
import pytest
import scipy.sparse as sp

from mwee_dask.maths.cut.cuts import Nodes
from mwee_dask.maths.cut.decision import Request
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.known import Known
from mwee_dask.maths.cut.large import large_cut
from mwee_dask.maths.cut.pieces import Pieces, code_length
from mwee_dask.maths.scores import scores


def planted(sizes, stray):
    """Each node has 8 links, of which this share go anywhere."""
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    rows = np.repeat(np.arange(len(truth)), 8)
    inside = np.searchsorted(truth, truth[rows]) + rng.integers(np.asarray(sizes)[truth[rows]])
    columns = np.where(rng.random(len(rows)) < stray, rng.integers(len(truth), size=len(rows)), inside)
    links = sp.csr_array(((rows != columns).astype(np.float32), (rows, columns)), (len(truth),) * 2)
    return links + links.T, truth


def cut_of(matrix, bounds, known=None):
    rng = np.random.default_rng(0)
    nodes = Nodes(np.arange(500), rng.standard_normal((500, 64), np.float32), np.ones(500), None, map)
    return large_cut(matrix, nodes, Request(bounds, 0.3, rng, known), few=True)


@pytest.mark.parametrize("bounds", [(300, 300), (1, 100_000), (200, 400)])
def test_many_unequal_classes(bounds):
    matrix, truth = planted(np.geomspace(100, 10, 300).astype(int), 0.1)
    cut = cut_of(matrix, bounds)
    assert scores(truth, cut.atoms.labels)["accuracy"] > 0.99
    assert cut.evidence["structured"]
    assert cut.evidence["levels"][0]["clusters"] == pytest.approx(300, abs=5)
    leaves = cut.atoms.leaves
    while (finer := leaves >= cut.clusters).any():
        leaves = np.where(finer, cut.parents[leaves], leaves)
    assert np.array_equal(leaves, cut.roots[cut.atoms.labels])


@pytest.mark.parametrize("bounds", [(4, 4), (1, 100_000)])
def test_a_rare_class_beside_large_ones(bounds):
    matrix, truth = planted([3000, 3000, 3000, 12], 0.002)
    assert scores(truth, cut_of(matrix, bounds).atoms.labels)["accuracy"] == 1


def test_a_graph_without_groups():
    matrix = planted([5000], 1)[0]
    assert cut_of(matrix, (1, 100_000)) is None
    assert not cut_of(matrix, (200, 200)).evidence["structured"]


@pytest.mark.parametrize("clusters", [150, 2999])
def test_any_count_is_met(clusters):
    assert cut_of(planted([10] * 300, 0)[0], (clusters, clusters)).clusters == clusters


def test_known_classes_name_the_clusters():
    matrix, truth = planted([20] * 200, 0.05)
    cut = cut_of(matrix, (200, 200), Known(np.arange(150)[::-1] * 20, np.arange(150)))
    assert np.mean(cut.atoms.labels[:3000] == 149 - truth[:3000]) > 0.99
    assert set(cut.atoms.labels[3000:]) == set(range(150, 200))


def test_pieces_measure_a_cut_as_their_graph_does():
    matrix, truth = planted([40] * 10, 0.2)
    graph, pieces = Graph(matrix), np.arange(400) // 8
    small = Pieces(graph, pieces)
    assert code_length(small, truth[::8]) == pytest.approx(code_length(graph, truth), abs=1e-5)
    assert small.crossing(truth[::8]) == pytest.approx(graph.crossing(truth), abs=1e-5)
