"""Penalties by name. Each is imported when it is first used."""

from dataclasses import fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mwee_dask.maths.solve.penalty import Penalty

PENALTIES = {
    "l1": "l1:L1",
    "l1_admm": "admm:Admm",
    "ridge": "ridge:Ridge",
    "threshold": "threshold:Threshold",
    "trace_lasso": "trace_lasso:TraceLasso",
}


def make_penalty(name: str, **options: Any) -> "Penalty":
    """The penalty called ``name``, with those of the options that it has and that are not None."""
    kind = resolve_name(f"{__name__}.{PENALTIES[name]}")
    return kind(**{f.name: options[f.name] for f in fields(kind) if options.get(f.name) is not None})
