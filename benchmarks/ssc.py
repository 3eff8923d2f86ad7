"""Our `ssc` solve against SPAMS, celer and skglm, on the same lassos and one thread.

    python -m benchmarks.ssc [--data FOLDER] [yale] [mnist]

Rows have unit norm. Each is a lasso on all the others, with lambda its largest correlation over alpha.
We solve every row. The solvers that are called for each sample solve evenly spread rows, and their time is
scaled up. They are not charged for removing the sample from the dictionary, for lambda, or for compiling;
SPAMS gets the quicker precision, and celer and skglm the loosest tolerance that reaches our objective.

SPAMS's batched call has one lambda and no way to leave a sample out. Weights give it the same problems
(`lassoWeighted`, which shares one Gram matrix). Its plain call on a given Gram matrix is timed too, on
rows that are held out of the dictionary and scaled so that one lambda fits all.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.datasets import DEFAULT_FOLDER, Data
from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve

#: Objectives count as equal within this relative gap.
GAP = 1e-4
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5)
BLOCK = 1024

#: Takes the atoms in columns, a target and lambda; gives the coefficients.
Lasso = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result and the processor's seconds."""
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


@dataclass(frozen=True)
class Lassos:
    rows: np.ndarray
    lam: np.ndarray

    def objective(self, samples: np.ndarray, z: np.ndarray) -> float:
        residuals = self.rows[samples].astype(np.float64) - z.astype(np.float64) @ self.rows
        return float(np.sum(residuals**2) / 2 + self.lam[samples] @ np.abs(z).sum(axis=1))

    def spread(self, count: int) -> np.ndarray:
        return ((np.arange(count) + 0.5) * len(self.rows) / count).astype(int)


