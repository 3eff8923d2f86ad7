"""MWEE-S's Table 1 and Figures 7 and 8: Extended Yale B at 96x84, clean and occluded."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.reproduce import published
from benchmarks.reproduce.cells import Cells, Settings
from benchmarks.reproduce.plots import plot
from benchmarks.reproduce.tables import Row, beside, code, listed, table, verdict

SUBJECTS, PERCENTS = (2, 4, 6, 8, 10), (0, 10, 20, 30, 40)
BASELINES: dict[str, Settings] = {
    "SSC0": {"method": "ssc", "alpha": 20, "cut": "spectral"},
    "SSC1": {"method": "ssc", "loss": "l1", "alpha": 20, "cut": "spectral"},
    "TSC": {"method": "tsc", "cut": "spectral"},
}
METHODS: dict[str, Settings] = BASELINES | {
    "MWEE-S": {"method": "mwee", "noise": "ipid", "loss": "welsch", "alpha": 8, "cut": "spectral"},
    "our defaults": {},
}
DRAWS = dict.fromkeys(BASELINES, 2) | {"MWEE-S": 10, "our defaults": 2}


def _clean(cells: Cells, subjects: int, settings: Settings) -> float:
    return cells.accuracy(f"Yale B, {subjects} subjects", partial(cells.data.yale, subjects), settings)


def _occluded(cells: Cells, subjects: int, percent: int, method: str) -> float:
    if not percent:
        return _clean(cells, subjects, METHODS[method])
    found = [
        cells.accuracy(
            f"Yale B, {subjects} subjects, {percent}% occluded, draw {draw}",
            partial(cells.data.occluded, subjects, percent / 100, draw),
            METHODS[method],
        )
        for draw in range(DRAWS[method])
    ]
    return float(np.mean(found))


def table_1(cells: Cells, _: Path) -> dict[str, str]:
    ours = {
        name: Row([_clean(cells, subjects, settings) for subjects in SUBJECTS], [code(settings)])
        for name, settings in METHODS.items()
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
