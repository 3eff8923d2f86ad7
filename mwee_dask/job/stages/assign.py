"""Give every sample its label, confidence and outlier score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.solve import Solved
from mwee_dask.maths.cut.assignment import Cut, Guide, Labelled, follow, outlier_scores, voted_labels
from mwee_dask.maths.cut.confidence import chance_right
from mwee_dask.maths.cut.spectral import edge_weights
from mwee_dask.maths.sketches import sketch


class Assigned(NamedTuple):
    labels: np.ndarray
    confidence: np.ndarray
    outlier_score: np.ndarray
    #: Each sample's leaf in the tree of levels, and the number of its coefficients.
    leaves: np.ndarray
    lengths: np.ndarray


_TYPES = (np.int32, np.float32, np.float32, np.int32, np.uint16)


def assign_block(job: Job, item: tuple[int, str]) -> Assigned:
    model, (block, cut_name) = model_of(job), item
    rows, cut, solved = job.grid.rows(block), model.cut(cut_name), Solved.load(job.work, block, model)
    found = _by_guide(job, rows, solved, cut, cut.guide) if cut.guide else _by_links(job, rows, solved, cut)
    clusters = int(np.count_nonzero(cut.roots >= 0))  # Their numbers may have gaps.
    confidence = chance_right(found.support, cut.offset, clusters) * (found.labels >= 0)
    scores, lengths = (
        outlier_scores(solved.coefficients, solved.explained, cut),
        np.diff(solved.coefficients.indptr),
    )
    parts = found.labels, confidence, scores, found.leaves, lengths
    return Assigned(*(part.astype(dtype) for part, dtype in zip(parts, _TYPES, strict=True)))


def _by_links(job: Job, rows: range, solved: Solved, cut: Cut) -> Labelled:
    """The label of the atom that a sample is, or else that of its coefficients, or else of its subspace."""
    weights, own = edge_weights(solved.coefficients), np.where(cut.settled[solved.own], solved.own, -1)
    labels, atoms = np.full(len(rows), -1), cut.atoms.take(own)
    if (own >= 0).all():
        return atoms
    if not cut.refitted:
        labels = voted_labels(weights, cut.atoms, cut.clusters)
    labels = np.where(own >= 0, atoms.labels, labels)
    for places, samples in _wanted(job, rows, solved.usable & (labels < 0)):
        labels[places] = cut.subspaces.nearest(_sketches(job, samples))
    found = follow(weights, labels, cut.atoms, cut.roots)
    support = np.where(own >= 0, atoms.support, found.support)
    return Labelled(labels, support, np.where(own >= 0, atoms.leaves, found.leaves))


def _by_guide(job: Job, rows: range, solved: Solved, cut: Cut, guide: Guide) -> Labelled:
    parts = [
        guide.weights(guide.scaling(samples) if guide.scaling else _sketches(job, samples))
        for _, samples in _wanted(job, rows, np.ones(len(rows), bool))
    ]
    weights = sp.vstack(parts, format="csr")
    labels = np.where(solved.usable, voted_labels(weights, guide.labelled, cut.clusters), -1)
    return follow(weights, labels, guide.labelled, cut.roots)


def _wanted(job: Job, rows: range, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The samples that are marked, in batches, with their places among the rows."""
    if len(places := np.flatnonzero(wanted)):
        for start, samples in job.batches(rows[places[0] : places[-1] + 1]):
            if len(some := np.flatnonzero(wanted[start - rows.start :][: len(samples)])):
                yield start - rows.start + some, samples[some]


def _sketches(job: Job, samples: np.ndarray) -> np.ndarray:
    model = model_of(job)
    return sketch(model.preparation.atoms(model.preparation.apply(samples)), model.affine)


def assign_all(driver: Driver, cut_name: str) -> Assigned:
    grid = driver.job.grid
    whole = Assigned(*(np.empty(grid.samples, dtype) for dtype in _TYPES))
    items = [(block, cut_name) for block in range(grid.blocks)]
    for (block, _), parts in driver.stream("assign", assign_block, items):
        for array, part in zip(whole, parts, strict=True):
            array[grid.rows(block).start : grid.rows(block).stop] = part
    return whole
