"""The index's search, and the solver on what it finds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.many_classes import drawn
from mwee_dask.maths.index.cells import PROBES, closest_cells, search
from mwee_dask.maths.index.coverage import miss_a_class, too_few
from mwee_dask.maths.index.shortlist import Shortlists, without
from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.sketches import unit_rows
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(1, PROBES[0]), st.integers(1, 60))
def test_a_search_of_all_cells_is_exact_whatever_the_sign(seed, cells, size):
    rng = np.random.default_rng(seed)
    queries, keys, centres = (unit_rows(rng.standard_normal((n, 8), np.float32)) for n in (9, size, cells))
    homes = closest_cells(keys, centres, 1)[:, 0]
    parts = [(cell, keys[homes == cell]) for cell in np.unique(homes)]
    found = search(-queries, centres, parts, 5)
    cosines = np.abs(queries @ np.vstack([part for _, part in parts]).T)
    assert np.array_equal(found[:, :size], np.argsort(-cosines, axis=1)[:, :5])
    assert (found[:, size:] == -1).all()


def test_a_list_loses_its_own_atom_or_else_its_last():
    lists = np.array([[4, 7, 9], [4, 7, 9], [4, 7, 9], [4, -1, -1]])
    assert without(lists, np.array([4, 9, -1, -1])).tolist() == [[7, 9], [4, 7], [4, 7], [4, -1]]


@pytest.mark.parametrize(
    ("loss", "gaps", "affine"),
    [
        ("squared", 0, False),
        ("welsch", 0, False),
        ("l1", 0, False),
        ("squared", 0.2, False),
        ("squared", 0, True),
    ],
)
def test_the_solution_is_that_on_the_listed_atoms_alone(loss, gaps, affine):
    rng = np.random.default_rng(0)
    atoms, targets = np.split(drawn(rng.integers(4, size=206), 40, rng), [200])
    observed = rng.random(targets.shape) >= gaps if gaps else None
    targets = targets * observed if gaps else targets
    lists = np.array([rng.permutation(200)[:40] for _ in targets], np.int32)
    lists[0, 30:] = -1
    method = Loss.named(loss), L1(alpha=8, lambda_rule="residual", affine=affine)
    found = solve(targets, Shortlists(atoms, lists), *method, observed=observed).coefficients
    found.resize(len(targets), len(atoms))
    for s, listed in enumerate(lists):
        listed, seen = listed[listed >= 0], observed[s : s + 1] if gaps else None
        alone = solve(targets[s : s + 1], HeldDictionary(atoms[listed]), *method, observed=seen).coefficients
        assert found[[s]].nnz == alone.nnz > 0
        assert np.allclose(found[[s]][:, listed].toarray(), alone.toarray(), atol=1e-3)


@pytest.mark.parametrize(("classes", "expected"), [(10, False), (250, True), (5000, True)])
def test_exemplars_are_too_few_for_many_classes(classes, expected):
    rng = np.random.default_rng(0)
    assert too_few(drawn(rng.integers(classes, size=1000), 64, rng), rng) == expected


def test_strays_are_a_class_only_if_several_explain_each_other():
    rng = np.random.default_rng(0)
    rows = drawn(np.append(rng.integers(5, size=1200), [5] * 40), 64, rng)
    exemplars, usual, rare = np.split(rows, [1000, 1200])
    unrelated = unit_rows(rng.standard_normal((40, 64), np.float32))
    pairs = unit_rows(np.vstack([unrelated, unrelated + 0.01 * rng.standard_normal((40, 64), np.float32)]))
    assert miss_a_class(exemplars, np.vstack([usual, rare]))
    assert not miss_a_class(exemplars, np.vstack([usual, pairs]))
