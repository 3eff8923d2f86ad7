"""Markdown tables that put our figures beside the published ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.reproduce.cells import Settings, spelled

#: A figure further than this many points from the published one is set in bold.
CLOSE = 2


@dataclass(frozen=True)
class Row:
    figures: Sequence[float]
    #: The settings, and any other cells that follow the figures.
    notes: Sequence[str]


def code(settings: Settings) -> str:
    return f"`{spelled(settings)}`" if settings else "none"


def grid(candidates: list[Settings], chosen: Iterable[Settings]) -> str:
    """The settings that the candidates share, then the values that were tried and those that were kept."""
    shared = {
        name: value for name, value in candidates[0].items() if all(c[name] == value for c in candidates)
    }
    chosen, parts = list(chosen), [code(shared)]
    for name in candidates[0]:
        if name not in shared:
            tried = ", ".join(dict.fromkeys(f"{c[name]:g}" for c in candidates))
            parts.append(f"`{name}` {' / '.join(f'{c[name]:g}' for c in chosen)} of {{{tried}}}")
    return "; ".join(parts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def beside(
    columns: Sequence[str],
    published: dict[str, tuple],
    ours: dict[str, Row],
    notes: Sequence[str] = ("settings",),
) -> str:
    """Each cell is ours, with the published figure in brackets. Of a row's name, the part before any comma
    says whose figure that is."""

    def cells(name: str) -> list[str]:
        theirs = published.get(name.partition(",")[0], [None] * len(columns))
        return [name, *map(_cell, ours[name].figures, theirs), *ours[name].notes]

    return table(["method", *columns, *notes], map(cells, ours))


def _cell(ours: float, theirs: float | None) -> str:
    if theirs is None:
        return f"{ours:.2f}"
    mark = "**" * bool(abs(ours - theirs) > CLOSE)
    return f"{mark}{ours:.2f}{mark} ({theirs:.2f})"


def verdict(holds: bool) -> str:
    return "holds" if holds else "**does not hold**"


def listed(figures: Iterable[float], form: str = ".1f") -> str:
    return ", ".join(format(figure, form) for figure in figures)
