"""What a finished run's working files tell about its samples, for the report, descriptions and ``clean``.

Nothing here reads the input. A file that is missing or damaged raises `DamagedRunError`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.model import Model
from mwee_dask.job.runs.submit import trained_of
from mwee_dask.job.stages.solve import Solved
from mwee_dask.job.stages.write import noise_maps, residuals_of
from mwee_dask.maths.repair import Factors, Repairer, basis_of
from mwee_dask.maths.sketches import sketch
from mwee_dask.storage.result import CHUNK, Run
from mwee_dask.storage.run_folder import RunFolder

#: A cluster's subspace is fitted to this many values at most, within these bounds on its samples.
_FITTED_VALUES, _FITTED_SAMPLES = 2**21, (24, 512)
#: The values that are held at a time, and prepared at a time.
_HELD_VALUES, _PREPARED_VALUES = 2**25, 2**21


def trusted_entries(model: Model, samples: np.ndarray) -> np.ndarray:
    """False for the entries that the run takes as missing, as spikes or as occluded."""
    return model.preparation.apply_with_trust(samples)[1] > 0.5


def repairer_of(model: Model) -> Repairer:
    """A residual condemns an entry only in a run that found corruption. Elsewhere it is the data's own."""
    preparation = model.method.preparation
    masks = preparation.noise == "ipid-masked" or bool(preparation.despike)
    return Repairer(model.layout, masks or model.method.loss.name != "squared")


class RunReader:
    """``pool`` is the ascending row numbers of the samples that the run kept. Methods take rows of it."""

    def __init__(self, run: Run) -> None:
        self.run, self._trained = run, trained_of(run)
        self._work = RunFolder(run.location).work / run.attrs["job"]
        #: As the samples were read. The run may then have found flat ones to be images.
        self.layout = self._trained.layout
        #: One more than the highest label. After ``--match``, some below it may have no cluster.
        self.numbers = len(run.attrs["cluster_sizes"])

    @cached_property
    def _model(self) -> Model:
        """For a run of ``predict`` it lies in another run, which may be gone."""
        return Model(self._trained.work, self.layout)

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        blocks = range(self.run.attrs["blocks"]["total"])
        return [self._work.get(f"survey/{block}", "rows")["rows"] for block in blocks]

    @cached_property
    def pool(self) -> np.ndarray:
        return np.concatenate(self._blocks)

    def members(self, most: int) -> list[np.ndarray]:
        """For each cluster, up to ``most`` of its rows in the pool, spread evenly."""
        labels = self.run.labels[self.pool]
        order = np.argsort(labels, kind="stable")
        groups = np.split(self.pool[order], np.searchsorted(labels[order], np.arange(self.numbers)))
        return [evenly(rows, most) for rows in groups[1:]]

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The samples in these ascending rows, as they were read, a block's share at a time."""
        for block, kept in enumerate(self._blocks):
            if (wanted := np.isin(kept, rows)).any():
                yield self._work.get(f"survey/{block}", "samples")["samples"][wanted]

    def samples(self, rows: np.ndarray) -> np.ndarray:
        """``[rows, features]``, for rows in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        return np.concatenate(list(self.batches(distinct)) or [np.empty((0, self.layout.size))])[places]

    def values(self, member: str, rows: np.ndarray) -> list:
        """A member of the result, such as ``"ids"``, in these rows. It is read a chunk at a time."""
        found: dict[int, Any] = {}
        for start in np.unique(rows // CHUNK) * CHUNK:
            some = rows[(rows >= start) & (rows < start + CHUNK)]
            chunk = self.run.read(member, slice(int(some.min()), int(some.max()) + 1))
            found |= dict(zip(some.tolist(), chunk[some - some.min()].tolist(), strict=True))
        return [found[row] for row in rows.tolist()]

    def sketches(self, rows: np.ndarray, features: int) -> np.ndarray:
        """Narrow unit rows with about the angles that the clustering saw, for ascending rows."""
        preparation, affine = self._model.preparation, self._model.affine
        return np.vstack(
            [
                sketch(preparation.atoms(preparation.apply(part)), affine, features)
                for batch in self.batches(rows)
                for part in np.array_split(batch, min(len(batch), 1 + batch.size // _PREPARED_VALUES))
            ]
        )

    def coefficients(self, rows: np.ndarray) -> sp.csr_array:
        """``[rows, atoms]``, for ascending rows."""
        return self._solved(rows).coefficients

    def _solved(self, rows: np.ndarray) -> Solved:
        block_rows = len(Solved.load(self._work, 0, self._model).usable)
        blocks, places = np.divmod(rows, block_rows)
        return Solved.join(
            [Solved.load(self._work, at, self._model).take(places[blocks == at]) for at in np.unique(blocks)]
        )

    def atom_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The atoms' row numbers in the input that the dictionary came from, and their clusters."""
        return self._model.atom_rows, self._model.cut(self._trained.cut).atoms.labels

    def noise(self, rows: np.ndarray) -> np.ndarray:
        """From 0 to 1, for ascending rows: how far each entry was set aside or else its residual's size."""
        model, samples, solved = self._model, self.samples(rows), self._solved(rows)
        missing = np.isnan(samples)
        if repairer_of(model).robust:
            return np.where(missing, np.nan, noise_maps(model, samples, solved) / 255)
        sizes = model.preparation.noise.per_entry(np.abs(residuals_of(model, samples, solved)))
        sizes = np.where(missing, np.nan, sizes)
        return sizes / max(np.nanquantile(sizes, 0.995), 1e-12)

    def factors(self, clusters: range) -> Iterator[tuple[int, Factors]]:
        """The model of each of these clusters that has samples in the pool, in the input's units."""
        for label, samples, trusted in self._by_cluster(clusters):
            yield label, repairer_of(self._model).fit(samples, trusted)

    def bases(self) -> list[np.ndarray]:
        """Each cluster's subspace, from its repaired samples."""
        found = [np.empty((0, self.layout.size), np.float32)] * self.numbers
        repairer = repairer_of(self._model)
        for label, samples, trusted in self._by_cluster(range(self.numbers)):
            if repairer.robust or not trusted.all():
                samples = np.nan_to_num(repairer.repair(samples, trusted, repairer.fit(samples, trusted)))
            found[label] = basis_of(samples)
        return found

    def _by_cluster(self, clusters: range) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each one's label, samples and trusted entries. Small clusters share a pass over the pool."""
        most = int(np.clip(_FITTED_VALUES // self.layout.size, *_FITTED_SAMPLES))
        members, step = self.members(most), max(1, _HELD_VALUES // (most * self.layout.size))
        for start in range(0, len(clusters), step):
            group = clusters[start : start + step]
            rows = np.concatenate([members[label] for label in group])
            held, labels = self.samples(rows), self.run.labels[rows]
            for label in np.unique(labels).tolist():
                yield label, (samples := held[labels == label]), trusted_entries(self._model, samples)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
