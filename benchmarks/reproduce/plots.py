"""Line plots for the page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

_MARKERS = "osD^vxP*h"


def plot(path: Path, x: Sequence[float], curves: Mapping[str, np.ndarray], across: str, up: str) -> None:
    figure = Figure(figsize=(6.4, 3.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    for (name, values), marker in zip(curves.items(), _MARKERS, strict=False):
        axes.plot(x, values, marker=marker, markersize=4, label=name)
    axes.set(xlabel=across, ylabel=up, xticks=x)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Software": None})
