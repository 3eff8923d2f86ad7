"""glibc's heap in a worker that somebody else started. With another C library, this does nothing."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psutil

#: From malloc.h, each with the value to which glibc raises it by itself when nobody has set either.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = (-1, 2**26), (-3, 2**25)
#: Dask starts spilling at this share of a worker's limit, and pauses it soon after.
_CROWDED = 0.7


@cache
def _glibc() -> ctypes.CDLL | None:
    """Dask's nanny makes it return every large temporary to the system, which slows NumPy. Undo that."""
    if platform.libc_ver()[0] != "glibc":
        return None
    library = ctypes.CDLL(None)
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:
        library.mallopt(*_M_TRIM_THRESHOLD)
        library.mallopt(*_M_MMAP_THRESHOLD)
    return library


@contextmanager
def kept_for_task(limit: int) -> Iterator[None]:
    """Freed memory is used again within a task, and returned afterwards if it could pause the worker."""
    library = _glibc()
    try:
        yield
    finally:
        if library and psutil.Process().memory_info().rss > _CROWDED * limit:
            library.malloc_trim(0)
