"""MWEE-S's Figure 4: the entropy estimators on sequence (18)."""

from pathlib import Path

import numpy as np

from benchmarks.reproduce.cells import Cells
from benchmarks.reproduce.plots import plot
from benchmarks.reproduce.tables import table, verdict
from mwee_dask.maths import entropy

LENGTH, SIGMA, PIECES = 2000, 3, range(1, 11)
NAMES = ("Renyi (9)", "piecewise (11)", "weighted (17)", "relaxed (26)")


def _estimates(count: int) -> list[float]:
    pieces = np.repeat(np.arange(count), LENGTH // count)
    signal = np.random.default_rng(0).normal(200 / count * pieces, pieces + 1)
    return [
        entropy.renyi_entropy(signal, SIGMA),
        entropy.piecewise_entropy(signal, pieces, SIGMA),
        entropy.weighted_entropy(signal, SIGMA),
        entropy.relaxed_entropy(signal, SIGMA),
    ]


def figure_4(_: Cells, images: Path) -> dict[str, str]:
    curves = np.array([_estimates(count) for count in PIECES]).T
    plot(images / "papers-figure-4.png", PIECES, dict(zip(NAMES, curves, strict=True)), "pieces, L", "nats")
    classical, piecewise, weighted, relaxed = curves
    spread, excess, miss = np.ptp(curves[:, 0]), (classical - piecewise)[1:], np.abs(weighted - piecewise)
    claims = [
        ("At L = 1 the estimators are the same", f"They span {spread:.3f} nats", verdict(spread < 0.05)),
        (
            "For L > 1 Renyi's entropy is much larger",
            f"It is {excess.min():.2f} to {excess.max():.2f} nats above (11)",
            verdict(excess.min() > 0.5),
        ),
        (
            "(17) approximates (11) without the pieces",
            f"It is off by at most {miss.max():.2f} nats, which is {np.max(miss / piecewise):.0%}",
            verdict(np.max(miss / piecewise) < 0.1),
        ),
        (
            "(26) is a lower bound on (17)",
            f"It is at most {np.max(weighted - relaxed):.2f} nats below",
            verdict(all(relaxed <= weighted)),
        ),
    ]
    return {"figure_4": table(("the text's claim", "here", "verdict"), claims)}
