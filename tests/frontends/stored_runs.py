"""Small finished runs, made through the command line."""

import numpy as np
import pytest
import zarr

import mwee_dask
from mwee_dask.frontends.cli import main

PINNED = ("--noise", "none", "--loss", "squared", "--alpha", "8")


def command(*words):
    """The exit status of ``mwee-dask`` with these arguments."""
    with pytest.raises(SystemExit) as stopped:
        main([str(word) for word in words])
    return stopped.value.code


def subspaces(clusters=3, each=30, shape=(24,), dimension=3, seed=0):
    """Samples sorted by class, with a little noise, and their classes."""
    rng, features = np.random.default_rng(seed), int(np.prod(shape))
    clean = rng.normal(size=(clusters, each, dimension)) @ rng.normal(size=(clusters, dimension, features))
    samples = (clean + 0.02 * rng.normal(size=clean.shape)).reshape(-1, *shape)
    return samples.astype(np.float32), np.repeat(np.arange(clusters), each)


def saved(path, **arrays):
    group = zarr.create_group(path)
    for name, values in arrays.items():
        values = np.asarray(values)
        dtype = str if values.dtype.kind == "U" else values.dtype
        group.create_array(name, shape=values.shape, dtype=dtype, config={"write_empty_chunks": True})[:] = (
            values
        )
    return path


def submitted(source, out, *options):
    assert command("submit", source, "--out", out, "--no-progress", *options) == 0
    return mwee_dask.load(out)
