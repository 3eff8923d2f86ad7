"""Runs the estimator, and remembers each result so that a stopped command resumes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import accuracy
from benchmarks.datasets import Data

Settings = dict[str, Any]
Labelled = tuple[np.ndarray, np.ndarray]


class Cells:
    """Accuracies in percent, by the name of the input and the estimator's settings."""

    def __init__(self, data: Data, cache: Path | None) -> None:
        self.data, self._cache = data, cache
        self._known = json.loads(cache.read_text()) if cache and cache.exists() else {}

    def accuracy(self, name: str, load: Callable[[], Labelled], settings: Settings) -> float:
        key = f"{name}: {spelled(dict(sorted(settings.items())))}"
        if key not in self._known:
            self._known[key] = accuracy(*load(), **settings)
            print(f"{key}: {self._known[key]:.2f}", flush=True)
            if self._cache:
                partial = self._cache.with_name(self._cache.name + ".partial")
                partial.write_text(json.dumps(self._known, indent=0))
                partial.replace(self._cache)
        return self._known[key]


def spelled(settings: Settings) -> str:
    """As they are written in a call of the estimator."""
    return ", ".join(
        f"{name}={json.dumps(value) if isinstance(value, str) else value}" for name, value in settings.items()
    )


def varied(settings: Settings, name: str, values: tuple[float, ...]) -> list[Settings]:
    return [settings | {name: value} for value in values]
