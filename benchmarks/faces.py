"""Speed on all of Yale B with ``--noise ipid``: against Algorithm 1 written plainly, and the whole command.

python -m benchmarks.faces [--data FOLDER] [--columns 12]
"""

import argparse
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import celer
import numpy as np
import skglm
import sklearn.linear_model
import zarr
from threadpoolctl import threadpool_limits

from benchmarks.datasets import DEFAULT_FOLDER, Data
from benchmarks.timing import describe, product_seconds, submit
from mwee_dask.layout import Layout
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.solve.l1_rounds import ADAPTING
from mwee_dask.maths.solve.losses import VARIANCE_FLOOR

#: Each starts from its last solution.
LASSOS = {
    "celer": lambda: celer.Lasso(fit_intercept=False, warm_start=True, tol=1e-5),
    "skglm": lambda: skglm.Lasso(fit_intercept=False, warm_start=True, tol=1e-8),
    "scikit-learn": lambda: sklearn.linear_model.Lasso(
        fit_intercept=False, warm_start=True, tol=1e-5, copy_X=False
    ),
}


def plain(rows, sample, lasso, alpha):
    """Algorithm 1 for one sample on all the others, with our rules for the width and lambda, and our test.

    Returns its number of weighted lassos.
    """
    target, atoms = rows[sample], np.delete(rows, sample, axis=0)
    z, weighted = np.zeros(len(atoms), np.float32), np.empty_like(atoms)
    for step in range(60):
        residual = target - z[z != 0] @ atoms[z != 0]
        if step <= ADAPTING:
            variance = max((1.4826 * np.median(np.abs(residual))) ** 2, VARIANCE_FLOOR * np.mean(residual**2))
        weights = np.exp(-(residual**2) / (4 * variance))
        if step == 0:
            ceiling = np.abs(atoms @ (weights * residual)).max() / 1.25
        if step <= ADAPTING:
            lam = min(np.linalg.norm(weights * residual) / alpha, ceiling)
        if step >= ADAPTING:
            pull = atoms @ (weights * residual)
            if np.where(z == 0, np.abs(pull) - lam, np.abs(pull - lam * np.sign(z))).max() <= 0.02 * lam:
                break
        lasso.alpha, root = float(lam / len(target)), np.sqrt(weights)
        z = lasso.fit(np.multiply(atoms, root, out=weighted).T, target * root).coef_.astype(np.float32)
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--columns", type=int, default=12, help="how many samples the baseline is timed on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    images, labels = Data(arguments.data).yale()
    n, features = len(images), images[0].size

    with tempfile.TemporaryDirectory() as folder:
        zarr.save_group(f"{folder}/faces", images=images, labels=labels)

        def run(*options):
            shutil.rmtree(Path(folder, "run"), ignore_errors=True)
            job = ["--array", "images", "--truth", "labels", "--clusters", 38, "--noise", "ipid"]
            return submit(f"{folder}/faces", *job, "--out", f"{folder}/run", *options)

        chosen = run()["settings"]
        pins = ["--loss", chosen["loss"], "--alpha", chosen["alpha"]]
        product = product_seconds(n, features, n)
        print(f"one n x N x n product: {product:.3f} s")
        for name, options in (("with the pilot", []), ("choices pinned", pins)):
            result = min((run(*options) for _ in range(3)), key=lambda result: result["seconds"])
            print(f"{name}: {result['seconds'] / product:.1f} products; {describe(result)}")
        alone = run(*pins, "--threads", 1)
    ours = alone["timings"]["solve"] / n
    print(f"our solve stage, one thread: {1000 * ours:.2f} ms a sample; {alone['convergence']}")

    rows = NoiseModel("ipid", Layout("image", images.shape[1:])).apply(images.reshape(n, -1)).rows
    columns = np.random.default_rng(0).choice(n, arguments.columns, replace=False)
    with threadpool_limits(1):
        for name, make in LASSOS.items():
            plain(rows[:100], 0, make(), chosen["alpha"])  # Compiles skglm.
            start = time.perf_counter()
            steps = [plain(rows, sample, make(), chosen["alpha"]) for sample in columns]
            theirs = (time.perf_counter() - start) / len(columns)
            print(
                f"plainly around {name}: {theirs:.3f} s a sample ({np.mean(steps):.1f} lassos), "
                f"{theirs / ours:.0f} times ours"
            )


if __name__ == "__main__":
    main()
