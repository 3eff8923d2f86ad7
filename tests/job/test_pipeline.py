"""What the stages promise between them."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.datasets import subspaces
from mwee_dask import SubspaceClustering
from mwee_dask.job import model
from mwee_dask.job.stages import solve

SAMPLES = subspaces(20, 3, 3, 40, 0.01)[0]


@pytest.mark.parametrize(
    ("rows", "more", "cause"),
    [
        (240, ["--dictionary", 4], "raise --dictionary"),
        (240, ["--dictionary", 4, "--dry-run"], "raise --dictionary"),
        (4, [], "copies"),
    ],
)
def test_more_clusters_than_atoms_are_refused_before_the_solve(job, monkeypatch, rows, more, cause):
    monkeypatch.setattr(solve, "solve", lambda *_, **__: pytest.fail("the solve began"))
    job.store(np.tile(job.samples[:rows], (240 // rows, 1)))
    ended = job.submit("--clusters", 5, *more)
    assert ended.status == 2
    assert "cannot make 5 clusters of 4 distinct samples" in ended.last_line and cause in ended.last_line


def test_two_fits_at_once_keep_their_own_models(monkeypatch):
    made, both, usual = [], threading.Barrier(2, timeout=120), solve.solve

    class Counted(model.Model):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(weakref.ref(self))

    def solve_together(*arguments, **more):
        both.wait()
        return usual(*arguments, **more)

    monkeypatch.setattr(model, "Model", Counted)
    monkeypatch.setattr(solve, "solve", solve_together)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: SubspaceClustering(3, method="ssc", alpha=20).fit(SAMPLES), range(2)))
    gc.collect()
    assert [reference() for reference in made] == [None, None]


def test_a_worker_keeps_live_jobs_models_and_drops_abandoned_ones(monkeypatch):
    def model_of(session, work):
        job = SimpleNamespace(session=session, work=work, source="", layout="")
        job.grid = SimpleNamespace(indexed=False)
        return weakref.ref(model.model_of(job))

    monkeypatch.setattr(model, "Model", type("Model", (), {"__init__": lambda *_: None}))
    monkeypatch.setattr(model, "_kept", {})
    first, second = model_of("first", "a"), model_of("second", "b")
    assert first() and second()
    resumed = model_of("resumed", "a")
    assert not first() and second()
    monkeypatch.setattr(model, "_IDLE_SECONDS", -1)
    assert model_of("resumed", "a")() is resumed() and not second()
