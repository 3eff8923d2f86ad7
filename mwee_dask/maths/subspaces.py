"""Subspaces fitted to clusters: to judge a cut, to refit it, and to place samples that have no links."""

from dataclasses import dataclass

import numpy as np

from mwee_dask.maths.sketches import unit_rows

_RANK = 64
#: The ridge weights that a refit chooses from, for each member of a cluster.
_RIDGES = 10 ** -np.arange(1, 4.6, 0.5)


def _small_gram(rows: np.ndarray) -> np.ndarray:
    return (rows @ rows.T if len(rows) <= rows.shape[1] else rows.T @ rows).astype(np.float64)


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most ``count`` squared singular values, from the largest down, and their axes in rows."""
    energies, vectors = np.linalg.eigh(_small_gram(rows))
    count = min(count, max(1, int(np.count_nonzero(energies > 1e-7 * energies[-1]))))
    energies, axes = np.maximum(energies[::-1][:count], 0), vectors[:, ::-1][:, :count].T.astype(np.float32)
    return energies, unit_rows(axes @ rows) if len(rows) <= rows.shape[1] else np.ascontiguousarray(axes)


def _members(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each cluster that has any, by ascending label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


class SubspaceResidual:
    """The mean over dimensions d of the log residual to the clusters' best d-dimensional subspaces."""

    def __init__(self, rows: np.ndarray, clusters: int) -> None:
        self._rows = rows
        self._dimensions = max(1, min(24, rows.shape[1] - 1, len(rows) // (2 * clusters)))
        self._spectra: dict[bytes, np.ndarray] = {}

    def __call__(self, labels: np.ndarray) -> float:
        captured = np.zeros(self._dimensions)
        for members in _members(labels):
            key = members.tobytes()
            if key not in self._spectra:
                self._spectra[key] = np.linalg.eigvalsh(_small_gram(self._rows[members]))[::-1]
            spectrum = self._spectra[key][: self._dimensions]
            captured[: len(spectrum)] += spectrum
        return float(np.log(np.maximum(1 - np.cumsum(captured) / len(labels), 0) + 1e-5).mean())


@dataclass(frozen=True)
class Subspaces:
    """Stacked ``axes``, each shrunk by a ridge. Cluster ``labels[c]`` has those from ``starts[c]`` on."""

    axes: np.ndarray
    starts: np.ndarray
    labels: np.ndarray

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """The cluster that best explains each sketch."""
        step = max(1, 2**22 // len(self.axes))
        parts = (rows[start : start + step] @ self.axes.T for start in range(0, len(rows), step))
        return self.labels[
            np.concatenate([np.add.reduceat(p * p, self.starts, axis=1).argmax(1) for p in parts])
        ]


def refit(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Subspaces]:
    """Give each row to the cluster that explains it best by ridge regression, leaving the row itself out.

    The ridge weight is the one that moves the fewest rows: cross-validation against the given labels.
    """
    least, choice = np.full((len(_RIDGES), len(rows)), np.inf), np.zeros((len(_RIDGES), len(rows)), np.int64)
    groups, fits = _members(labels), []
    for members in groups:
        energies, axes = principal_axes(rows[members], _RANK)
        fits.append((energies, axes))
        shares, ridges = np.square(rows @ axes.T).T, _RIDGES[:, None] * len(members)
        cost = 1 - (energies / (energies + ridges)).astype(np.float32) @ shares
        own = shares[:, members]
        leverage = np.minimum((1 / (energies + ridges)) @ own, 1 - 1e-6)
        cost[:, members] = ridges * leverage / (1 - leverage) + np.maximum(1 - own.sum(axis=0), 0)
        choice[cost < least] = labels[members[0]]
        np.minimum(least, cost, out=least)
    best = int((choice == labels).sum(axis=1).argmax())
    shrunk = [
        axes * np.sqrt(energies / (energies + _RIDGES[best] * len(members)))[:, None].astype(np.float32)
        for members, (energies, axes) in zip(groups, fits, strict=True)
    ]
    starts = np.cumsum([0, *map(len, shrunk[:-1])])
    return choice[best], Subspaces(np.vstack(shrunk), starts, labels[[members[0] for members in groups]])
