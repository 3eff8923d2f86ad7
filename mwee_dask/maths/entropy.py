"""Renyi entropy estimators for 1-D and 2-D signals, in nats. Equation numbers are the MWEE paper's.

``sigma`` is the standard deviation of the Gaussian kernel, in the signal's units.
"""

import numpy as np
from numpy.typing import ArrayLike

from mwee_dask.errors import InputError
from mwee_dask.maths.prepare.noise import MIN_WINDOW, parzen_window

#: Values whose kernels are laid on the grid at a time.
_CHUNK = 2**13
#: A Gaussian is under 1e-13 of its peak beyond this many standard deviations.
_REACH = 8


def renyi_entropy(signal: ArrayLike, sigma: float, *, order: float = 2.0) -> float:
    """Renyi's entropy (9) of the Parzen estimate (10), which takes the entries to be i.i.d."""
    return _entropy(_checked(signal, sigma).ravel() / sigma, order) + float(np.log(sigma))


def piecewise_entropy(signal: ArrayLike, pieces: ArrayLike, sigma: float, *, order: float = 2.0) -> float:
    """The piecewise entropy (11): each piece's Renyi entropy, weighted by its size.

    ``pieces`` has the signal's shape, and names the piece that each entry belongs to.
    """
    values, pieces = _checked(signal, sigma), np.asarray(pieces)
    if pieces.shape != values.shape:
        raise InputError(f"pieces has shape {pieces.shape}, but the signal has shape {values.shape}")
    _, piece, sizes = np.unique(pieces.ravel(), return_inverse=True, return_counts=True)
    parts = np.split(values.ravel()[np.argsort(piece)], np.cumsum(sizes)[:-1])
    return float(np.average([renyi_entropy(part, sigma, order=order) for part in parts], weights=sizes))


def weighted_entropy(signal: ArrayLike, sigma: float, *, window: float | None = None) -> float:
    """The weighted Parzen estimate (17) of the piecewise entropy of order 2. It needs no pieces.

    ``window`` is ``sigma_w^2`` of (16); by default the paper's ``N / 1000`` but at least 1.
    """
    return float(-np.log(_local_potentials(signal, sigma, window)).mean())


def relaxed_entropy(signal: ArrayLike, sigma: float, *, window: float | None = None) -> float:
    """The relaxation (26) that MWEE minimises: a lower bound on ``weighted_entropy``."""
    return float(-np.log(_local_potentials(signal, sigma, window).mean()))


def _checked(signal: ArrayLike, sigma: float) -> np.ndarray:
    values = np.asarray(signal)
    if values.dtype.kind not in "biuf":
        raise InputError(f"the signal must hold real numbers, not {values.dtype}")
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"the signal must be 1-D or 2-D and not empty, but has shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"the signal is not finite at {np.argwhere(~np.isfinite(values))[0].tolist()}")
    _require_positive("sigma", sigma)
    return values.astype(np.float64)


def _require_positive(name: str, value: float) -> None:
    if not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number, not {value}")


def _kernel(difference: np.ndarray) -> np.ndarray:
    return np.exp(difference**2 / -2) / np.sqrt(2 * np.pi)


def _without_gaps(values: np.ndarray, reach: float) -> np.ndarray:
    """Values from ``reach`` up, with the gaps that no kernel crosses closed.

    That changes no integral, and bounds its grid however far apart the values lie.
    """
    distinct, place = np.unique(values, return_inverse=True)
    return np.cumsum([reach, *np.minimum(np.diff(distinct), 2 * reach)])[place]


def _entropy(values: np.ndarray, order: float) -> float:
    """(9) for a kernel of width 1, by the trapezoid rule, whose error falls exponentially for such a sum."""
    _require_positive("order", order)
    if order == 1:
        raise InputError("Renyi's entropy is not defined for order 1")
    reach, step = _REACH / np.sqrt(min(order, 1)), 0.25 / np.sqrt(max(order, 1))
    values, counts = np.unique(_without_gaps(values, reach), return_counts=True)
    offsets = np.arange(-int(reach / step), int(reach / step) + 1)
    density = np.zeros(int(values[-1] / step) + len(offsets))
    for start in range(0, len(values), _CHUNK):
        span = slice(start, start + _CHUNK)
        nodes = (values[span] / step).astype(np.int64)[:, None] + offsets
        np.add.at(density, nodes, counts[span, None] * _kernel(nodes * step - values[span, None]))
    peak = density.max()
    return float(
        (np.log(step * np.sum((density / peak) ** order)) + order * np.log(peak / counts.sum())) / (1 - order)
    )


def _local_potentials(signal: ArrayLike, sigma: float, window: float | None) -> np.ndarray:
    """The integral of the squared local density (15) at each place.

    The window is separable, so the densities at one level of the trapezoid rule are two small products.
    """
    values = _without_gaps(np.atleast_2d(_checked(signal, sigma)) / sigma, _REACH)
    window = max(MIN_WINDOW, values.size / 1000) if window is None else window
    _require_positive("window", window)
    down, across = (parzen_window(length, window) for length in values.shape)
    total, step = np.zeros(values.shape), 0.5
    for level in np.arange(0, values.max() + _REACH, step):
        total += (across @ (down @ _kernel(values - level)).T).T ** 2
    return total * step / sigma
