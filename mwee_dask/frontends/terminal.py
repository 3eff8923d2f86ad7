"""What the command line prints: progress on standard error, plans and summaries on standard output."""

import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from mwee_dask.job.planning.memory import size
from mwee_dask.job.progress import Progress

_LISTED_CLUSTERS = 40
_MARGIN, _WIDTH = 10, 110


class TerminalProgress(Progress):
    def __init__(self, bars: bool) -> None:
        super().__init__()
        self._bars = bars

    def say(self, text: str) -> None:
        click.echo(text, err=True)

    @contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        from tqdm import tqdm

        layout = "{desc:<11}{percentage:3.0f}% |{bar:30}| {n:,}/{total:,} [{elapsed}<{remaining}]"
        seconds = 0.1 if sys.stderr.isatty() else 10
        with tqdm(
            desc=name, total=total, bar_format=layout, mininterval=seconds, disable=not (self._bars and total)
        ) as bar:
            yield bar.update


def dictionary_line(plan: dict[str, Any]) -> str:
    found = plan["dictionary"]
    kinds = {"full": "full, {:,} samples", "exemplars": "{:,} exemplars", "trained": "the run's {:,} atoms"}
    kinds["indexed"] = "indexed, {:,} samples"
    place = "streamed" if found["streamed"] else "held in memory"
    return f"dictionary: {kinds[found['kind']].format(found['atoms'])}, {size(found['bytes'])}, {place}"


def plan_text(plan: dict[str, Any]) -> str:
    memory, storage = plan["memory"], plan["storage"]
    stages = [f"{stage['name']:<12}{stage['tasks']:>7,}{stage['stored']:>9,}" for stage in plan["stages"]]
    copy = f", and at most {size(storage['temporary'])} for a temporary copy of the input"
    touched = any(stage["name"] == "compare" for stage in plan["stages"])
    return "\n".join([
        f"{'stage':<12}{'tasks':>7}{'reused':>9}",
        *stages,
        *["the input's files have changed: blocks are reused only if its values have not"] * touched,
        dictionary_line(plan),
        f"blocks: {plan['block_rows']:,} samples each, solved {memory['batch_rows']:,} at a time",
        f"workers: {plan['workers']:,}; threads in all: {plan['threads']:,}",
        f"memory: each worker peaks at about {size(memory['projected_peak'])}, of {size(memory['limit'])}",
        f"storage: about {size(storage['kept'])}{copy * bool(storage['temporary'])}",
    ])  # fmt: skip


def summary_text(result: dict[str, Any], location: str) -> str:
    """A finished run's attributes, for people."""
    cut, blocks, peak = result["cut"], result["blocks"], result["peak_memory"]
    scores, names, unlike = result["scores"], result.get("cluster_names", []), result.get("resemblance", {})
    stages = ", ".join(
        f"{name} {seconds:.1f}" for name, seconds in result["timings"].items() if name != "total"
    )
    lines = {
        "clusters": f"{result['n_clusters']:,}, of sizes {_sizes_text(result)}",
        "names": _listed([f"{number} is {name!r}" for number, name in enumerate(names) if name]),
        "match": "match" in result and _match_text(result["match"]),
        "levels": result.get("levels") and f"{', '.join(map(str, result['levels']))} clusters, best first",
        "cut": cut.get("name"),
        "spatial": (spatial := cut.get("spatial"))
        and (
            "neighbouring pixels inform each other" if spatial["used"] else f"not used: {spatial['reason']}"
        ),
        "outliers": cut.get("set_aside") and f"{cut['set_aside']:,} left out of the cut, then labelled",
        "label -1": result["unclustered"]
        and f"{result['unclustered']:,} samples are zero, constant or wholly missing",
        "rejected": unlike.get("rejected") and f"{unlike['unfamiliar']:,} samples fit no cluster, and got -1",
        "missing": result["missing_entries"] and f"{result['missing_entries']:,} entries had no weight",
        "solver": f"{result['convergence']['not_converged']:,} samples did not meet the optimality conditions"
        + ("" if result["dictionary"]["all_open"] else "; each sample used only its closest atoms"),
        "index": (index := result["dictionary"].get("index"))
        and "opened {opened:.0%} of the full dictionary's coefficients to {samples} samples; it explains "
        "{explained:.0%} of their energy, against {explained_by_all:.0%}".format(**index),
        "resumed": blocks["reused"] and f"{blocks['reused']:,} of {blocks['total']:,} blocks were reused",
        "seconds": f"{result['timings']['total']:.1f} ({stages})",
        "memory": f"peak {size(peak['worker'])} in a worker (projected {size(peak['projected_worker'])}), "
        f"{size(peak['driver'])} in the driver",
        "score": scores
        and "accuracy {accuracy:.2%}, NMI {nmi:.4f}, ARI {ari:.4f}".format(**scores)
        + (f", kappa {scores['kappa']:.4f}" if "kappa" in scores else ""),
        "by class": _classes_text((scores or {}).get("class_accuracy", {})),
        "result": location,
    }
    if verdict := result.get("verdict"):
        lines |= _verdict_lines(verdict, result["n_clusters"])
    indented = "\n" + " " * _MARGIN
    return "\n".join(
        name.ljust(_MARGIN) + text.replace("\n", indented) for name, text in lines.items() if text
    )


