"""Shared steps of the readers' tests."""

import pickle

import numpy as np
import pytest
from zarr.storage import MemoryStore

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input


def numbers(*shape, dtype=np.float64):
    return (np.random.default_rng(0).random(shape) * 200 + 1).astype(dtype)


def opened(path, **options):
    return open_input(str(path), ReadOptions(**options))


def rows_of(source):
    """All rows, once the copy, the reopened copy and the direct reading are seen to agree."""
    store, advances = MemoryStore(), []
    rows = source.copy_to(store, advances.append).read(0, source.n_samples)
    assert sum(advances) == source.n_samples
    assert (rows.shape, rows.dtype) == ((source.n_samples, source.layout.size), source.dtype)
    readers = [source.open_copy(store)]
    if source.direct:
        readers.append(
            source.direct if source.direct.in_memory else pickle.loads(pickle.dumps(source.direct))
        )
    for samples in readers:
        cuts = sorted({0, 1, len(rows) // 3, len(rows) - 1, len(rows)})
        pieces = [samples.read(*ends) for ends in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        np.testing.assert_array_equal(np.concatenate(pieces), rows, strict=True)
    return rows


def assert_reads(path, expected, **options):
    source = opened(path, **options)
    np.testing.assert_array_equal(rows_of(source), np.reshape(expected, (len(expected), -1)))
    return source


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        rows_of(opened(path, **options))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def ids_of(source):
    return np.concatenate(list(source.ids(7))).tolist()


def labels_of(source):
    truth = source.truth()
    return [truth.names[code] if code >= 0 else None for code in truth.codes]
