"""Hopkins155: MWEE-S's Table 2 and the CASS poster's first table."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.reproduce import published
from benchmarks.reproduce.cells import Cells, Labelled, Settings, varied
from benchmarks.reproduce.tables import Row, beside, code, grid

#: A grid is scored on every so many sequences of the tuning half.
STRIDE = 4
PLAIN = {"cut": "spectral", "degree_regularisation": 0}
MWEE = {"method": "mwee", "loss": "welsch", "noise": "ipid", "window": 5, "kernel_width": 8} | PLAIN
TABLE_2: dict[str, list[Settings]] = {
    "LSR": varied({"method": "lsr", "affine": False} | PLAIN, "lam", (1e-5, 1e-4, 1e-3)),
    "SSC0": varied({"method": "ssc", "affine": False} | PLAIN, "alpha", (150, 800, 5000)),
    "SSC1": varied({"method": "ssc"} | PLAIN, "alpha", (150, 800, 5000)),
    "MWEE-S": varied(MWEE, "lam", (0.003, 0.01, 0.02)),
    "MWEE-S, elastic net": [MWEE | {"lam": 0.01, "l1_ratio": 0.3}],
    "MWEE-S, untuned": [{"method": "mwee", "loss": "welsch"}],
    "our defaults": [{}],
}
POSTER: dict[str, list[Settings]] = {
    "kNN": varied({"method": "tsc"} | PLAIN, "neighbours", (4, 8, 16)),
    "SSC": varied({"method": "ssc"} | PLAIN, "alpha", (150, 800, 5000)),
    "LSR": varied({"method": "lsr"} | PLAIN, "lam", (1e-4, 1e-3, 1e-2)),
    "CASS": varied({"method": "cass", "tolerance": 0.03} | PLAIN, "lam", (1e-5, 1e-4, 1e-3)),
}


class Hopkins:
    """The sequences as "2F", "4K" or the poster's "12"."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._sequences = cells, cells.data.hopkins()
        self.names = np.array(list(self._sequences))
        scenes = [re.sub(r"_g\d+$", "", name) for name in self.names]
        self.held_out = np.unique(scenes, return_inverse=True)[1] % 2 == 1

    def _dimensions(self, name: str) -> int:
        return 4 * len(np.unique(self._sequences[name][1]))

    def _load(self, name: str, form: str) -> Labelled:
        tracks, labels = self._sequences[name]
        if form in ("2F", "4K"):
            return tracks, labels
        rows = (tracks - tracks.mean(axis=(0, 1), dtype=np.float64)).reshape(len(tracks), -1)
        rows /= rows.std()
        axes = np.linalg.svd(rows, full_matrices=False)[2][:12]
        return np.column_stack([rows @ axes.T, np.ones(len(rows))]), labels

    def _error(self, name: str, form: str, settings: Settings) -> float:
        if form != "12":
            settings = settings | {"layout": "tracks"}
        if form == "4K":
            settings = settings | {"project": self._dimensions(name)}
        return 100 - self._cells.accuracy(
            f"Hopkins {form}, {name}", partial(self._load, name, form), settings
        )

    def errors(self, form: str, settings: Settings) -> np.ndarray:
        return np.array([self._error(name, form, settings) for name in self.names])

    def choose(self, form: str, candidates: list[Settings]) -> Settings:
        if len(candidates) == 1:
            return candidates[0]
        tuning = self.names[~self.held_out][::STRIDE]
        return min(candidates, key=lambda settings: sum(self._error(name, form, settings) for name in tuning))

    def halves(self, errors: np.ndarray) -> str:
        return f"{errors[~self.held_out].mean():.2f} / {errors[self.held_out].mean():.2f}"


def table_2(cells: Cells, _: Path) -> dict[str, str]:
    hopkins, ours = Hopkins(cells), {}
    for name, candidates in TABLE_2.items():
        chosen = hopkins.choose("2F", candidates)
        errors = [hopkins.errors(form, chosen) for form in ("2F", "4K")]
        figures = [float(statistic(e)) for e in errors for statistic in (np.mean, np.median, np.std)]
        ours[name] = Row(figures, [*map(hopkins.halves, errors), grid(candidates, [chosen])])
    columns = [f"{form} {statistic}" for form in ("2F", "4K") for statistic in ("mean", "median", "std")]
    return {
        "table_2": beside(columns, published.MOTION, ours, ("2F halves", "4K halves", "settings")),
        "tuning": str(np.count_nonzero(~hopkins.held_out)),
        "held_out": str(np.count_nonzero(hopkins.held_out)),
    }


def cass_motion(cells: Cells, _: Path) -> dict[str, str]:
    hopkins, ours = Hopkins(cells), {}

    def row(errors: np.ndarray, settings: str) -> Row:
        return Row([errors.max(), errors.mean(), errors.std()], [hopkins.halves(errors), settings])

    for name, candidates in POSTER.items():
        chosen = hopkins.choose("12", candidates)
        ours[name] = row(hopkins.errors("12", chosen), grid(candidates, [chosen]))
    ours["our defaults, 2F"] = row(hopkins.errors("2F", {}), code({"layout": "tracks"}))
    return {
        "cass_motion": beside(["max", "mean", "std"], published.CASS_MOTION, ours, ("halves", "settings"))
    }
