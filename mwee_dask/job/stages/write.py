"""Write the result beside the run, ready to be put in place."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.pipeline import Outcome
from mwee_dask.job.request import Request
from mwee_dask.job.stages.solve import Solved
from mwee_dask.maths.solve.losses import reweight_block
from mwee_dask.storage.result import CHUNK, TEXT_CHUNK, Staging

_MAP_VALUES = 2**21


def staging_of(job: Job) -> Staging:
    return Staging(job.work / "result" / job.session)


def solved_rows(job: Job, rows: range) -> Solved:
    first, last = rows.start // job.grid.block_rows, (rows.stop - 1) // job.grid.block_rows
    solved = Solved.join([Solved.load(job.work, block, model_of(job)) for block in range(first, last + 1)])
    return solved.take(
        slice(rows.start - first * job.grid.block_rows, rows.stop - first * job.grid.block_rows)
    )


def by_input_row(coefficients: sp.csr_array, model: Model, columns: int) -> sp.csr_array:
    """The same coefficients, with the input's row numbers for columns."""
    parts = coefficients.data, model.atom_rows[coefficients.indices], coefficients.indptr
    return sp.csr_array(parts, shape=(coefficients.shape[0], columns))


def residuals_of(model: Model, samples: np.ndarray, solved: Solved) -> np.ndarray:
    """What the coefficients leave of the prepared samples."""
    return _subtract_fit(model, model.preparation.apply(samples).rows, solved)


def _subtract_fit(model: Model, residuals: np.ndarray, solved: Solved) -> np.ndarray:
    used = np.unique(solved.coefficients.indices)
    for atoms in np.array_split(used, 1 + len(used) * model.features // _MAP_VALUES):
        residuals -= solved.coefficients[:, atoms] @ model.files.read(atoms)
    return residuals


def noise_maps(model: Model, samples: np.ndarray, solved: Solved) -> np.ndarray:
    """uint8 ``[rows, model.map_size]``: 0 where an entry had its full weight, 255 where it had none."""
    targets, trusted = model.preparation.apply_with_trust(samples)
    observed = np.empty((len(samples), 0), bool) if targets.observed is None else targets.observed
    residuals = _subtract_fit(model, targets.rows, solved)
    weights = reweight_block(model.loss, residuals, observed, solved.width.astype(np.float64), False)
    if not model.method.preparation.project:
        weights = model.preparation.noise.per_entry(weights) * trusted
    return np.rint(255 * (1 - weights)).astype(np.uint8)


def write_coefficients(job: Job, item: tuple[int, range, int]) -> None:
    """One chunk of ``data`` and ``indices``: it lies in these rows, after this many of their entries."""
    chunk, rows, skip = item
    coefficients, staging = solved_rows(job, rows).coefficients, staging_of(job)
    span, part = slice(chunk * CHUNK, (chunk + 1) * CHUNK), slice(skip, skip + CHUNK)
    staging.array("coefficients/data")[span] = coefficients.data[part]
    staging.array("coefficients/indices")[span] = model_of(job).atom_rows[coefficients.indices[part]]


def write_noise_maps(job: Job, rows: range) -> None:
    array, solved = staging_of(job).array("noise_map"), solved_rows(job, rows)
    for start in range(0, len(rows), array.chunks[0]):
        part = rows[start : start + array.chunks[0]]
        samples = job.samples.read(part.start, part.stop)
        array[part.start : part.stop] = noise_maps(
            model_of(job), samples, solved.take(slice(start, start + len(part)))
        )


def write_result(request: Request, outcome: Outcome) -> Staging:
    data, with_maps = request.data, request.clustering.noise_maps
    driver, assigned = outcome.driver, outcome.assigned
    job, n = driver.job, driver.job.grid.samples
    indptr = np.zeros(n + 1, np.int64)
    np.cumsum(assigned.lengths, out=indptr[1:])
    chunks = []
    for chunk, start in enumerate(range(0, indptr[-1], CHUNK)):
        first = int(np.searchsorted(indptr, start, "right")) - 1
        stop = min(n, int(np.searchsorted(indptr, start + CHUNK)))
        chunks.append((chunk, range(first, stop), int(start - indptr[first])))
    map_rows = max(1, _MAP_VALUES // job.layout.size)
    step = map_rows * max(1, job.grid.block_rows // map_rows)
    spans = [range(n)[start : start + step] for start in range(0, n if with_maps else 0, step)]

    with driver.progress.stage("write", len(chunks) + len(spans) + 1) as advance:
        job.work.remove("result")
        staging = staging_of(job)
        staging.create_coefficients((n, outcome.trained.samples), indptr)
        for name in ("labels", "confidence", "outlier_score"):
            staging.write(name, getattr(assigned, name))
        if outcome.resemblance is not None:
            staging.write("resemblance", outcome.resemblance)
        if tree := outcome.tree:
            staging.write("leaves", assigned.leaves)
            staging.write("tree", np.column_stack([tree.parents, tree.labels]).astype(np.int32))
        staging.write_chunks("ids", n, data.ids(CHUNK), CHUNK)
        if texts := data.texts(TEXT_CHUNK):
            staging.write_chunks("text", n, texts, TEXT_CHUNK)
        if truth := data.truth():
            staging.write("truth", truth.codes)
        if with_maps:
            staging.create("noise_map", (n, model_of(job).map_size), np.uint8, map_rows)
        advance(1)
        driver.map(write_coefficients, chunks, advance)
        driver.map(write_noise_maps, spans, advance)
    return staging
