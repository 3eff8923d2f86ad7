"""CASS against per-sample ADMM with a full SVD at each step, on one core.

    python benchmarks/cass.py [YaleB_32x32.mat]

Without a file it generates noisy subspaces. ADMM gets the same atoms and lambda, and every advantage:
the best step size of a grid for each case, a stop as soon as it is within 1e-4 of our objective, and
no charge for checking that. Our time includes choosing the atoms and our own stopping test.
"""

import argparse
import time

import numpy as np
from scipy import io, linalg
from threadpoolctl import threadpool_limits

from mwee_dask.layout import Layout
from mwee_dask.maths.penalties.trace_lasso import TraceLasso
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve

GAP, MAX_STEPS = 1e-4, 400
STEP_SIZES = (3, 10, 30, 100, 300)  # times lambda


class Unabridged(TraceLasso):
    """Stores every coefficient, so that the objective can be computed from the result."""

    stored = 1024


def objective(columns: np.ndarray, target: np.ndarray, lam: float, w: np.ndarray) -> float:
    return float(np.sum((target - columns @ w) ** 2) / 2 + lam * linalg.svdvals(columns * w).sum())


def admm(
    columns: np.ndarray, target: np.ndarray, lam: float, rho: float, goal: float, limit: float = np.inf
) -> tuple[float, bool]:
    """Seconds spent on (2) with the splitting ``J = X diag(w)``, and whether it reached ``goal``."""
    started = time.process_time()
    gram = columns.T @ columns
    factor, right = linalg.cho_factor(gram + rho * np.diag(gram.diagonal())), columns.T @ target
    split, dual = np.zeros_like(columns), np.zeros_like(columns)
    seconds = 0.0
    for _ in range(MAX_STEPS):
        w = linalg.cho_solve(
            factor, right + rho * np.sum(columns * (split - dual), axis=0), check_finite=False
        )
        dual += columns * w
        left, values, back = np.linalg.svd(dual, full_matrices=False)
        split = left * np.maximum(values - lam / rho, 0) @ back
        dual -= split
        seconds += time.process_time() - started
        if objective(columns, target, lam, w) <= goal:
            return seconds, True
        if seconds > limit:
            break
        started = time.process_time()
    return seconds, False


def compare(name: str, rows: np.ndarray, samples: int) -> None:
    own = np.linspace(0, len(rows) - 1, samples).astype(int)
    arguments = (rows[own], HeldDictionary(rows), Loss.named("squared"), Unabridged())
    solve(*arguments, own=own)  # Compiles.
    started = time.process_time()
    solution = solve(*arguments, own=own)
    ours = time.process_time() - started

    problems = []
    for sample, lam, z in zip(own, solution.lam, solution.coefficients.toarray(), strict=True):
        problem = (rows[z != 0].T.astype(np.float64), rows[sample].astype(np.float64), lam)
        problems.append((*problem, objective(*problem, z[z != 0]) * (1 + GAP)))
    best, best_step = np.inf, None
    for step in sorted(STEP_SIZES, key=lambda size: abs(np.log(size / 30))):
        total = 0.0
        for columns, target, lam, goal in problems:
            seconds, reached = admm(columns, target, lam, step * lam, goal, best - total)
            total += seconds if reached else np.inf
            if total > best:
                break
        if total < best:
            best, best_step = total, step
    print(
        f"{name}, {problems[0][0].shape[1]} atoms of {rows.shape[1]} features: "
        f"ours {1e3 * ours / samples:.1f} ms a sample, ADMM {1e3 * best / samples:.0f} ms "
        f"(rho = {best_step} lambda), ratio {best / ours:.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("faces", nargs="?", help="a .mat file whose `fea` holds 32x32 images in rows")
    parser.add_argument("--samples", type=int, default=4, help="how many subproblems are timed")
    options = parser.parse_args()
    if options.faces:
        images = io.loadmat(options.faces)["fea"][:640].astype(np.float64)
    else:
        rng = np.random.default_rng(0)
        images = np.vstack([rng.normal(size=(64, 9)) @ rng.normal(size=(9, 1024)) for _ in range(10)])
        images += rng.normal(size=images.shape)
    basis = np.linalg.svd(images - images.mean(axis=0), full_matrices=False)[2][:60]
    with threadpool_limits(1):
        for name, noise, layout, rows in (
            ("pixels", "none", Layout("image", (32, 32)), images),
            ("filtered", "ipid", Layout("image", (32, 32)), images),
            ("projected", "none", Layout("flat", (60,)), images @ basis.T),
        ):
            compare(name, NoiseModel(noise, layout).apply(rows).rows, options.samples)


if __name__ == "__main__":
    main()
