import numpy as np
import pytest

from mwee_dask.maths.cut.known import Known, steered
from tests.maths.cut.test_cut import planted


def test_known_nodes_name_clusters_that_are_right():
    graph, truth = planted([40] * 4, 0)
    labels, support = steered(
        graph, truth, Known(np.array([0, 40, 80, 120]), np.array([2, 0, 3, 1])), True, []
    )
    np.testing.assert_array_equal(labels, np.array([2, 0, 3, 1])[truth])
    assert support.min() > 0.9


def test_known_nodes_mend_a_split_and_a_merger():
    graph, truth = planted([40] * 3, 0)
    wrong, nodes = np.repeat([0, 1, 2], [20, 20, 80]), np.arange(0, 120, 10)
    np.testing.assert_array_equal(steered(graph, wrong, Known(nodes, truth[nodes]), True, [])[0], truth)


@pytest.mark.parametrize("exact", [True, False])
def test_classes_without_known_nodes_come_after_the_known_ones(exact):
    graph, truth = planted([40] * 4, 0)
    labels = steered(graph, truth, Known(np.array([45, 125]), np.array([1, 0])), exact, [])[0]
    np.testing.assert_array_equal(labels, np.array([2, 1, 3, 0])[truth])


def test_every_known_class_keeps_a_cluster():
    graph, truth = planted([40] * 2, 0)
    labels = steered(graph, truth, Known(np.array([0, 0, -1, 50]), np.arange(4)), False, [])[0]
    assert set(labels) == {0, 1, 2, 3}
