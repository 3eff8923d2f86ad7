"""Runs the estimator or a reference, and remembers each result so that a stopped command resumes."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import accuracy, classes, percent
from benchmarks.datasets import Data
from benchmarks.references import REFERENCES
from benchmarks.reproduce.forms import FORMS, projected

Settings = dict[str, Any]
Labelled = tuple[np.ndarray, np.ndarray]


class Cells:
    """Accuracies in percent, by the input's name and the settings. Each is a line of JSON in the cache."""

    def __init__(self, data: Data, cache: Path | None) -> None:
        self.data, self._cache = data, cache
        lines = cache.read_text().splitlines() if cache and cache.exists() else []
        self._known: dict[str, float] = dict(map(json.loads, lines))

    def accuracy(self, name: str, load: Callable[[], Labelled], settings: Settings) -> float:
        key = f"{name}: {spelled(dict(sorted(settings.items())))}"
        if key not in self._known:
            self._known[key] = (_by_reference if "reference" in settings else accuracy)(*load(), **settings)
            print(f"{key}: {self._known[key]:.2f}", file=sys.stderr)
            if self._cache:
                with self._cache.open("a") as cache:
                    print(json.dumps([key, self._known[key]]), file=cache)
        return self._known[key]


def _by_reference(
    samples: np.ndarray, truth: np.ndarray, reference: str, form: str, project: int = 0, **settings: Any
) -> float:
    rows = FORMS[form](samples.astype(np.float64))
    rows = projected(rows, project) if project else rows
    return percent(truth, REFERENCES[reference](rows, classes(truth), **settings))


def spelled(settings: Settings) -> str:
    """As they are written in a call of the estimator."""
    return ", ".join(
        f"{name}={json.dumps(value) if isinstance(value, str) else value}" for name, value in settings.items()
    )


def varied(settings: Settings, name: str, values: tuple[float, ...]) -> list[Settings]:
    return [settings | {name: value} for value in values]
