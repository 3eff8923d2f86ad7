"""How far to trust a result, why, and what to try. Known classes play no part in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mwee_dask.layout import Layout

#: The expected accuracy from which a result is good, and that below which it is poor.
GOOD, POOR = 0.85, 0.55
GRADES = ("poor", "doubtful", "good")
#: A level supports the numbers of clusters within this factor of its own.
_NEAR = 1.25
#: The graphs' agreement below which a level does not count, and from which it is beyond doubt. One between
#: the two counts unless its support is this far behind the best's.
_CHANCE, _CERTAIN, _BEHIND = 0.25, 0.9, 2.0
#: A result is not good if no level is within this factor of it.
_FAR = 1.5
#: From this share on, outliers, copies and missing entries are named as causes.
_MANY = 0.05
_FEW_EACH = 8
_SURE = 0.9
#: At most this share of new samples from the clustered classes is taken to fit no cluster.
_BY_CHANCE = 0.05
_LIMIT = (
    "Without labels, only the stability of the groups can be judged. Stable groups need not be the classes "
    "that you have in mind: faces may group by pose, and texts by style."
)


class Wording:
    """How the caller would take a next step: here, with the estimator."""

    known = "known="

    def with_clusters(self, clusters: int | str) -> str:
        return f"model.set_params(n_clusters={clusters!r}).fit(X)"

    def at_levels(self, levels: list[int]) -> str:
        return ", ".join(f"model.labels_at({level})" for level in levels)

    def rejecting(self) -> str:
        return "model.predict(X, reject=True)"


class Finding(NamedTuple):
    reason: str = ""
    #: A sentence and, on a second line, any command.
    advice: str = ""
    #: The best grade that it leaves possible.
    at_best: str = "good"


@dataclass(frozen=True)
class Evidence:
    #: The result's attributes so far.
    summary: dict[str, Any]
    confidence: np.ndarray
    layout: Layout
    wording: Wording

    @property
    def labelled(self) -> int:
        return sum(self.summary["cluster_sizes"])

    @property
    def expected_accuracy(self) -> float:
        """A sample without a label has no confidence, and does not count."""
        return float(self.confidence.sum(dtype=np.float64) / max(self.labelled, 1))

    @property
    def grade(self) -> str:
        return GRADES[(self.expected_accuracy >= POOR) + (self.expected_accuracy >= GOOD)]


def supported_levels(cut: dict[str, Any]) -> list[int]:
    """From a cut's evidence, the best first."""
    if not cut["structured"]:
        return [1]
    least = max((level["support"] for level in cut["levels"]), default=0) - _BEHIND
    return [
        level["clusters"]
        for level in cut["levels"]
        if level["agreement"] >= (_CHANCE if level["support"] >= least else _CERTAIN)
    ]


def judge_clustering(evidence: Evidence) -> dict[str, Any]:
    if not evidence.summary["cut"].get("structured", True):
        findings = [_no_structure(evidence), *_of_pixels(evidence), *_of_faults(evidence)]
    elif evidence.summary["n_clusters"] == 1:
        advice = f"Let the data choose the number of clusters:\n{evidence.wording.with_clusters('auto')}"
        findings = [Finding("With one cluster there is nothing to judge.", advice, "doubtful")]
    else:
        findings = [_of_confidence(evidence), *_of_levels(evidence), *_of_faults(evidence)]
        if evidence.grade != "good":
            findings += [*_of_pixels(evidence), *_of_sizes(evidence)]
        findings.append(Finding(_LIMIT))
    return _verdict(evidence, findings)


def judge_prediction(evidence: Evidence, fitted: dict[str, Any] | None) -> dict[str, Any]:
    """``fitted`` is the verdict on the clustering, unless that is of release 0.1."""
    findings = [_of_resemblance(evidence), *_of_faults(evidence)]
    if not fitted:
        reason = "The clustering was made by release 0.1, which did not judge it, so this estimate is rough."
        findings.append(Finding(reason, "Submit the clustered data again for a full verdict.", "doubtful"))
    elif fitted["grade"] != "good":
        findings.append(Finding(f"The clustering itself was graded {fitted['grade']}.", "", fitted["grade"]))
    return _verdict(evidence, [*findings, Finding(_LIMIT)])


def unlike_the_fitted(summary: dict[str, Any]) -> str:
    """A sentence, if more of a prediction's samples fit no cluster than chance explains."""
    unfamiliar, samples = summary["resemblance"]["unfamiliar"], _judged(summary)
    if unfamiliar <= _BY_CHANCE * samples + 2 * (_BY_CHANCE * samples) ** 0.5:
        return ""
    return (
        f"The new data does not resemble the clustered data: {unfamiliar:,} of {samples:,} samples "
        f"({unfamiliar / samples:.0%}) fit no cluster."
    )


def _judged(summary: dict[str, Any]) -> int:
    """A prediction's samples that have a label, or were rejected."""
    return (
        sum(summary["cluster_sizes"])
        + summary["resemblance"]["unfamiliar"] * summary["resemblance"]["rejected"]
    )


