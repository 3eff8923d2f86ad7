"""What a job will take, worked out before any of it is done."""

from typing import Any

from mwee_dask.job.pipeline import Request
from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import Worker, batching
from mwee_dask.job.planning.tasks import BLOCK_STAGES, fused
from mwee_dask.job.runs.status import stored_tasks
from mwee_dask.storage.records import Folder

#: Coefficients that a sample usually stores, if the penalty is sparse.
_USUAL_LINKS = 16


def make_plan(
    request: Request, grid: Grid, workers: list[Worker], work: Folder, touched: bool
) -> dict[str, Any]:
    """Raises `InputError`, with the numbers and the remedy, if the job does not fit a worker.

    ``touched`` says that the input's files are not as they were when ``work`` was stored.
    """
    needs, n = request.needs(grid), grid.samples
    fits = {worker: batching(needs, worker) for worker in set(workers)}
    tightest = min(fits, key=lambda worker: worker.memory / worker.threads)
    tasks = {"survey": grid.blocks, "choose": 1, "dictionary": grid.pieces, "solve": grid.blocks, "cut": 1}
    if request.trained:
        tasks = {"survey": grid.blocks, "solve": grid.blocks}
    if touched:
        tasks = {"compare": grid.blocks} | tasks
    if not request.data.direct:
        tasks = {"copy": 1} | tasks
    stored = stored_tasks(work) | {"choose": int(work.exists("choices.npz"))}
    stored["copy"] = int(work.exists("input/finished") and not touched)
    links = _USUAL_LINKS if request.is_sparse else min(needs.working_set, 512)
    kept = (
        n * (16 * links + 50)
        + grid.pool * needs.raw_row
        + (0 if request.trained else needs.atoms * needs.atom + needs.keys)
    )
    tasks |= {"assign": grid.blocks, "write": 1 + n * links // 2**20}
    for name in tasks.keys() & BLOCK_STAGES:
        parts, files = fused(name, range(grid.blocks), workers), set((work / name).names())
        tasks[name] = len(parts)
        stored[name] = sum(all(f"{block}.npz" in files for block in part) for part in parts)
    return {
        "stages": [
            {"name": name, "tasks": count, "stored": stored.get(name, 0)} for name, count in tasks.items()
        ],
        "blocks": grid.blocks,
        "block_rows": grid.block_rows,
        "dictionary": {
            "kind": "trained" if request.trained else "exemplars" if grid.exemplars else grid.dictionary,
            "atoms": needs.atoms,
            "bytes": needs.atoms * needs.atom,
            "streamed": fits[tightest].fetch_limit is not None,
        },
        "workers": len(workers),
        "threads": sum(worker.threads for worker in workers),
        "memory": {
            "limit": tightest.memory,
            "projected_peak": max(fit.peak for fit in fits.values()),
            "batch_rows": fits[tightest].batch,
        },
        "storage": {
            "kept": kept + n * request.layout.size * request.clustering.noise_maps,
            "temporary": 0 if request.data.direct else n * needs.raw_row,
        },
    }
