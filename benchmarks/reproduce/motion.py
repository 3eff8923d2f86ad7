"""Hopkins155: MWEE-S's Table 2 and the CASS poster's first table."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import classes
from benchmarks.reproduce import published
from benchmarks.reproduce.cells import Cells, Settings
from benchmarks.reproduce.tables import Row, beside, code

ADMM = {"alpha": 800, "mass": 0.7}
LSR = {"reference": "lsr", "lam": 0.0048, "constant": 1, "walk": True}
TABLE_2: dict[str, Settings] = {
    "LSR": LSR,
    "SSC0": {"reference": "ssc"} | ADMM,
    "SSC1": {"reference": "ssc", "affine": True} | ADMM,
    "LRR": {"reference": "lrr", "lam": 4, "constant": 1},
    "LRSC": {"reference": "lrsc", "tau": 420, "constant": 0.1},
    "L2-graph": {"reference": "l2_graph", "lam": 0.1, "kept": 10, "constant": 1},
    "S3C": {"reference": "s3c", "affine": True, "rounds": 3} | ADMM,
    "MWEE-S": {"method": "mwee"},
    "SSC1, ours": {"method": "ssc"},
    "LSR, ours": {"method": "lsr"},
    "our defaults": {},
}
POSTER: dict[str, Settings] = {
    "kNN": {"method": "tsc"},
    "SSC": {"reference": "ssc", "affine": True, "alpha": 800},
    "LRR": {"reference": "lrr", "lam": 2.4, "constant": 1, "angular": False},
    "LSR": LSR,
    "CASS": {"reference": "cass", "lam": 1e-4, "steps": 10, "constant": 1, "walk": True},
    "CASS, ours": {"method": "cass"},
}
POSTER_DIMENSIONS = 12


class Hopkins:
    """The sequences as "2F", "4K" or the poster's "12"."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._sequences = cells, cells.data.hopkins()
        self.names = np.array(list(self._sequences))
        scenes = [re.sub(r"_g\d+$", "", name) for name in self.names]
        self.held_out = np.unique(scenes, return_inverse=True)[1] % 2 == 1

    def _error(self, name: str, form: str, settings: Settings) -> float:
        motions = classes(self._sequences[name][1])
        settings = settings | ({"form": "box"} if "reference" in settings else {"layout": "tracks"})
        settings |= {"2F": {}, "4K": {"project": 4 * motions}, "12": {"project": POSTER_DIMENSIONS}}[form]
        return 100 - self._cells.accuracy(
            f"Hopkins, {name}", partial(self._sequences.__getitem__, name), settings
        )

    def errors(self, form: str, settings: Settings) -> np.ndarray:
        return np.array([self._error(name, form, settings) for name in self.names])

    def halves(self, errors: np.ndarray) -> str:
        return f"{errors[~self.held_out].mean():.2f} / {errors[self.held_out].mean():.2f}"


def table_2(cells: Cells, _: Path) -> dict[str, str]:
    hopkins, ours = Hopkins(cells), {}
    for name, settings in TABLE_2.items():
        errors = [hopkins.errors(form, settings) for form in ("2F", "4K")]
        figures = [float(statistic(e)) for e in errors for statistic in (np.mean, np.median, np.std)]
        ours[name] = Row(figures, [hopkins.halves(errors[0]), code(settings)])
    columns = [f"{form} {statistic}" for form in ("2F", "4K") for statistic in ("mean", "median", "std")]
    return {
        "table_2": beside(columns, published.MOTION, ours, ("2F halves", "settings")),
        "tuning": str(np.count_nonzero(~hopkins.held_out)),
        "held_out": str(np.count_nonzero(hopkins.held_out)),
    }


def cass_motion(cells: Cells, _: Path) -> dict[str, str]:
    hopkins, ours = Hopkins(cells), {}
    for name, settings in POSTER.items():
        errors = hopkins.errors("12", settings)
        ours[name] = Row(
            [errors.max(), errors.mean(), errors.std()], [hopkins.halves(errors), code(settings)]
        )
    return {
        "cass_motion": beside(["max", "mean", "std"], published.CASS_MOTION, ours, ("halves", "settings"))
    }
