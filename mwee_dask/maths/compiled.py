"""How hot loops are compiled. ``NUMBA_DISABLE_JIT=1`` runs the same code as plain NumPy."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable)

# Reordering sums lets loops use vector instructions. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


class _CheckedFiles:
    """A function's cache files, where damage or a full disk costs a compilation and nothing more.

    Numba trusts these files: an empty one raises in every later run, and a flipped bit is executed.
    """

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # A damaged pickle raises errors of every class.
            checksum, content = self._files.load((key, "checked"))
            if checksum == zlib.crc32(content):
                stored_key, data = pickle.loads(content)
                return data if stored_key == key else None
        return None

    def save(self, key: Any, data: Any) -> None:
        content = dumps((key, data))
        entry = (key, "checked"), (zlib.crc32(content), content)
        try:
            self._files.save(*entry)
        except Exception:  # Saving reads the index first.
            with suppress(OSError):
                self.flush()
                self._files.save(*entry)


def compiled(function: Function) -> Function:
    """Compile without the GIL, and keep the machine code beside the package or in the user's cache."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        dispatcher: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No writable folder at all: compile in each process.
        return cast(Function, numba.njit(**options)(function))
    # Numba has no public way in. If these names go, its own cache serves and test_cache.py fails.
    with suppress(AttributeError):
        dispatcher._cache._cache_file = _CheckedFiles(dispatcher._cache._cache_file)
    return cast(Function, dispatcher)


@compiled
def warm_up() -> None:
    """The first compiled call in a process also sets Numba up, so it is best made while waiting."""
