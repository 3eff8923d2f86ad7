"""MWEE-S's Table 1 and Figures 7 and 8: Extended Yale B at 96x84, clean and occluded."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.reproduce import published
from benchmarks.reproduce.cells import Cells, Settings
from benchmarks.reproduce.plots import plot
from benchmarks.reproduce.tables import Row, beside, code, listed, table, verdict

SUBJECTS, PERCENTS = (2, 4, 6, 8, 10), (0, 10, 20, 30, 40)
SPARSE_ERROR = {"alpha": 20, "outliers": True}
BASELINES: dict[str, Settings] = {
    "LSA": {"reference": "lsa", "form": "pixels", "neighbours": 7, "dimension": 5},
    "SSC0": {"reference": "ssc", "form": "unit", "alpha": 20},
    "SSC1": {"reference": "ssc", "form": "pixels"} | SPARSE_ERROR,
    "LRR": {"reference": "lrr", "form": "pixels", "lam": 0.08},
    "TSC": {"method": "tsc"},
    "L2-graph": {"reference": "l2_graph", "form": "eigenfaces", "lam": 1, "kept": 5},
    "S3C": {"reference": "s3c", "form": "halved", "rounds": 3} | SPARSE_ERROR,
}
METHODS: dict[str, Settings] = BASELINES | {
    "MWEE-S": {"method": "mwee", "noise": "ipid", "loss": "welsch", "alpha": 8, "cut": "spectral"},
    "our defaults": {},
}
#: The named methods, with no other setting.
NAMED: dict[str, Settings] = {
    "SSC0, ours": {"method": "ssc"},
    "SSC1, ours": {"method": "ssc", "loss": "l1"},
    "MWEE-S, ours": {"method": "mwee"},
}
#: Under occlusion SSC1 gets images of half the size, as S3C always does, which takes a fifth of the time.
OCCLUDED = METHODS | {"SSC1": METHODS["SSC1"] | {"form": "halved"}}
DRAWS = dict.fromkeys(METHODS, 1) | {"MWEE-S": 3}


def _clean(cells: Cells, subjects: int, settings: Settings) -> float:
    return cells.accuracy(f"Yale B, {subjects} subjects", partial(cells.data.yale, subjects), settings)


def _occluded(cells: Cells, subjects: int, percent: int, method: str) -> float:
    if not percent:
        return _clean(cells, subjects, OCCLUDED[method])
    found = [
        cells.accuracy(
            f"Yale B, {subjects} subjects, {percent}% occluded, draw {draw}",
            partial(cells.data.occluded, subjects, percent / 100, draw),
            OCCLUDED[method],
        )
        for draw in range(DRAWS[method])
    ]
    return float(np.mean(found))


def table_1(cells: Cells, _: Path) -> dict[str, str]:
    ours = {
        name: Row([_clean(cells, subjects, settings) for subjects in SUBJECTS], [code(settings)])
        for name, settings in (METHODS | NAMED).items()
    }
    return {"table_1": beside([f"{subjects} subjects" for subjects in SUBJECTS], published.FACES, ours)}


def _curves(cells: Cells, cases: list[tuple[int, int]]) -> dict[str, np.ndarray]:
    return {name: np.array([_occluded(cells, *case, name) for case in cases]) for name in METHODS}


def _lead(curves: dict[str, np.ndarray]) -> np.ndarray:
    return curves["MWEE-S"] - np.max([curves[name] for name in BASELINES], axis=0)


def _values(curves: dict[str, np.ndarray], columns: list[str]) -> str:
    rows = ([name, str(DRAWS[name]), *(f"{value:.1f}" for value in curve)] for name, curve in curves.items())
    return table(["method", "draws", *columns], rows)


def figures_7_and_8(cells: Cells, images: Path) -> dict[str, str]:
    by_count = _curves(cells, [(subjects, 25) for subjects in SUBJECTS])
    by_level = _curves(cells, [(4, percent) for percent in PERCENTS])
    plot(images / "papers-figure-7.png", SUBJECTS, by_count, "subjects, 25% occluded", "accuracy, %")
    plot(images / "papers-figure-8.png", PERCENTS, by_level, "% occluded, 4 subjects", "accuracy, %")
    clean = _curves(cells, [(subjects, 0) for subjects in SUBJECTS])
    drop = {name: np.mean(clean[name] - by_count[name]) for name in (*BASELINES, "MWEE-S")}
    counts, levels = _lead(by_count), _lead(by_level)
    claims = [
        (
            "Figure 7: MWEE-S is well ahead, which we take as 10 points at every count",
            f"It leads the best baseline by {listed(counts)} points",
            verdict(counts.min() > 10),
        ),
        (
            "Figure 7: its lead grows with the subjects",
            f"The fitted slope is {np.polyfit(SUBJECTS, counts, 1)[0]:+.1f} points a subject",
            verdict(np.polyfit(SUBJECTS, counts, 1)[0] > 0),
        ),
        (
            "Figure 7: it degrades less than the others",
            "Mean points lost from Table 1: "
            + ", ".join(f"{name} {lost:.1f}" for name, lost in drop.items()),
            verdict(min(drop, key=drop.__getitem__) == "MWEE-S"),
        ),
        (
            "Figure 8: it is best at every level",
            f"It leads by {listed(levels)} points",
            verdict(levels.min() >= 0),
        ),
        (
            "Figure 8: its lead is greatest from 10 to 30%",
            f"It is greatest at {PERCENTS[levels.argmax()]}%",
            verdict(10 <= PERCENTS[levels.argmax()] <= 30),
        ),
    ]
    return {
        "figure_7": _values(by_count, [f"{subjects} subjects" for subjects in SUBJECTS]),
        "figure_8": _values(by_level, [f"{percent}%" for percent in PERCENTS]),
        "occlusion_claims": table(("the text's claim", "here", "verdict"), claims),
    }
