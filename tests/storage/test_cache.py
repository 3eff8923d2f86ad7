"""Numba's cache on disk."""

import importlib.util
import sys

import numba
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
SOURCE = "from mwee_dask.maths.compiled import compiled\n\n@compiled\ndef triple(x):\n    return 3 * x\n"


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    """Imports a compiled function afresh, checks its result, and tells whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(SOURCE)

    def call():
        spec = importlib.util.spec_from_file_location("kernel", tmp_path / "kernel.py")
        monkeypatch.setitem(sys.modules, "kernel", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.triple(5) == 15
        return sum(module.triple.stats.cache_hits.values())

    return call


def flipped(content):
    """Inside the machine code, if the file has any."""
    place = content.find(b"\x7fELF") + 100
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "harm",
    [lambda _: b"", lambda content: content[:-20], lambda _: np.random.default_rng(0).bytes(500), flipped],
    ids=["empty", "truncated", "noise", "flipped"],
)
def test_a_damaged_file_is_compiled_again_and_mended(cache_hits, tmp_path, suffix, harm):
    assert cache_hits() == 0
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(harm(path.read_bytes()))
    assert [cache_hits(), cache_hits()] == [0, 1]


def test_a_cache_that_cannot_be_written_is_done_without(cache_hits, tmp_path):
    cache_hits()
    (path,) = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert cache_hits() == 0
