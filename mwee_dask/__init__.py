"""Robust subspace clustering for data larger than memory."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mwee_dask.frontends.estimator import SubspaceClustering
    from mwee_dask.maths import entropy
    from mwee_dask.storage.result import Run, load

__version__ = "0.1.0"
__all__ = ["Run", "SubspaceClustering", "entropy", "load"]

_HOMES = {
    "Run": "storage.result:Run",
    "SubspaceClustering": "frontends.estimator:SubspaceClustering",
    "entropy": "maths.entropy:",
    "load": "storage.result:load",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_HOMES[name]}")