def ours(rows: np.ndarray, penalty: L1) -> tuple[Any, np.ndarray]:
    dictionary, blocks = (
        HeldDictionary(rows, with_gram=True),
        np.array_split(np.arange(len(rows)), -(-len(rows) // BLOCK)),
    )
    solved = [solve(rows[own], dictionary, Loss.named("squared"), penalty, own=own) for own in blocks]
    return sparse.vstack([s.coefficients for s in solved], "csr"), np.concatenate([s.lam for s in solved])


def spams_lasso(columns: np.ndarray, target: np.ndarray, lam: float) -> np.ndarray:
    import spams

    return spams.lasso(target[:, None], D=columns, lambda1=lam, numThreads=1).toarray().ravel()


def estimator_lasso(kind: Any, tolerance: float, columns: np.ndarray, target: np.ndarray, lam: float) -> Any:
    """celer's tolerance is relative to the target's energy; skglm's is in the units of its alpha."""
    alpha = lam / len(target)
    tolerance *= 10 * alpha if kind.__module__.startswith("skglm") else 1
    return kind(alpha=alpha, tol=tolerance, fit_intercept=False).fit(columns, target).coef_


def one_by_one(problems: Lassos, samples: np.ndarray, lasso: Lasso, dtype: type) -> tuple[np.ndarray, float]:
    """The samples' coefficients, and the seconds that all rows would take."""
    columns: np.ndarray = np.array(problems.rows.T, dtype, order="F")
    z, total = [], 0.0
    for sample in samples:
        target = columns[:, sample].copy()
        columns[:, sample] = 0
        found, seconds = timed(lasso, columns, target, float(problems.lam[sample]))
        columns[:, sample] = target
        z.append(found)
        total += seconds
    return np.array(z), total * len(problems.rows) / len(samples)


def spams_weighted(problems: Lassos, samples: np.ndarray) -> tuple[np.ndarray, float]:
    """One call for all the samples. An own atom's weight is so high that it never enters."""
    import spams

    rows = problems.rows
    weights = np.empty((len(rows), len(samples)), np.float32, order="F")
    weights[:] = problems.lam[samples]
    weights[samples, np.arange(len(samples))] = 1e6
    z, seconds = timed(spams.lassoWeighted, rows[samples].T, rows.T, weights, lambda1=1.0, numThreads=1)
    return z.T.toarray(), seconds


def spams_gram(problems: Lassos, samples: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The samples' coefficients on the other rows; seconds for the Gram matrix, and for all rows' paths.

    A lasso is homogeneous, so a target divided by its lambda has lambda 1. Holding all of the samples
    out changes each problem a little, which shows in the gap.
    """
    import spams

    rows, lam = problems.rows, problems.lam[samples].astype(np.float32)
    gram, forming = timed(np.matmul, rows, rows.T)
    gram[:, samples] = 0
    correlations = (gram[samples] / lam[:, None]).T
    gram[samples] = 0
    gram[samples, samples] = 1
    targets = (rows[samples] / lam[:, None]).T
    call = partial(spams.lasso, Q=gram.T, lambda1=1.0, numThreads=1, L=min(512, rows.shape[1]))
    setup = timed(call, targets[:, :1], q=correlations[:, :1])[1]
    z, seconds = timed(call, targets, q=correlations)
    return z.T.toarray() * lam[:, None], forming, (seconds - setup) * len(rows) / (len(samples) - 1)


def compare(name: str, images: np.ndarray, alpha: float, count: int, batch: int, tolerance: float) -> None:
    import celer
    import skglm

    rows = images.reshape(len(images), -1).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    penalty = L1(alpha=alpha, tolerance=tolerance)
    ours(rows[:64], penalty)  # Compiles.
    (coefficients, lam), our_seconds = timed(ours, rows, penalty)
    problems = Lassos(rows, lam)

    def gap(samples: np.ndarray, z: np.ndarray) -> float:
        return (
            problems.objective(samples, z) / problems.objective(samples, coefficients[samples].toarray()) - 1
        )

    def show(solver: str, samples: np.ndarray, z: np.ndarray, seconds: float) -> None:
        cells = f"{len(samples):,} | {seconds:.2f} | {seconds / our_seconds:.2f} | {gap(samples, z):+.1e}"
        print(f"| {solver} | {cells} |", flush=True)

    print(f"\n{name}, {rows.shape}, alpha {alpha:g}: {coefficients.nnz / len(rows):.1f} nonzeros a sample\n")
    print(
        "| solver | rows timed | seconds for all | over ours | objective over ours, minus 1 |\n"
        + "|---" * 5
        + "|"
    )
    print(f"| ours | {len(rows):,} | {our_seconds:.2f} | 1 | |", flush=True)
    some = problems.spread(count)
    runs = [one_by_one(problems, some, spams_lasso, dtype) for dtype in (np.float32, np.float64)]
    show("SPAMS, each sample", some, *min(runs, key=lambda run: (gap(some, run[0]) > GAP, run[1])))
    for library in (celer, skglm):
        estimator_lasso(library.Lasso, 1e-3, np.asfortranarray(rows[1:64].T), rows[0], lam[0])  # Compiles.
        for loosest in TOLERANCES:
            z, seconds = one_by_one(
                problems, some, partial(estimator_lasso, library.Lasso, loosest), np.float32
            )
            if gap(some, z) <= GAP:
                break
        show(f"{library.__name__}, each sample", some, z, seconds)

    many, few = problems.spread(min(len(rows), batch)), problems.spread(16)
    z, seconds = spams_weighted(problems, many)
    if len(many) < len(rows):  # A call for a few rows tells the Gram matrix's share, which does not grow.
        setup = spams_weighted(problems, few)[1]
        seconds = setup + (seconds - setup) * (len(rows) - len(few)) / (len(many) - len(few))
    show("SPAMS, batched, weighted", many, z, seconds)
    many = problems.spread(len(rows) // 25)
    z, forming, paths = spams_gram(problems, many)
    show(f"SPAMS, batched, rows held out (Gram matrix {forming:.2f} s)", many, z, forming + paths)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["yale", "mnist"], help="yale, mnist or both")
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--alpha", type=float, default=L1.alpha)
    parser.add_argument("--tolerance", type=float, default=L1.tolerance, help="ours")
    parser.add_argument("--samples", type=int, default=8, help="how many rows are solved one by one")
    parser.add_argument("--batch", type=int, default=2500, help="how many rows the weighted call solves")
    options = parser.parse_args()
    data = Data(options.data)
    loaders: dict[str, Callable] = {"yale": data.yale, "mnist": partial(data.images, "mnist", 10_000)}
    warnings.filterwarnings("ignore", module="celer|skglm")
    import spams  # noqa: F401  Its own thread pools must be loaded to be limited.

    with threadpool_limits(1):
        for name in options.names:
            compare(
                name, loaders[name]()[0], options.alpha, options.samples, options.batch, options.tolerance
            )


if __name__ == "__main__":
    main()
