"""The cost model of docs/scaling.md, for the default method on the machine named there."""

from mwee_dask.job.planning.memory import Worker, graph_bytes
from mwee_dask.job.planning.tasks import fused
from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.solve.losses import Loss


def seconds(samples, features, atoms, clusters, loss, cores):
    products = 1 if L1().uses_gram(Loss.named(loss), features) else 4
    each = 19e-12 * products * features * atoms + (15e-9 if loss == "squared" else 100e-9) * features + 170e-6
    return samples * each / cores + 7 + 0.015 * clusters


def indexed_seconds(samples, features, cores):
    """With the squared loss. The dictionary's index and the cut are the driver's work."""
    each = 0.9e-9 * min(features, 256) * samples**0.5 + 150e-9 * features + 40e-6
    return samples * (each / cores + 35e-6) + 7


def driver_bytes(samples, clusters):
    return 400e6 + 50 * samples + 0.2e6 * clusters


def shares(result, features, cores):
    """What a run took, as shares of what the model allows. A worker's allowance is its plan's projection."""
    samples, clusters, peaks = result["input"]["n_samples"], result["n_clusters"], result["peak_memory"]
    atoms, loss = result["dictionary"]["atoms"], result["settings"]["loss"]
    allowed, driver = (
        seconds(samples, features, atoms, clusters, loss, cores),
        driver_bytes(samples, clusters),
    )
    if result["settings"]["dictionary"] == "indexed":
        allowed, driver = indexed_seconds(samples, features, cores), graph_bytes(samples)
    return {
        "time": result["seconds"] / allowed,
        "worker": peaks["worker"] / peaks["projected_worker"],
        "driver": peaks["driver"] / driver,
    }


def hundred_million(task_seconds, sample_seconds):
    """Images of 96x84 on 1,000 cores, given the CPU time of the scheduler and the driver together.

    None of that time is taken to overlap the workers', or each other's.
    """
    samples, workers = 10**8, [Worker(2 * 10**9, 1)] * 1000
    blocks = range(samples // 2000)
    tasks = sum(len(fused(stage, blocks, workers)) for stage in ("survey", "solve", "assign"))
    tasks += 16 * samples // 2**20  # Those that write the coefficients.
    central = tasks * task_seconds + samples * sample_seconds
    # The input is read twice at 10 GB/s, the second time during the solve.
    reading, solving = samples * 8064 / 1e10, seconds(samples, 8064, 2080, 20, "squared", len(workers))
    total = reading + max(reading, solving) + 100 + central
    return (
        f"100 million images: {tasks:,} tasks take {tasks * task_seconds:.0f} s and the samples "
        f"{samples * sample_seconds:.0f} s: {central / total:.0%} of {total:.0f} s"
    )
