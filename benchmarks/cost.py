"""The cost model of docs/scaling.md, for the default method with exemplars on the machine named there."""

from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.solve.losses import Loss


def seconds(samples, features, atoms, clusters, loss, cores):
    products = 1 if L1().uses_gram(Loss.named(loss), features) else 4
    each = 19e-12 * products * features * atoms + (15e-9 if loss == "squared" else 100e-9) * features + 170e-6
    return samples * each / cores + 7 + 0.015 * clusters


def driver_bytes(samples, clusters):
    return 400e6 + 50 * samples + 0.2e6 * clusters


def shares(result, features, cores):
    """What a run took, as shares of what the model allows. A worker's allowance is its plan's projection."""
    samples, clusters, peaks = result["input"]["n_samples"], result["n_clusters"], result["peak_memory"]
    atoms, loss = result["dictionary"]["atoms"], result["settings"]["loss"]
    return {
        "time": result["seconds"] / seconds(samples, features, atoms, clusters, loss, cores),
        "worker": peaks["worker"] / peaks["projected_worker"],
        "driver": peaks["driver"] / driver_bytes(samples, clusters),
    }
