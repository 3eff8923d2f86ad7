"""Give every sample its label, confidence and outlier score."""

from typing import NamedTuple

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.solve import Solved
from mwee_dask.maths.cut.assignment import linked_labels, sample_scores
from mwee_dask.maths.sketches import sketch


class Assigned(NamedTuple):
    labels: np.ndarray
    confidence: np.ndarray
    outlier_score: np.ndarray
    #: The number of each sample's coefficients.
    lengths: np.ndarray


def assign_block(job: Job, item: tuple[int, str]) -> Assigned:
    model, (block, cut_name) = model_of(job), item
    rows, cut, solved = job.grid.rows(block), model.load_cut(cut_name), Solved.load(job.work, block, model)
    labels = linked_labels(solved.coefficients, solved.own, cut)
    undecided = solved.usable & (labels < 0)
    if len(places := np.flatnonzero(undecided)):
        for start, samples in job.batches(rows[places[0] : places[-1] + 1]):
            wanted = np.flatnonzero(undecided[start - rows.start :][: len(samples)])
            if len(wanted):
                prepared = model.preparation.atoms(model.preparation.apply(samples[wanted]))
                labels[start - rows.start + wanted] = cut.subspaces.nearest(sketch(prepared, model.affine))
    scores = sample_scores(solved.coefficients, solved.explained, labels, cut)
    return Assigned(labels.astype(np.int32), *scores, np.diff(solved.coefficients.indptr).astype(np.uint16))


def assign_all(driver: Driver, cut_name: str) -> Assigned:
    grid = driver.job.grid
    whole = Assigned(
        *(np.empty(grid.samples, dtype) for dtype in (np.int32, np.float32, np.float32, np.uint16))
    )
    items = [(block, cut_name) for block in range(grid.blocks)]
    with driver.progress.stage("assign", len(items)) as advance:
        for (block, _), parts in driver.executor.run(assign_block, driver.job, items):
            for array, part in zip(whole, parts, strict=True):
                array[grid.rows(block).start : grid.rows(block).stop] = part
            advance(1)
    return whole
