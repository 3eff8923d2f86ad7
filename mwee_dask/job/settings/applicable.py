"""Options that would have no effect are refused, not ignored."""

from dataclasses import fields

from mwee_dask.errors import InputError
from mwee_dask.job.settings.build import penalty_of
from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout
from mwee_dask.options import flag

_OF_SOME_PENALTIES = ("lambda_rule", "l1_ratio", "neighbours", "exact")
_OF_THE_KERNEL = ("kernel_width", "width_rule")
_OF_THE_OBJECTIVE = ("alpha", "lam", *_OF_THE_KERNEL)


def refuse_unused(given: Method, layout: Layout) -> None:
    """``given`` is the method as the user set it."""
    method, changed = given.resolved(layout), given.given()

    def refuse(names: list[str] | tuple[str, ...], context: str) -> None:
        for name in names:
            if name in changed:
                raise InputError(f"{flag(name)} does not apply {context}")

    chosen = f"with --penalty {given.penalty.name}" if given.penalty.name else f"to --method {given.preset}"
    known = {field.name for field in fields(penalty_of(method))}
    refuse([name for name in _OF_SOME_PENALTIES if name not in known], chosen)
    unweighted = _OF_THE_OBJECTIVE + ("loss",) * (given.loss.name != "squared")
    if method.penalty.name == "threshold":
        refuse((*unweighted, "tolerance"), chosen)
    if method.penalty.name == "l1_admm":
        refuse(["tolerance"], chosen)
    if method.penalty.exact:
        refuse(unweighted, "with --exact")
    if method.loss.name != "welsch":
        refuse(_OF_THE_KERNEL, f"with --loss {method.loss.name}")
    if layout.kind == "flat":
        refuse(["window"], "to flat samples; see --layout")
    if method.preparation.noise in ("none", "iid", "edges", "whitened", "deflated"):
        refuse(["window"], f"with --noise {method.preparation.noise}")
    if method.affine:
        refuse(["normalise"], "with --affine")