def _listed(items: list[str], separator: str = ", ") -> str:
    return separator.join([*items[:_LISTED_CLUSTERS], *["..."] * (len(items) > _LISTED_CLUSTERS)])


def _sizes_text(result: dict[str, Any]) -> str:
    sizes = result["cluster_sizes"]
    if numbers := result.get("cluster_numbers"):
        return _listed([f"{sizes[number]:,} (label {number})" for number in numbers])
    return _listed([f"{count:,}" for count in sizes])


def _classes_text(accuracies: dict[str, float]) -> str:
    """The worst first."""
    ranked = sorted(accuracies, key=accuracies.__getitem__)
    return _listed(
        [f"{name if name.isprintable() else repr(name)}: {accuracies[name]:.1%}" for name in ranked]
    )


def change_text(row: dict[str, Any]) -> str:
    """One row of ``attrs["match"]["changes"]``, without the sizes."""
    others = ", ".join(str(number) for number in row["earlier"] if number != row["cluster"])
    words = {
        "same": "kept its size",
        "new": "is new",
        "split": f"split off {others}",
        "merged": f"took in {others}",
    }
    return f"{others if row['cluster'] is None else row['cluster']} {words.get(row['change'], row['change'])}"


def _match_text(match: dict[str, Any]) -> str:
    """Clusters that only changed their size come last."""
    changed = [row for row in match["changes"] if row["change"] != "same"]
    changed.sort(key=lambda row: row["change"] in ("grew", "shrank"))
    rows = [f"{change_text(row):<24}{row['was']:>11,} ->{row['now']:>11,} samples" for row in changed]
    same = len(match["changes"]) - len(changed)
    heading = f"numbered after {match['run']}; {same:,} of its clusters kept their size"
    return _listed([heading, *rows], "\n")


def _verdict_lines(verdict: dict[str, Any], clusters: int) -> dict[str, str]:
    def paragraphs(items: list[str]) -> str:
        """A command stays on one line, so that it can be pasted."""
        return "\n".join(
            textwrap.fill(sentence, _WIDTH - _MARGIN, break_on_hyphens=False)
            + f"\n  {command}" * bool(command)
            for sentence, _, command in (item.partition("\n") for item in items)
        )

    expected = f": about {verdict['expected_accuracy']:.0%} of the labels are expected to be right"
    return {
        "verdict": f"{verdict['grade']}{expected * (clusters > 1)}\n{paragraphs(verdict['reasons'])}",
        "next": paragraphs(verdict["advice"]),
    }


def status_text(report: dict[str, Any]) -> str:
    if report["state"] == "finished":
        return f"{'state':<10}finished\n{summary_text(report['result'], report['run'])}"
    if report["state"] == "damaged":
        return f"{'state':<12}damaged: its labels cannot be read; submit the job again to repair it"
    advice = "; submit the job again to resume it" if report["state"] == "stopped" else ""
    lines = [f"{'state':<12}{report['state']} in stage {report['stage']}{advice}"]
    lines += [
        f"{name:<12}{tasks['stored']:,} of {tasks['total']:,} stored"
        for name, tasks in report["tasks"].items()
    ]
    return "\n".join(lines + ["the labels of an earlier submit are still in place"] * bool(report["result"]))
