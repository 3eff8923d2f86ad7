import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from mwee_dask.maths.cut.communities import polish
from mwee_dask.maths.cut.consensus import Ballot
from mwee_dask.maths.cut.cutters import CUTTERS
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.hierarchy import Hierarchy
from mwee_dask.maths.cut.neighbours import ridge_graph
from mwee_dask.maths.cut.outliers import find_suspects
from mwee_dask.maths.cut.partitions import rand_index
from mwee_dask.maths.cut.spectral import embed
from mwee_dask.maths.cut.tree import split_tree
from mwee_dask.maths.exemplars import choose_exemplars
from mwee_dask.maths.prepare.copies import originals, signatures
from mwee_dask.maths.scores import scores
from mwee_dask.maths.sketches import unit_rows
from mwee_dask.maths.top_k import top_k_sparse

quick = settings(max_examples=25, deadline=None, derandomize=True)


def random_graph(size, density, seed):
    graph = sp.random_array((size, size), density=density, rng=np.random.default_rng(seed), format="csr")
    return sp.csr_array(sp.triu(graph, 1) + sp.triu(graph, 1).T)


def planted(sizes, seed, leak=0.05):
    within = sp.block_diag([random_graph(size, 0.5, seed + k) for k, size in enumerate(sizes)], format="csr")
    truth = np.repeat(range(len(sizes)), sizes)
    return Graph(within + leak * random_graph(len(truth), 0.05, seed)), truth


def test_the_embedding_finds_every_copy_of_a_repeated_eigenvalue():
    graph = sp.block_diag([random_graph(60, 0.2, 0)] * 7, format="csr")
    values, vectors = embed(graph, 10, 0, np.random.default_rng(0))
    scale = graph.sum(axis=1) ** -0.5
    np.testing.assert_allclose(
        values, np.linalg.eigvalsh(graph.toarray() * np.outer(scale, scale))[:-11:-1], atol=2e-3
    )
    points = unit_rows(vectors[:, :7])
    np.testing.assert_allclose(points @ points.T, np.kron(np.eye(7), np.ones((60, 60))), atol=0.02)


@quick
@given(st.integers(5, 25), st.integers(1, 5), st.integers(0, 99))
def test_the_hierarchy_is_greedy_average_linkage(size, clusters, seed):
    graph = random_graph(size, 1, seed)
    weights, groups = graph.toarray(), [[node] for node in range(size)]
    while len(groups) > clusters:
        pairs = [(a, b) for a in groups for b in groups if a < b]
        a, b = max(pairs, key=lambda p: weights[np.ix_(*p)].sum() / weights[p[0]].sum() / weights[p[1]].sum())
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    labels = Hierarchy(Graph(graph)).cut(clusters)
    assert {frozenset(np.flatnonzero(labels == k)) for k in range(clusters)} == set(map(frozenset, groups))


@quick
@given(st.integers(2, 8), st.integers(0, 99))
def test_every_cutter_finds_planted_classes(classes, seed):
    graph, truth = planted([40] * classes, seed)
    for name, cut in CUTTERS.items():
        labels = polish(graph, cut(graph, classes, 0.3, np.random.default_rng(seed)))
        assert scores(truth, labels)["accuracy"] > 0.95, name


@quick
@given(st.integers(2, 6), st.integers(0, 99))
def test_the_next_eigenvalue_of_separate_classes_is_the_laplacians(classes, seed):
    graph, truth = planted([30] * classes, seed, leak=0)
    scale = graph.degrees**-0.5
    spectrum = 1 - np.linalg.eigvalsh(graph.matrix.toarray() * np.outer(scale, scale))[::-1]
    assert graph.next_eigenvalue(truth) == pytest.approx(spectrum[classes], abs=0.02)


@quick
@given(st.integers(1, 5), st.integers(0, 99))
def test_the_trees_levels_nest_and_hold_the_cut(classes, seed):
    graph, truth = planted([12] * classes, seed)
    leaves, parents = split_tree(graph, truth)
    labels = leaves
    for count in range(len(parents), 0, -1):
        labels = np.where(labels == count, parents[count % len(parents)], labels)
        assert len(set(labels)) == count
        assert count != classes or adjusted_rand_score(truth, labels) == 1


