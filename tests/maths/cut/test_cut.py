import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from mwee_dask.maths.cut.exchanges import exchanged
from mwee_dask.maths.cut.hierarchy import Hierarchy
from mwee_dask.maths.cut.outliers import find_suspects
from mwee_dask.maths.cut.partitions import Quality, polish
from mwee_dask.maths.cut.spectral import embed, strongest
from mwee_dask.maths.exemplars import choose_exemplars
from mwee_dask.maths.prepare.copies import originals, signatures
from mwee_dask.maths.scores import scores
from mwee_dask.maths.sketches import unit_rows

quick = settings(max_examples=25, deadline=None, derandomize=True)


def random_graph(size, density, seed):
    graph = sp.random_array((size, size), density=density, rng=np.random.default_rng(seed), format="csr")
    return sp.csr_array(sp.triu(graph, 1) + sp.triu(graph, 1).T)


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
    labels = Hierarchy(graph).cut(clusters)
    assert {frozenset(np.flatnonzero(labels == k)) for k in range(clusters)} == set(map(frozenset, groups))


@quick
@given(st.integers(3, 8), st.integers(0, 99))
def test_exchanges_mend_a_split_and_a_merger(classes, seed):
    truth = np.repeat(range(classes), [200] + [30] * (classes - 1))
    graph = sp.block_diag([random_graph(size, 12 / size, seed) for size in np.bincount(truth)], format="csr")
    graph += 0.05 * random_graph(len(truth), 0.02, seed)
    wrong = np.where(np.arange(len(truth)) < 80, 1, np.where(truth == 1, 2, truth))
    mended = exchanged([graph], wrong, lambda labels: Quality(graph, labels).mixing)
    assert scores(truth, polish(graph, mended))["accuracy"] > 0.99


@quick
@given(st.integers(1, 6), st.integers(0, 99))
def test_strongest_keeps_each_rows_largest(count, seed):
    dense = np.random.default_rng(seed).normal(size=(8, 9)) * (np.arange(9) < np.arange(8)[:, None])
    expected = np.where(np.abs(dense) >= np.sort(np.abs(dense), axis=1)[:, [-count]], dense, 0)
    np.testing.assert_array_equal(strongest(sp.csr_array(dense), count).toarray(), expected)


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
