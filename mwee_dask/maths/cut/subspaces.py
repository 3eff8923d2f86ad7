"""Subspaces fitted to clusters: to judge a cut, to refit it, and to place samples that have no links."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mwee_dask.maths.axes import leading_axes, principal_axes, small_gram

_RANK, _FOLDS = 24, 4


def _nearly_principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    return leading_axes(rows, count) if min(rows.shape) > 6 * count else principal_axes(rows, count)[1]


def _members(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each cluster that has any, by ascending label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


class SubspaceResidual:
    """The mean over dimensions d of the log residual to the clusters' best d-dimensional affine subspaces."""

    def __init__(self, rows: np.ndarray, clusters: int, most: int = _RANK) -> None:
        self._rows, self._energy = rows, max(float(np.square(rows).sum()), 1e-30)
        self._dimensions = max(0, min(most, rows.shape[1] - 1, len(rows) // (2 * clusters)))
        self._residuals: dict[bytes, np.ndarray] = {}

    def __call__(self, labels: np.ndarray) -> float:
        residuals = np.zeros(self._dimensions + 1)
        for members in _members(labels):
            if (key := members.tobytes()) not in self._residuals:
                rows = self._rows[members]
                spectrum = np.linalg.eigvalsh(small_gram(rows - rows.mean(axis=0)))
                self._residuals[key] = np.cumsum(spectrum)[::-1][: len(residuals)]
            residuals[: len(self._residuals[key])] += self._residuals[key]
        return float(np.log(np.maximum(residuals, 0) / self._energy + 1e-5).mean())


@dataclass(frozen=True)
class Subspaces:
    """Stacked ``axes``. Cluster ``labels[c]`` has those from ``starts[c]`` on."""

    axes: np.ndarray
    starts: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, fits: list[np.ndarray], labels: np.ndarray) -> "Subspaces":
        return cls(np.vstack(fits), np.cumsum([0, *map(len, fits[:-1])]), labels)

    @classmethod
    def fit(cls, rows: np.ndarray, labels: np.ndarray) -> "Subspaces":
        """For labels that are beyond doubt: each cluster's axes, until they hold nearly all of its energy."""
        kept = []
        for members in _members(labels):
            axes = _nearly_principal_axes(rows[members], _RANK)
            energies = np.square(rows[members] @ axes.T).sum(axis=0)
            kept.append(axes[: 1 + np.searchsorted(np.cumsum(energies), 0.95 * energies.sum())])
        return cls.of(kept, np.unique(labels))

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """The cluster that best explains each sketch."""
        return self.labels[np.concatenate([part.argmax(axis=1) for part in self._captured(rows)])]

    def margins(self, rows: np.ndarray) -> np.ndarray:
        """From 0 for a sketch that two clusters explain equally well, to 1 for one that only its own does."""
        best = np.vstack([np.sort(part, axis=1)[:, -2:] for part in self._captured(rows)])
        residuals = np.maximum(1 - best, 1e-7)
        return 1 - residuals[:, -1] / residuals[:, 0]

    def _captured(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows' energies in each subspace, a few rows at a time."""
        step = max(1, 2**22 // len(self.axes))
        for start in range(0, len(rows), step):
            yield np.add.reduceat(np.square(rows[start : start + step] @ self.axes.T), self.starts, axis=1)


def refit(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Subspaces]:
    """Give each row to the cluster whose subspace, fitted without that row, explains it best.

    The subspaces' dimension is the least that moves the fewest rows: cross-validation against the labels.
    """
    groups, rank = _members(labels), max(1, min(_RANK, rows.shape[1] - 1))
    names, folds = labels[[members[0] for members in groups]], np.empty(len(rows), np.int64)
    folds[np.concatenate(groups)] = np.arange(len(rows)) % _FOLDS
    fits = [_nearly_principal_axes(rows[members], 3 * rank) for members in groups]
    most, choice = np.full((len(rows), rank), -1, np.float32), np.zeros((len(rows), rank), np.int64)
    for name, members, axes in zip(names, groups, fits, strict=True):
        # Each fold is fitted within the cluster's leading axes, where that is cheap.
        within, captured = rows @ axes.T, np.zeros_like(most)
        for fold in range(_FOLDS):
            others = members[folds[members] != fold]
            if len(others):
                shares = np.square(within[folds == fold] @ principal_axes(within[others], rank)[1].T)
                captured[folds == fold, : shares.shape[1]] = shares
        np.cumsum(captured, axis=1, out=captured)
        choice[captured > most] = name
        np.maximum(most, captured, out=most)
    dimension = 1 + int((choice == labels[:, None]).sum(axis=0).argmax())
    return choice[:, dimension - 1], Subspaces.of([axes[:dimension] for axes in fits], names)