@quick
@given(st.integers(0, 99))
def test_the_consensus_follows_the_weight_and_marks_disputed_nodes(seed):
    rng, truth = np.random.default_rng(seed), np.repeat(range(4), 30)
    renamed = [rng.permutation(4)[truth] for _ in range(3)]
    for number, labels in enumerate(renamed):
        labels[number] = labels[-1]
    ballot = Ballot(np.array([*renamed, rng.integers(4, size=120)]), np.array([1, 1, 1, 0.1]))
    labels = ballot.consensus()
    assert adjusted_rand_score(truth, labels) == 1
    assert set(np.argsort(ballot.support(labels))[:3]) == {0, 1, 2}
    assert rand_index(truth, renamed[0]) == pytest.approx(adjusted_rand_score(truth, renamed[0]))


def test_the_ridge_graph_has_the_weights_of_an_affine_ridge_fit():
    points = np.random.default_rng(0).normal(size=(9, 5)).astype(np.float32)
    expected = np.zeros((9, 9))
    for row in range(9):
        offsets = np.delete(points, row, axis=0) - points[row]
        gram = offsets @ offsets.T
        weights = np.linalg.solve(gram + 0.1 * np.trace(gram) / 8 * np.eye(8), np.ones(8))
        weights[weights < 0.1 * weights.max()] = 0
        expected[row] = np.insert(weights / np.linalg.norm(weights), row, 0)
    np.testing.assert_allclose(ridge_graph(points, 8).toarray(), expected + expected.T, atol=1e-4)


@quick
@given(st.integers(1, 6), st.integers(0, 99))
def test_strongest_keeps_each_rows_largest(count, seed):
    dense = np.random.default_rng(seed).normal(size=(8, 9)) * (np.arange(9) < np.arange(8)[:, None])
    expected = np.where(np.abs(dense) >= np.sort(np.abs(dense), axis=1)[:, [-count]], dense, 0)
    np.testing.assert_array_equal(top_k_sparse(sp.csr_array(dense), count).toarray(), expected)


@quick
@given(st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 5)), min_size=2, max_size=60))
def test_scores_match_scikit_learn(pairs):
    truth, labels = np.array([(0, 0), (1, 1), *pairs]).T
    found, (truth, labels) = scores(truth, labels), (truth[truth >= 0], labels[truth >= 0])
    table = np.array([[np.sum((truth == t) & (labels == k)) for k in range(6)] for t in range(5)])
    assert found["accuracy"] == pytest.approx(table[linear_sum_assignment(-table)].sum() / len(truth))
    assert found["nmi"] == pytest.approx(normalized_mutual_info_score(truth, labels), abs=1e-9)
    assert found["ari"] == pytest.approx(adjusted_rand_score(truth, labels), abs=1e-9)


@pytest.mark.parametrize(("affine", "expected"), [(False, [0, 1, 2]), (True, [0, 1, 2, 4])])
def test_a_negated_row_is_a_copy_unless_affine(affine, expected):
    rows = unit_rows(np.random.default_rng(0).normal(size=(3, 20))).astype(np.float32)
    rows = np.vstack([rows, rows[0] + 1e-6, -rows[1], rows[2]])
    assert originals(signatures(rows, affine)).tolist() == expected


def test_exemplars_seek_out_a_small_cluster():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(size=(count, 5)) @ rng.normal(size=(5, 40)) for count in (1000, 1000, 10)])
    chosen = choose_exemplars(unit_rows(rows).astype(np.float32), 200, rng)
    assert len(set(chosen)) == 200
    assert np.count_nonzero(chosen >= 2000) >= 5  # By chance there would be 1.


def test_small_groups_of_outliers_are_suspect_and_an_unusual_class_is_not():
    sizes, typical = [50, 50, 50, 50, 12, 12, 12], [1, 1, 1, 0.5, 0.3, 0.7, 1]
    graph = sp.block_diag([random_graph(size, 0.6, size) for size in sizes], format="csr")
    graph += 0.01 * random_graph(sum(sizes), 0.02, 0)
    suspects = find_suspects(graph, np.repeat(typical, sizes), 4)
    np.testing.assert_array_equal(suspects, np.arange(sum(sizes)) >= 200)
