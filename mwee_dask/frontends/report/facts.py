"""The page's numbers and sentences, from the run's attributes and per-sample results."""

import shlex
from contextlib import suppress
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
#: What each of the cut's graphs links samples by.
_GRAPHS = {
    "soft": "coefficients, evened out",
    "sharp": "coefficients, the largest stressed",
    "principal": "principal components",
    "filtered": "a learned filter",
    "whitened": "whitened features",
    "counts": "weighted counts",
    "standardised": "standardised features",
    "raw": "the raw features",
}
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
    #: From ``--known``, or empty.
    name: str
    #: The number of its samples that are doubtful.
    doubtful: int


def percent(share: float, digits: int = 1) -> str:
    """Never rounded to none or to all."""
    step = 0.01 / 10**digits
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{digits}%}"


def doubt_limit(run: Run) -> float:
    """The confidence below which a sample is doubtful. Before verdicts, that was a share of weight."""
    return 0.7 if "verdict" in run.attrs else 0.5


def clusters(run: Run) -> list[Cluster]:
    """After ``--match``, some numbers have no cluster."""
    sizes = run.attrs["cluster_sizes"]
    names = run.attrs.get("cluster_names") or [""] * len(sizes)
    sums, doubtful = (
        np.bincount(run.labels + 1, weights, len(sizes) + 1)[1:]
        for weights in (run.confidence, run.confidence < doubt_limit(run))
    )
    return [
        Cluster(label, size, sums[label] / max(size, 1), names[label], int(doubtful[label]))
        for label, size in enumerate(sizes)
        if size or len(sizes) == run.n_clusters
    ]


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
        "doubtful": int(np.count_nonzero(confidence < doubt_limit(run))),
        "doubt_limit": doubt_limit(run),
        "verdict": attrs.get("verdict"),
        "advice": [_step(advice) for advice in attrs.get("verdict", {}).get("advice", [])],
        "match": attrs.get("match") and attrs["match"] | {"run": _name(attrs["match"]["run"])},
        "confidence": _histogram(confidence),
        "outlier_score": _histogram(outlier_score),
        "graphs": {_GRAPHS.get(name, name): share for name, share in attrs["cut"].get("graphs", {}).items()},
        "pilot": _pilot(attrs["pilot"], attrs["settings"]),
        "stages": {name: seconds for name, seconds in attrs["timings"].items() if name != "total"},
        "options": _options(attrs),
    }


def _name(location: str) -> str:
    """A report gets passed on, so it shows no folders, and no URL's query."""
    return (location.partition("?")[0] if "://" in location else location).rstrip("/").rpartition("/")[2]


def _step(advice: str) -> tuple[str, str]:
    """A sentence, and any command without its folders."""
    sentence, _, command = advice.partition("\n")
    with suppress(ValueError):
        words = [
            _name(word) if word.startswith("/") or "://" in word else word for word in shlex.split(command)
        ]
        return sentence, shlex.join(words)
    return sentence, ""


def _remarks(attrs: dict[str, Any]) -> list[str]:
    """What a reader should know before trusting the labels."""
    chosen, empty = (
        attrs["cut"].get("count", {}),
        attrs["n_clusters"] - np.count_nonzero(attrs["cluster_sizes"]),
    )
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
        text = (
            " ".join(text)
            if isinstance(text, list)
            else _name(text)
            if name in ("truth", "known", "match")
            else str(text)
        )
        options.append((flag(name), text, value != defaults.get(name)))
    return options