def _of_resemblance(evidence: Evidence) -> Finding:
    found, samples = evidence.summary["resemblance"], _judged(evidence.summary)
    if not (reason := unlike_the_fitted(evidence.summary)):
        return Finding(
            f"The new data resembles the clustered data: {samples - found['unfamiliar']:,} of {samples:,} "
            "samples fit a cluster."
        )
    advice = "If new classes have appeared, cluster the old and the new samples together."
    if not found["rejected"]:
        advice += (
            f" To leave the samples that fit no cluster without a label:\n{evidence.wording.rejecting()}"
        )
    return Finding(reason, advice, "poor" if 2 * found["unfamiliar"] > samples else "doubtful")


def _verdict(evidence: Evidence, findings: list[Finding]) -> dict[str, Any]:
    return {
        "grade": min(evidence.grade, *(finding.at_best for finding in findings), key=GRADES.index),
        "expected_accuracy": round(evidence.expected_accuracy, 4),
        "reasons": [finding.reason for finding in findings if finding.reason],
        "advice": [finding.advice for finding in findings if finding.advice],
    }


def _no_structure(evidence: Evidence) -> Finding:
    outcome = (
        "All samples were put in one cluster."
        if evidence.summary["n_clusters"] == 1
        else "The clusters are arbitrary slices of one cloud."
    )
    return Finding(
        f"The data shows no structure: it splits no better than noise does. {outcome}",
        "Check that the samples and features were read as you meant, and try features that tell your "
        "classes apart.",
        "poor",
    )


def _of_confidence(evidence: Evidence) -> Finding:
    sure = np.count_nonzero(evidence.confidence >= _SURE) / max(evidence.labelled, 1)
    agreement = {"good": "agree on most", "doubtful": "disagree on some", "poor": "disagree on many"}
    reason = (
        f"Different ways to group the data {agreement[evidence.grade]} samples: "
        f"{sure:.0%} of the labels have a confidence of {_SURE} or more."
    )
    if evidence.grade == "good":
        return Finding(reason)
    more = f"If you can label a few samples of each class, give them with {evidence.wording.known}."
    if "cluster_names" in evidence.summary:
        more = "Label some of those with a low one, and add them to the known samples."
    return Finding(reason, f"Rely on the labels with a high confidence. {more}")


def _of_levels(evidence: Evidence) -> Iterator[Finding]:
    clusters, levels, wording = evidence.summary["n_clusters"], evidence.summary["levels"], evidence.wording
    # Fewer clusters than there are known classes cannot be asked for.
    named = sum(map(bool, evidence.summary.get("cluster_names", [])))
    levels = levels if not levels or levels[0] >= named else []
    factors = [max(level / clusters, clusters / level) for level in levels]
    others = [level for level, factor in zip(levels, factors, strict=True) if factor > _NEAR]
    if levels and levels[0] in others:
        reason = f"The data supports about {clusters:,} clusters, and {levels[0]:,} better still."
        if others == levels:
            reason = (
                f"The data does not single out {clusters:,} clusters; it supports {_either(levels)} better."
            )
        advice = f"Try {levels[0]:,} clusters:\n{wording.with_clusters(levels[0])}"
        yield Finding(reason, advice, "doubtful" if min(factors) >= _FAR else "good")
    elif levels:
        yield Finding(f"The data supports about {clusters:,} clusters better than any other number.")
    if others:
        command = wording.at_levels(sorted(others))
        yield Finding(advice=f"See the labels for {_either(sorted(others))} clusters, at no cost:\n{command}")


def _of_pixels(evidence: Evidence) -> Iterator[Finding]:
    if evidence.layout.kind == "image":
        yield Finding(
            "The samples are raw pixels. Those suit aligned images, such as faces or digits; photographs "
            "group by colour and background, not by what they show.",
            "For photographs, cluster their embeddings from a pretrained model, such as DINOv2 or CLIP.",
        )


def _of_sizes(evidence: Evidence) -> Iterator[Finding]:
    if (each := evidence.labelled / evidence.summary["n_clusters"]) < _FEW_EACH:
        yield Finding(
            f"A cluster has only {each:.1f} samples on average, which are few to span a subspace.",
            "Add samples, or ask for fewer clusters.",
        )


def _of_faults(evidence: Evidence) -> Iterator[Finding]:
    summary, samples = evidence.summary, len(evidence.confidence)
    cut, pool = summary["cut"], summary["cut"].get("pool", samples)
    if (share := cut.get("set_aside", 0) / pool) >= _MANY:
        yield Finding(
            f"About {share:.0%} of the samples are outliers. They shaped no cluster, but each has a label.",
            "Look at the samples with the highest outlier score, and drop those that belong to no class.",
        )
    if (share := cut.get("near_copies", 0) / pool) >= _MANY:
        yield Finding(f"About {share:.0%} of the samples are near copies of others, and counted once.")
    if (share := summary["missing_entries"] / (samples * evidence.layout.size)) >= _MANY:
        advice = "Drop the features or the samples that are mostly missing." * (evidence.grade != "good")
        yield Finding(f"{share:.0%} of the entries are missing.", advice)
    if (share := summary["unclustered"] / samples) >= _MANY:
        yield Finding(f"{share:.0%} of the samples are zero, constant or wholly missing, and have no label.")


def _either(levels: list[int]) -> str:
    *first, last = map(str, levels)
    return f"{', '.join(first)} or {last}" if first else last
