"""Robust subspace clustering for data larger than memory."""

import hashlib
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mwee_dask.errors import ClusteringWarning
    from mwee_dask.frontends.estimator import SubspaceClustering
    from mwee_dask.job.descriptions import Run, load
    from mwee_dask.maths import entropy

_RELEASE = "0.2.0"


def _build() -> str:
    """A digest of the source, which is the same for a checkout and for a wheel built from it."""
    package, digest = Path(__file__).parent, hashlib.sha256()
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    for name in sorted(name for name in files if "/." not in f"/{name}"):  # Editors leave hidden copies.
        digest.update(name.encode() + files[name].read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:10]


# Taken at import, so that a worker whose files are upgraded under it still tells which code it runs.
__version__ = f"{_RELEASE}+{_build()}"
__all__ = ["ClusteringWarning", "Run", "SubspaceClustering", "entropy", "load"]

_HOMES = {
    "ClusteringWarning": "errors:ClusteringWarning",
    "Run": "job.descriptions:Run",
    "SubspaceClustering": "frontends.estimator:SubspaceClustering",
    "entropy": "maths.entropy:",
    "load": "job.descriptions:load",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_HOMES[name]}")
