"""The page's charts: the map of the samples, and curves with their axes."""

from contextlib import suppress
from typing import Any

import numpy as np

from mwee_dask.frontends.report.facts import Cluster
from mwee_dask.frontends.report.painter import path
from mwee_dask.job.descriptions import Run
from mwee_dask.job.reader import RunReader, evenly
from mwee_dask.maths import embedding
from mwee_dask.storage.records import DamagedRunError

#: The map has about this many samples, of this many clusters at most, and some of each.
_POINTS, _MAPPED_CLUSTERS, _LEAST_EACH, _FEWEST = 900, 100, 6, 12
#: The samples whose coefficients link those on the map, and the raw values that it may hold.
_LINKING, _RAW_VALUES = 4096, 2**23
_CURVES, _CURVE_POINTS = 40, 400
#: The side of the SVG coordinates.
_BOX = 1000


def sample_map(reader: RunReader, clusters: list[Cluster]) -> dict[str, Any] | None:
    run = reader.run
    if reader.layout.kind == "tracks":  # The image plane is their map; distances say little about motion.
        return None
    shown = [cluster.label for cluster in sorted(clusters, key=lambda c: -c.size)[:_MAPPED_CLUSTERS]]
    try:
        members, pool = reader.members(_LEAST_EACH), reader.pool[np.isin(run.labels[reader.pool], shown)]
        rows = np.unique(np.concatenate([evenly(pool, _POINTS), *(members[label] for label in shown)]))
        if len(rows) < _FEWEST:
            return None
        linking = np.union1d(rows, evenly(pool, _LINKING))
        candidates = {
            "the samples that express them": embedding.shared_atoms(
                reader.coefficients(linking), np.searchsorted(linking, rows)
            ),
            "their angle after the noise model": embedding.angles(reader.sketches(rows, 512)),
        }
        if len(rows) * reader.layout.size <= _RAW_VALUES:
            samples = reader.samples(rows)
            candidates["their distance"] = embedding.distances(samples, False)
            candidates["their distance over standardised features"] = embedding.distances(samples, True)
    except DamagedRunError:
        return None
    labels = run.labels[rows]
    by, points = embedding.embed(candidates, labels)
    points, groups = _BOX * (0.03 + 0.94 * points), []
    for label in np.unique(labels).tolist():
        own = points[labels == label]
        middle = own[np.linalg.norm(own[:, None] - own, axis=2).sum(axis=1).argmin()] * 100 / _BOX
        groups.append((label, "".join(f"M{x:.0f} {y:.0f}h0" for x, y in own), *middle.tolist()))
    return {"by": by, "groups": groups, "points": len(rows)}


def feature_axis(run: Run, size: int) -> tuple[np.ndarray, str]:
    """Each feature's place along a curve, and the axis's title."""
    source = run.attrs["input"]
    for name, title in (("wavelengths", "wavelength"), ("feature_names", "column")):
        with suppress(TypeError, ValueError):
            places = np.array(source.get(name) or [], float)
            if len(places) == size and np.isfinite(places).all() and np.ptp(places):
                units = source.get("wavelength_units") if name == "wavelengths" else None
                return places, f"{title}, {units}" if units else title
    return np.arange(size, dtype=float), "feature number"


def mean_curves(run: Run, clusters: list[Cluster], size: int) -> dict[str, Any] | None:
    """The largest clusters' means, with the ticks of both axes as percentages of the plot."""
    labels = [cluster.label for cluster in sorted(clusters, key=lambda c: -c.size)[:_CURVES]]
    try:
        means = run.means[labels]
    except DamagedRunError:
        return None
    if np.isnan(means).all():
        return None
    places, title = feature_axis(run, size)
    order = evenly(np.argsort(places, kind="stable"), _CURVE_POINTS)
    (x, x_ticks), (y, y_ticks) = _scaled(places[order], 0), _scaled(means[:, order], 0.04)
    curves = [path(_BOX * np.column_stack([x, 1 - heights])) for heights in y]
    return {"curves": list(zip(labels, curves, strict=True)), "x": x_ticks, "y": y_ticks, "title": title}


def _scaled(values: np.ndarray, margin: float) -> tuple[np.ndarray, list[tuple[str, float]]]:
    from matplotlib.ticker import MaxNLocator

    low, high = np.nanmin(values), np.nanmax(values)
    span = high - low or 1
    low, span = low - margin * span, (1 + 2 * margin) * span
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, low + span))
    ticks = ticks[(ticks >= low) & (ticks <= low + span)]
    return (values - low) / span, [(f"{tick + 0.0:.7g}", 100 * (tick - low) / span) for tick in ticks]
