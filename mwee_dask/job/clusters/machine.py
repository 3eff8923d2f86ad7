"""The cores and memory that this process may use: a container's or a batch job's, not the host's."""

import importlib.util
import runpy
from functools import cache
from pathlib import Path


def cores() -> int:
    import dask.system

    return dask.system.CPU_COUNT


@cache
def memory() -> int:
    """``distributed.system.MEMORY_LIMIT``, without the fifth of a second that its package takes to import."""
    package = importlib.util.find_spec("distributed")
    assert package and package.origin
    return runpy.run_path(str(Path(package.origin).with_name("system.py")))["MEMORY_LIMIT"]
