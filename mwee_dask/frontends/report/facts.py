"""The page's numbers and sentences, from the run's attributes and per-sample results."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.options import flag
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.files import count
from mwee_dask.storage.result import Run

_BINS = 40
#: Eigenvalues before the last that is used; earlier ones are left out of the chart.
_EIGENVALUES = 48
#: What the pilot measures: a heading, a format and the meaning.
_MEASURES = {
    "neighbours": ("neighbours", "{:.0f}", "the median number of coefficients"),
    "mutual": ("mutual", "{:.0%}", "the share of weight that the neighbour returns"),
    "closure": ("closure", "{:.4f}", "how often neighbours share neighbours"),
    "bulk": ("bulk", "{:.2f}", "1 for Gaussian residuals, less for heavy tails"),
}


@dataclass(frozen=True)
class Cluster:
    label: int
    size: int
    #: The mean over its samples.
    confidence: float


def percent(share: float, digits: int = 1) -> str:
    """Never rounded to none or to all."""
    step = 0.01 / 10**digits
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{digits}%}"


def clusters(run: Run) -> list[Cluster]:
    sizes = run.attrs["cluster_sizes"]
    sums = np.bincount(run.labels + 1, run.confidence, len(sizes) + 1)[1:]
    return [Cluster(label, size, sums[label] / max(size, 1)) for label, size in enumerate(sizes)]


def describe(run: Run) -> dict[str, Any]:
    attrs, clustered = run.attrs, run.labels >= 0
    source, model = attrs["input"], attrs["model"]
    confidence, outlier_score = run.confidence[clustered], run.outlier_score[clustered]
    return {
        "title": _name(source["location"] or "samples"),
        "samples": source["n_samples"],
        "trained": _name(model["work"].rsplit("/", 2)[0]) if "work" in model else None,
        "kind": model["layout"],
        "ratio": float(np.clip(model["shape"][1] / model["shape"][0], 0.6, 3))
        if model["layout"] == "image"
        else 1.6,
        "coarse": model["layout"] == "image" and max(model["shape"]) <= 24,
        "remarks": _remarks(attrs),
        "doubtful": int(np.count_nonzero(confidence < 0.5)),
        "confidence": _histogram(confidence),
        "outlier_score": _histogram(outlier_score),
        "spectrum": _spectrum(attrs["cut"].get("eigenvalues", []), run.n_clusters),
        "pilot": _pilot(attrs["pilot"], attrs["settings"]),
        "stages": {name: seconds for name, seconds in attrs["timings"].items() if name != "total"},
        "options": _options(attrs),
    }


def _name(location: str) -> str:
    """A report gets passed on, so it shows no folders, and no URL's query."""
    return (location.partition("?")[0] if "://" in location else location).rstrip("/").rpartition("/")[2]


def _remarks(attrs: dict[str, Any]) -> list[str]:
    """What a reader should know before trusting the labels."""
    chosen, empty = attrs["cut"].get("count", {}), attrs["cluster_sizes"].count(0)
    unclustered, missing = attrs["unclustered"], attrs["missing_entries"]
    stopped = attrs["convergence"]["not_converged"]
    remarks = [
        chosen.get("weak") and "The evidence for this number of clusters is weak.",
        chosen.get("at_bound") and "The number of clusters lies at a bound of the range that was searched.",
        unclustered and f"Label -1 went to {count(unclustered, 'sample')}: zero, constant or wholly missing.",
        missing and f"The fit gave no weight to {count(missing, 'missing value')}.",
        stopped and f"{count(stopped, 'sample')} did not meet the solver's optimality conditions.",
        empty and f"{count(empty, 'cluster')} got no sample.",
    ]
    return [remark for remark in remarks if remark]


def _histogram(values: np.ndarray) -> dict[str, Any]:
    counts = np.histogram(values.clip(0, 1), _BINS, (0, 1))[0]
    return {"counts": counts.tolist(), "median": float(np.median(values)) if len(values) else 0.0}


def _spectrum(eigenvalues: list[float], clusters: int) -> dict[str, Any] | None:
    """Each eigenvalue's number and height from 0 to 1, on an axis with round ends."""
    if len(eigenvalues) < 2:
        return None
    first = max(0, clusters - _EIGENVALUES)
    values = np.array(eigenvalues[first:]).round(6)
    step = next(
        step
        for step in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
        if np.ptp(values) <= 5 * step
    )
    low = np.floor(values.min() / step)
    ticks = step * np.arange(low, max(np.ceil(values.max() / step), low + 1) + 1)
    return {
        "points": [
            (first + at + 1, value, (value - ticks[0]) / np.ptp(ticks)) for at, value in enumerate(values)
        ],
        "ticks": [f"{tick:.3g}" for tick in ticks],
        "gap": eigenvalues[clusters - 1] - eigenvalues[clusters] if len(eigenvalues) > clusters else None,
    }


def _pilot(trials: list[dict[str, Any]], settings: dict[str, Any]) -> dict[str, Any]:
    """A row for each trial, with the measures that were taken."""
    measures = {key: told for key, told in _MEASURES.items() if any(trial.get(key) for trial in trials)}
    rows = []
    for trial in trials:
        tried = {key: trial[key] for key in trial.keys() & {"noise", "loss", "despike"}}
        cells = [
            trial["noise"] + ", despiked" * trial.get("despike", False),
            trial["loss"],
            f"{trial['alpha']:g}",
        ]
        cells += [form.format(trial[key]) if trial.get(key) else "" for key, (_, form, _) in measures.items()]
        rows.append((cells, tried.items() <= settings.items()))
    return {"meanings": {name: meaning for name, _, meaning in measures.values()}, "rows": rows}


def _options(attrs: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """Each option that has a value, the value, and whether it differs from the default."""
    defaults = Method().as_options() | Clustering().as_options() | asdict(ReadOptions())
    options = []
    for name, value in (attrs["settings"] | attrs["reading"]).items():
        if value is None or value is False or value == []:
            continue
        text = "yes" if value is True else f"{value:g}" if isinstance(value, float) else value
        text = " ".join(text) if isinstance(text, list) else _name(text) if name == "truth" else str(text)
        options.append((flag(name), text, value != defaults.get(name)))
    return options
