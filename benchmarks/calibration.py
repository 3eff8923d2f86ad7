"""How far `confidence` and the verdict can be believed, and the fit of their constants.

    python -m benchmarks.suite --tasks k thinned --keep fits
    python -m benchmarks.calibration fits.k fits.thinned

The first file is the one that is scored. The constants for maths/cut/confidence.py are fitted to all.
"""

import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from mwee_dask.maths.cut import confidence
from mwee_dask.maths.scores import contingency, matching

#: Each fit counts alike, by this many of its samples.
DRAWN = 300


class Fit(NamedTuple):
    right: np.ndarray
    confidence: np.ndarray
    #: The inputs of the logistic model: the support's log odds, and the clusters' unevenness.
    inputs: np.ndarray
    grade: str

    @classmethod
    def of(cls, model, truth):
        labels, uneven = model.labels_, confidence.unevenness(model.labels_)
        odds = logit(model.confidence_.clip(1e-4, 1 - 1e-6)) - confidence.offset_of(labels)
        inputs = np.column_stack([odds / confidence.SUPPORT, np.full(len(labels), uneven)])
        right = (matching(contingency(truth, labels))[truth] == labels) & (labels >= 0)
        return cls(right, model.confidence_, inputs, model.verdict_["grade"])


def fitted(fits):
    rng, everyone = np.random.default_rng(0), [fit for seeds in fits for fit in seeds]
    drawn = [(fit, rng.integers(len(fit.right), size=DRAWN)) for fit in everyone]
    inputs, right = zip(*((fit.inputs[rows], fit.right[rows]) for fit, rows in drawn), strict=True)
    return LogisticRegression().fit(np.vstack(inputs), np.concatenate(right))


def figures(fits, chance):
    """Over the sets, each as the mean of its seeds. ``chance`` gives a fit's confidence, given its kind."""
    true, expected, aucs = [], [], []
    for (kind, _), seeds in fits.items():
        true.append(100 * np.mean([fit.right.mean() for fit in seeds]))
        expected.append(100 * np.mean([chance(kind, fit).mean() for fit in seeds]))
        if mixed := [fit for fit in seeds if not fit.right.all()]:
            aucs.append(np.mean([roc_auc_score(fit.right, chance(kind, fit)) for fit in mixed]))
    error = np.abs(np.subtract(true, expected)).mean()
    return f"{spearmanr(true, expected)[0]:.2f} | {error:.1f} | {np.mean(aucs):.3f}"


def trust_table(fits, more=()):
    """``fits`` has each set's, by kind and name. ``more`` are further such tables to fit the constants to."""
    lines = ["", "| confidence | rank correlation | mean error, points | mean AUC |", "|---|---|---|---|"]
    lines.append(f"| as shipped | {figures(fits, lambda _, fit: fit.confidence)} |")
    if len(kinds := {kind for kind, _ in fits}) > 1:
        tables = [item for table in (fits, *more) for item in table.items()]
        models = {out: fitted([seeds for (kind, _), seeds in tables if kind != out]) for out in kinds}
        held_out = figures(fits, lambda kind, fit: expit(models[kind].decision_function(fit.inputs)))
        lines.append(f"| fitted without each kind in turn | {held_out} |")
    for grade in ("good", "doubtful", "poor"):
        found = [100 * fit.right.mean() for seeds in fits.values() for fit in seeds if fit.grade == grade]
        lines += [f"{len(found)} fits are {grade}: {min(found):.0f} to {max(found):.0f}%"] if found else []
    return "\n".join(lines)


if __name__ == "__main__":
    first, *others = (pickle.loads(Path(name).read_bytes()) for name in sys.argv[1:])
    print(trust_table(first, others))
    model = fitted([seeds for table in (first, *others) for seeds in table.values()])
    print("SUPPORT, UNEVEN, CONSTANT =", *np.round([*model.coef_[0], *model.intercept_], 2))
