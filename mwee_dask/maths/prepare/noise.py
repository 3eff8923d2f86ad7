"""Noise models: the filter (30)-(32) and the normalisation that turn samples into atoms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mwee_dask.layout import Layout
from mwee_dask.maths.prepare.edges import Edges

#: The paper's ``N / 1000`` makes W the identity for small N, and the filter would return rounding noise.
MIN_WINDOW = 1.0
#: A local variance never counts as less than this share of the sample's variance.
SCALE_FLOOR = 0.003
#: A row this many times larger than a typical one is no use to the others.
FAR = 100.0
_DENSE_AXIS = 512
_CACHED_VALUES = 2**17


def parzen_window(length: int, variance: float) -> sp.csr_array:
    """The matrix C of (16) along one axis: ``exp(-d^2 / variance)``, each row summing to 1."""
    reach = min(length - 1, int(np.sqrt(25 * variance)))
    offsets = np.arange(-reach, reach + 1)
    window = sp.diags_array(np.exp(-(offsets**2) / variance), offsets=offsets, shape=(length, length))
    return sp.csr_array(sp.diags_array(1 / window.sum(axis=1)) @ window)


@dataclass(frozen=True)
class Prepared:
    """Filtered, normalised samples. Missing entries hold 0, which after the filter is the local mean."""

    rows: np.ndarray
    #: ``[n, N]`` booleans, or None if nothing is missing.
    observed: np.ndarray | None
    #: False for a sample with nothing left to cluster.
    usable: np.ndarray

    def fit_for_atoms(self) -> np.ndarray:
        """Which rows may join the dictionary. Only rows in a common frame can be too far."""
        return self.usable & (_norms(self.rows) < FAR)

    def take(self, index: np.ndarray | slice) -> "Prepared":
        observed = None if self.observed is None else self.observed[index]
        return Prepared(self.rows[index], observed, self.usable[index])


@dataclass(frozen=True)
class NoiseModel:
    """``x -> rowsum(W) x - W x`` with ``W = C^T C``, and then a normalisation.

    ``ipid`` is the paper's model, and ``ipid-scaled`` also divides by the local standard deviation.
    ``iid`` has a uniform W, so it removes each sample's mean; so does ``ipid`` on unordered features.
    ``edges`` replaces the pixels by their `Edges`. ``ipid-masked`` is ``ipid-scaled``, and ``whitened``
    and ``deflated`` are ``none``, with a further step, which a `Preparation` fits.
    """

    name: str
    layout: Layout
    #: ``sigma_w^2`` of (16); by default the paper's ``N / 1000``.
    window: float | None = None
    #: Scale each sample to unit norm "after" the filter, "before" it as the paper does, or "never".
    normalise: str = "after"

    @cached_property
    def _edges(self) -> Edges | None:
        return Edges(self.layout.shape) if self.name == "edges" else None

    @property
    def features(self) -> int:
        """The length of a prepared row."""
        return (self._edges or self.layout).size

    def per_entry(self, values: np.ndarray) -> np.ndarray:
        """Values that belong to the prepared features, moved to the samples' own entries."""
        return self._edges.per_pixel(values) if self._edges else values

    def apply(self, samples: np.ndarray, first: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Prepared:
        """Prepare rows of any numeric type, in which NaN marks a missing entry, a few at a time.

        ``first`` is applied to them before the filter.
        """
        rows = np.empty((len(samples), self.features), np.float32)
        usable = np.empty(len(samples), bool)
        observed = None
        step = max(1, _CACHED_VALUES // samples.shape[1])
        for start in range(0, len(samples), step):
            part = slice(start, start + step)
            rows[part], seen, usable[part] = self._prepare(first(samples[part]))
            if seen is not None:
                observed = np.ones(rows.shape, bool) if observed is None else observed
                observed[part] = seen
        return Prepared(rows, observed, usable)

    def _prepare(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        seen = None
        if samples.dtype.kind == "f":
            missing = np.isnan(samples)
            if missing.any():
                seen, samples = ~missing, np.where(missing, 0, samples)
            if self.normalise != "never" and samples.itemsize > 2:
                # A power of two changes no digit, and keeps squares inside float32's range.
                samples = np.ldexp(samples, -np.frexp(np.abs(samples).max(axis=1, keepdims=True))[1])
        raw = samples.astype(np.float32, order="C")
        rows = self._filter(raw, seen)
        if self.normalise == "never":
            return rows, seen, np.ones(len(rows), bool) if seen is None else seen.any(axis=1)
        before, after = _norms(raw), _norms(rows)
        usable = after > 2e-6 * before
        if self.name in ("ipid-scaled", "ipid-masked"):
            rows = self._divide_by_local_scale(rows, seen)
            before = after = _norms(rows)
        elif self._edges:
            rows, seen = self._edges.describe(rows, seen)
            counts = rows.shape[1] if seen is None else np.maximum(seen.sum(axis=1, keepdims=True), 1)
            rows -= rows.sum(axis=1, keepdims=True) / counts * (True if seen is None else seen)
            before = after = _norms(rows)
            usable &= after > 0
        norms = after if self.normalise == "after" else before
        rows *= np.divide(1, norms, out=np.zeros_like(norms), where=usable)[:, None]
        return rows, seen, usable

    def _filter(self, rows: np.ndarray, seen: np.ndarray | None) -> np.ndarray:
        if self.name in ("none", "whitened", "deflated"):
            return rows
        filtered = rows - self._local_mean(rows, seen)
        filtered *= self._row_sums
        return filtered if seen is None else filtered * seen

    def _divide_by_local_scale(self, rows: np.ndarray, seen: np.ndarray | None) -> np.ndarray:
        squares = rows * rows
        variance = self._local_mean(squares, seen)
        variance += SCALE_FLOOR * squares.mean(axis=1, keepdims=True) + np.float32(1e-30)
        return rows / np.sqrt(variance, out=variance)

    def _local_mean(self, rows: np.ndarray, seen: np.ndarray | None) -> np.ndarray:
        """The W-weighted mean of the observed entries around each entry."""
        mass = self._row_sums if seen is None else np.maximum(self._smooth(seen.astype(np.float32)), 1e-12)
        total = self._smooth(rows)
        total /= mass
        return total

    def _smooth(self, rows: np.ndarray) -> np.ndarray:
        """``W x`` for each row, one axis at a time: W is separable."""
        values, shape = rows, self.layout.shape
        for axis, weights in enumerate(self._axis_weights):
            length, inner = shape[axis], int(np.prod(shape[axis + 1 :]))
            values = values.reshape(-1, length, inner)
            if weights is None:
                values = np.repeat(values.mean(axis=1, keepdims=True), length, axis=1)
            elif inner == 1:
                values = values[:, :, 0] @ weights
            elif isinstance(weights, np.ndarray):
                values = weights @ values
            else:
                values = np.stack([weights @ plane for plane in values])
        return np.ascontiguousarray(values).reshape(rows.shape)

    @cached_property
    def _axis_weights(self) -> list:
        """W along each ordered axis, None where it is uniform. Channels, and x and y, never mix."""
        shape = self.layout.shape[: 2 if self.layout.kind == "image" else 1]
        if self.name in ("iid", "edges") or self.layout.kind == "flat":
            return [None] * len(shape)
        variance = self.window or max(MIN_WINDOW, int(np.prod(shape)) / 1000)
        windows = [parzen_window(length, variance) for length in shape]
        weights = [(window.T @ window).astype(np.float32) for window in windows]
        for matrix in weights:
            matrix.data[matrix.data < 1e-10] = 0  # Their products would be denormal numbers, which are slow.
        return [w.toarray() if w.shape[0] <= _DENSE_AXIS else sp.csr_array(w) for w in weights]

    @cached_property
    def _row_sums(self) -> np.ndarray:
        return self._smooth(np.ones((1, self.layout.size), np.float32))


def _norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(rows, rows))
