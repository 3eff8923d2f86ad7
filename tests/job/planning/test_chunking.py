"""Labels depend on the values alone: not on how they are stored, nor on where they are solved."""

from dataclasses import replace

import numpy as np
import pytest

import mwee_dask
from mwee_dask.job import context
from mwee_dask.job.planning import memory, plan
from mwee_dask.maths.scores import scores

pytestmark = pytest.mark.parametrize("dictionary", ["full", "90"])
STORES = {
    "one chunk": {"chunks": (240, 24)},
    "odd rows": {"chunks": (7, 24)},
    "columns": {"chunks": (240, 1)},
    "tiny": {"chunks": (4, 5)},
    "sharded": {"chunks": (20, 8), "shards": (80, 24)},
    "v2": {"chunks": (50, 10), "zarr_format": 2, "order": "F"},
}


def labels_of(job, dictionary, name, *more, input=None):
    result = job.submit("--dictionary", dictionary, "--out", job.folder / name, "--json", *more, input=input)
    assert not list(job.folder.glob(f"{name}/work/*/input"))
    return mwee_dask.load(result.json["run"]).labels


def test_any_chunking_and_type(job, dictionary, monkeypatch):
    monkeypatch.undo()  # Back to the real grid, which looks at the chunks.
    samples = np.rint(10 * job.samples)
    expected = labels_of(job, dictionary, "plain", input=job.store(samples))
    assert scores(job.classes, expected)["accuracy"] == 1
    for name, options in STORES.items():
        path = job.store(samples, config={"write_empty_chunks": True}, **options)
        assert np.array_equal(labels_of(job, dictionary, name, input=path), expected), name
    for dtype in ("i2", "f2", ">f8"):
        path = job.store(samples.astype(dtype))
        assert np.array_equal(labels_of(job, dictionary, dtype[-2:], input=path), expected), dtype


def test_any_number_of_blocks_and_workers(job, dictionary, monkeypatch):
    expected = labels_of(job, dictionary, "one thread", "--threads", 1)
    assert np.array_equal(labels_of(job, dictionary, "three", "--threads", 3), expected)
    if dictionary == "full":
        assert np.array_equal(labels_of(job, dictionary, "processes", "--workers", 2), expected)
    monkeypatch.undo()  # Back from small blocks to one.
    assert np.array_equal(labels_of(job, dictionary, "one block"), expected)


def test_a_streamed_dictionary_gives_the_held_ones_result(job, dictionary, monkeypatch):
    def tight(needs, worker):
        return replace(memory.batching(needs, worker), read_rows=25, batch=11, fetch_limit=needs.working_set)

    expected = labels_of(job, dictionary, "held")
    for module in (context, plan):
        monkeypatch.setattr(module, "batching", tight)
    assert job.submit("--dry-run", "--json").json["dictionary"]["streamed"]
    assert np.array_equal(labels_of(job, dictionary, "streamed"), expected)
    held, streamed = (mwee_dask.load(job.folder / name).coefficients for name in ("held", "streamed"))
    assert abs(held - streamed).max() < 0.05
