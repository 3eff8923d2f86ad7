"""Replace entries far from what the rest of their sample predicts: cosmic rays, hot pixels, glitches.

A robust loss sets a sample's own spikes aside, but not those of the atoms that are to explain it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mwee_dask.maths.axes import leading_axes
from mwee_dask.maths.compiled import compiled
from mwee_dask.maths.sketches import unit_rows

#: A spike is this many times its sample's median residual: 3.4 deviations of Gaussian noise.
#: Tracks have heavier tails of their own.
_FAR, _FAR_ON_TRACKS = 5.0, 10.0
_RANK = 32
#: Each pass fits one in so many axes. With all at once, an early mistake would be fitted and kept.
_GROWTH = (8, 4, 2, 1, 1)
#: Spikes that hold less of the average sample's energy do no harm. Medians alone show about half.
_HARMFUL = 0.2
#: Tracks jump if replacing spikes takes this share off the energy of the average track's steps.
_JUMPY = 0.01
_LEAST_ROWS, _FEW_ROWS, _FITTED_ROWS, _VALUES = 12, 64, 500, 2**16
#: A wide sample's median residual is taken from about this many entries.
_GAUGED = 256
#: Scaled entries are held within float32's range.
_HUGE = 1e15


@dataclass(frozen=True)
class Spikes:
    """Each feature's median and median deviation, and in those units the samples' leading axes."""

    levels: np.ndarray
    spreads: np.ndarray
    axes: np.ndarray
    far: float | np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, tracks: bool = False) -> "Spikes":
        """The rank grows, so that spikes that are still there are not fitted."""
        samples = samples[:: -(-len(samples) // _FITTED_ROWS)]
        fitted = cls._without_axes(samples, _FAR_ON_TRACKS if tracks else _FAR)
        rows = np.empty(samples.shape, np.float32)
        limit = max(1, min(_RANK, samples.shape[1] // 4, len(samples) // 8))
        for rank in (-(-limit // 4), limit):
            for part, out in zip(_parts(samples), _parts(rows), strict=True):
                out[:] = unit_rows(fitted._clean(part)[0])
            fitted = replace(fitted, axes=leading_axes(rows, rank))
        return fitted

    @classmethod
    def _without_axes(cls, samples: np.ndarray, far: float = _FAR) -> "Spikes":
        levels, spreads = [], []
        for part in _parts(samples.T):
            levels.append(_medians(part.astype(np.float64)))
            deviations = np.abs(part - levels[-1])
            spreads.append(_usual_size(deviations) * (_medians(deviations) > 0))
        return cls(np.vstack(levels)[:, 0], np.vstack(spreads)[:, 0], np.empty((0, samples.shape[1])), far)

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Spikes":
        return cls(*(arrays[part.name] for part in fields(cls)))

    def apply(self, samples: np.ndarray) -> np.ndarray:
        """The samples with their spikes replaced. Missing entries stay so, and so do constant samples."""
        mended = samples.astype(np.result_type(samples, np.float32))
        for part in _parts(mended):
            clean, spikes = self._clean(part)
            varied = np.fmin.reduce(part, axis=1) < np.fmax.reduce(part, axis=1)
            places = np.flatnonzero(spikes & varied[:, None])
            part.flat[places] = clean.flat[places] * self.spreads[places % part.shape[1]]
        return mended

    def _clean(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scaled rows without spikes or gaps, and the spikes. A mostly constant feature has none."""
        gains = 1 / np.where(self.spreads > 0, self.spreads, np.nan)
        rows = np.clip(samples * gains, -_HUGE, _HUGE).astype(np.float32, order="C")
        fit = np.tile(np.nan_to_num(self.levels * gains).astype(np.float32), (len(rows), 1))
        step = rows.shape[1] // _GAUGED | 1

        def put_rows_into(fit: np.ndarray) -> np.ndarray:
            bars = self.far * _usual_size(np.abs(rows[:, ::step] - fit[:, ::step]))
            return _keep_close(rows, fit, np.where(bars > 0, bars, np.inf)[:, 0].astype(np.float32))

        for part in _GROWTH if len(self.axes) else ():
            put_rows_into(fit)
            axes = self.axes[: -(-len(self.axes) // part)]
            fit = fit @ axes.T @ axes
        return fit, put_rows_into(fit)

    def shares(self, samples: np.ndarray) -> np.ndarray:
        """Each spike's share of the energy by which its sample departs from the medians; 0 elsewhere."""
        before = np.nan_to_num(samples - self.levels)
        sizes = np.maximum(np.abs(before).max(axis=1, keepdims=True), 1e-300)
        gone = np.square(np.nan_to_num(samples - self.apply(samples)) / sizes)
        whole = np.maximum(np.square(before / sizes).sum(axis=1), gone.sum(axis=1))
        return gone / (whole[:, None] + 1e-30)


def harmful_spikes(samples: np.ndarray) -> Spikes | None:
    """The samples' spikes, if they matter. They may still be the signal, as the strokes of a drawing are."""
    if len(samples) < _LEAST_ROWS:
        return None
    count = int(np.clip(4 * _VALUES // samples.shape[1], _LEAST_ROWS, _FEW_ROWS))
    few = samples[:: -(-len(samples) // count)]
    if Spikes._without_axes(few).shares(few).sum() < len(few) * _HARMFUL / 2:
        return None
    spikes = Spikes.fit(samples)
    return spikes if spikes.shares(few).sum() >= len(few) * _HARMFUL else None


def have_jumps(tracks: np.ndarray) -> bool:
    """For rows of x and y in turn. A jump is small beside a track's position, but not beside its steps."""
    if len(tracks) < _LEAST_ROWS:
        return False
    tracks = tracks.astype(np.float64)
    before, after = (
        np.nansum(np.square(rows[:, 2:] - rows[:, :-2]), axis=1)
        for rows in (tracks, Spikes.fit(tracks, tracks=True).apply(tracks))
    )
    return bool(np.mean((before - after) / (np.maximum(before, after) + 1e-300)) > _JUMPY)


@compiled
def _keep_close(rows: np.ndarray, fit: np.ndarray, bars: np.ndarray) -> np.ndarray:
    """Overwrite ``fit`` with the entries that are within their row's bar of it, and mark those beyond."""
    spikes = np.empty(rows.shape, np.bool_)
    for s in range(len(rows)):
        row, out, marks, bar = rows[s], fit[s], spikes[s], bars[s]
        for j in range(len(row)):
            error = abs(row[j] - out[j])
            marks[j], out[j] = error > bar, row[j] if error <= bar else out[j]
    return spikes


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, min(len(rows), 1 + rows.size // _VALUES) or 1)


def _usual_size(errors: np.ndarray) -> np.ndarray:
    """Exact zeros, of which coarse or sparse data has many, say nothing of it."""
    return _medians(np.where(errors > 0, errors, np.nan))


def _medians(rows: np.ndarray) -> np.ndarray:
    """``[rows, 1]``, without NaN: 0 if there is nothing else. Sorting is far quicker than `np.nanmedian`."""
    middles = np.count_nonzero(~np.isnan(rows), axis=1, keepdims=True) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(rows, axis=1), middles, axis=1))
