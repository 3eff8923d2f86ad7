"""How hot loops are compiled. ``NUMBA_DISABLE_JIT=1`` runs the same code as plain NumPy."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Reordering sums lets loops use vector instructions. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: Function) -> Function:
    """Compile without the GIL, and keep the machine code beside the package or in the user's cache."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No writable folder at all: compile in each process.
        return cast(Function, numba.njit(**options)(function))


@compiled
def warm_up() -> None:
    """The first compiled call in a process also sets Numba up, so it is best made while waiting."""
