"""Write a run's input again, with what the run did not trust replaced by its cluster's prediction."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.job.clusters.executor import Executor
from mwee_dask.job.context import Job
from mwee_dask.job.descriptions import in_input_order
from mwee_dask.job.model import model_of
from mwee_dask.job.pipeline import Request, driving
from mwee_dask.job.progress import Progress
from mwee_dask.job.reader import RunReader, repairer_of, trusted_entries
from mwee_dask.job.runs.prediction import prediction, reading_like
from mwee_dask.job.runs.stored_job import StoredJob
from mwee_dask.job.stages.survey import ChangedInputError, compare
from mwee_dask.maths.repair import Factors
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.records import Folder
from mwee_dask.storage.result import Run
from mwee_dask.storage.source import Input
from mwee_dask.storage.stores import create_array, open_array, open_store

#: The values in a chunk of the output, in a task, and in one step of a task.
_CHUNK_VALUES, _TASK_VALUES, _STEP_VALUES = 2**21, 2**23, 2**19
_FITTING_TASKS = 16


@dataclass(frozen=True)
class _Span:
    """Whole chunks of the output, which are also a stretch of rows."""

    run: str
    out: str
    rows: range
    #: Where they lie: at ``index`` on the first axes, and from ``first`` on the next.
    index: tuple[int, ...]
    first: int
    by_columns: bool


def fit_clusters(job: Job, item: tuple[str, range]) -> None:
    for label, factors in RunReader(Run(item[0])).factors(item[1]):
        job.work.put(f"factors/{label}", **vars(factors))


def clean_span(job: Job, span: _Span) -> tuple[int, int]:
    """The numbers of entries and of samples that were changed."""
    model, rows = model_of(job), span.rows
    samples, repairer = np.array(job.samples.read(rows.start, rows.stop)), repairer_of(model)
    labels, changes = Run(span.run).read("labels", slice(rows.start, rows.stop)), np.zeros(len(rows), int)
    fitted = {int(name.removesuffix(".npz")) for name in (job.work / "factors").names()}
    for label in fitted.intersection(labels.tolist()):
        factors, members = Factors(**job.work.get(f"factors/{label}")), np.flatnonzero(labels == label)
        step = max(1, _STEP_VALUES // max(job.layout.size, len(factors.axes) ** 2))
        for part in np.split(members, range(step, len(members), step)):
            old = samples[part]
            trusted = trusted_entries(model, old)
            if repairer.robust or not trusted.all():
                samples[part] = new = repairer.repair(old, trusted, factors)
                changes[part] = np.count_nonzero((new != old) & ~np.isnan(new), axis=1)
    if span.by_columns:
        samples = in_input_order(samples, job.layout, {"order": "F"})
    array = open_array(open_store(span.out, read_only=False), "")
    values = samples.reshape(-1, *array.shape[len(span.index) + 1 :])
    place: tuple[int | slice, ...] = (*span.index, slice(span.first, span.first + len(values)))
    array[place] = values
    return int(changes.sum()), int(np.count_nonzero(changes))


def reopened(run: Run) -> Request:
    """The run's input, read as the run read it."""
    location, options = run.attrs["input"]["location"], ReadOptions.from_options(run.attrs["reading"])
    try:
        data = open_input(location, options)
    except InputError:  # A file of labels may be gone. What the labels settled is then taken from the run.
        options = replace(options, truth=None, truth_ignore=None, known=None)
        carried = reading_like(run, location, options)
        if "columns" in carried:
            carried["ignore_columns"] = None
        data = open_input(location, replace(options, **carried))
    if data.n_samples != (had := run.attrs["input"]["n_samples"]):
        raise _changed(f"the input has changed from {had:,} to {data.n_samples:,} samples")
    return prediction(run, data, noise_maps=False)


def _changed(cause: object) -> InputError:
    return InputError(f"{cause} since the run was made; submit it again, or predict it and clean that run")


def clean(run: Run, request: Request, out: str, work: Folder, executor: Executor, progress: Progress) -> str:
    """Write a zarr array at ``out``, and tell what was replaced. Workers must reach it, and ``work``."""
    data, grid, clusters = request.data, StoredJob.all_in(run.attrs)[-1].grid, range(RunReader(run).numbers)
    stamp = data.stamp()
    with driving(request, grid, work, executor, progress) as driver:
        try:
            compare(driver, run.attrs["fingerprint"])
            groups = [(run.location, clusters[at::_FITTING_TASKS]) for at in clusters[:_FITTING_TASKS]]
            with progress.stage("fit", len(groups)) as advance:
                driver.map(fit_clusters, groups, advance)
            spans = _create(run, data, out)
            with progress.stage("clean", len(spans)) as advance:
                entries, samples = np.sum(driver.map(clean_span, spans, advance), axis=0).tolist()
            if data.stamp() != stamp:
                compare(driver, run.attrs["fingerprint"])
        except ChangedInputError as error:
            raise _changed(error) from error
        finally:
            executor.release(driver.job)
    if not entries:
        return "nothing was replaced: the run found no gaps, spikes or occlusions"
    share = entries / data.n_samples / data.layout.size
    return f"replaced {entries:,} values ({100 * share:.2g}%) in {samples:,} of {data.n_samples:,} samples"


def _create(run: Run, data: Input, out: str) -> list[_Span]:
    """The empty output, and the tasks that fill it."""
    size, grid = data.layout.size, run.attrs["input"].get("grid")
    sides = tuple(grid["shape"]) if grid else (data.n_samples,)
    sample = (size,) if data.unflattened else data.layout.shape
    # Chunks are split along the first axis whose slices are small enough.
    axis = next(
        (at for at in range(len(sides)) if prod(sides[at + 1 :]) * size <= _CHUNK_VALUES), len(sides) - 1
    )
    inner = prod(sides[axis + 1 :])
    length = min(sides[axis], max(1, _CHUNK_VALUES // (inner * size)))
    chunks = (*[1] * axis, length, *sides[axis + 1 :], *sample)
    create_array(open_store(out, read_only=False), "", (*sides, *sample), data.dtype, chunks)
    step, spans = length * (_TASK_VALUES // _CHUNK_VALUES), []
    for number, index in enumerate(np.ndindex(sides[:axis])):
        for first in range(0, sides[axis], step):
            start, stop = (number * sides[axis] + at for at in (first, min(first + step, sides[axis])))
            rows = range(start * inner, stop * inner)
            spans.append(_Span(run.location, out, rows, index, first, data.unflattened))
    return spans
