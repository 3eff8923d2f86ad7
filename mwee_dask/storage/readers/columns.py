"""Which columns of a table are the features, the ids and the labels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError, picture_size
from mwee_dask.storage.readers.files import some
from mwee_dask.storage.readers.table_files import TableFile

_ID_NAME = re.compile(r"(.*[ _.-])?(id|uuid)|idx|index|key|name|file|filename|path|row|unnamed: \d+|level_0")
_LABEL_NAME = re.compile(
    r"(.*[ _.-])?(label|class|target|cluster|category|truth|group|subject|digit|gnd|gt)(e?s)?([ _.-]?id)?|y"
)


@dataclass
class Roles:
    features: list[int]
    id: int | None = None
    notes: list[str] = field(default_factory=list)


def find_column(names: Sequence[str], name: str) -> int | None:
    """By its name, else by its position from 0, or from the end if negative."""
    if name in names:
        if names.count(name) > 1:
            raise InputError(f"several columns are called {name}: give a position, from 0")
        return names.index(name)
    if re.fullmatch(r"-?[0-9]+", name) and -len(names) <= int(name) < len(names):
        return int(name) % len(names)
    return None


def select(names: Sequence[str], text: str, option: str) -> list[int]:
    """Names, positions, ranges of positions such as 0:64, and globs, joined by commas."""
    chosen: list[int] = []
    for item in [text] if text in names else map(str.strip, text.split(",")):
        if (column := find_column(names, item)) is not None:
            found = [column]
        elif ends := re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?", item):
            found = list(range(len(names))[int(ends[1] or 0) : int(ends[2] or len(names))])
        else:
            found = [column for column, name in enumerate(names) if fnmatchcase(name, item)]
        if not found:
            raise InputError(f"{option} {item} matches no column; there are {some(names, 12)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def assign(table: TableFile, options: ReadOptions, truth: int | None) -> Roles:
    names, roles = table.names, Roles([])
    if options.id is not None:
        roles.id, *more = select(names, options.id, "--id")
        if more:
            raise InputError("--id takes one column")
    ignored = select(names, options.ignore_columns, "--ignore-columns") if options.ignore_columns else []
    offered = select(names, options.columns, "--columns") if options.columns else range(len(names))
    aside = {truth, roles.id, *ignored}
    roles.features = [column for column in offered if column not in aside]
    if not options.columns:
        _set_aside(table, roles)
        if math.prod(picture_size(options) or [0]) != len(roles.features):
            _refuse_suspects(table, roles.features, labelled=truth is not None or bool(ignored))
    if not roles.features:
        raise InputError("no column of numbers is left for the features")
    return roles


def _set_aside(table: TableFile, roles: Roles) -> None:
    """Leave out, each with a note, the columns that plainly are no features."""
    lists = [column for column in roles.features if table.kinds[column] == "list"]
    if len(lists) > 1:
        choices = [(f"--columns {table.names[column]}", "that one") for column in lists]
        raise AmbiguousInputError("several columns hold lists", choices)
    features, left_out = list[int](), dict[str, list[str]]()
    for column in roles.features:
        reason = _reason(table, column, bool(lists), leads=not features)
        if reason == "ids" and roles.id is None:
            roles.id = column
            roles.notes.append(f"column {table.names[column] or column} gives the ids")
        elif reason:
            left_out.setdefault(reason, []).append(table.names[column] or str(column))
        else:
            features.append(column)
    roles.features = features
    roles.notes += [f"columns left out as {reason}: {some(names)}" for reason, names in left_out.items()]


def _reason(table: TableFile, column: int, beside_list: bool, leads: bool) -> str | None:
    kind, name = table.kinds[column], table.names[column].lower()
    if kind in ("list", "empty"):
        return "empty" if kind == "empty" else None
    if column in table.index_columns or (column == 0 and not name):
        return "ids"
    if kind == "text" or _is_whole(table.head(column)):
        if _LABEL_NAME.fullmatch(name) and not (name == "y" and {"x", "X"} & set(table.names)):
            return "labels (see --truth)"
        if _ID_NAME.fullmatch(name):
            return "ids"
    if kind == "text":
        return "text"
    if (
        leads
        and len(values := table.head(column)) >= 5
        and _is_whole(values)
        and (np.diff(values) == 1).all()
    ):
        return "ids"
    return "not being the list column" if beside_list else None


def _is_whole(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known) and (known == known.round()).all())


def _refuse_suspects(table: TableFile, features: list[int], labelled: bool) -> None:
    """Stop at a first or last column that looks like ids or labels, though no name says so."""
    if len(features) < 3:
        return
    inner = [table.head(column) for column in features[1:-1][:: max(1, len(features) // 64)]]
    for column in (features[-1], features[0]):
        values = table.head(column)
        if len(values) >= 5 and _is_whole(values) and (sign := _suspicion(values, inner, labelled)):
            name = table.names[column] or column
            raise AmbiguousInputError(
                f"column {name} may hold labels or ids, since {sign}",
                [
                    (f"--truth {name}", "labels"),
                    (f"--id {name}", "ids"),
                    (f"--ignore-columns {name}", "leave it out"),
                    (f"--columns {features[0]}:{features[-1] + 1}", "keep it as a feature"),
                ],
            )


def _suspicion(values: np.ndarray, others: list[np.ndarray], labelled: bool) -> str | None:
    if (values == values[0]).all():
        # The first class of a sorted table, unless it is one blank pixel among several.
        alone = not labelled and not any((other == other[0]).all() for other in others)
        return "its first values are all the same" if alone else None
    if 2 * sum(map(_is_whole, others)) < len(others) + 1:
        return "it has only whole numbers, unlike most others"
    if len(values) >= 10 and (np.diff(values) >= 0).all():
        return "it never falls from one row to the next"
    distinct, counts = np.unique(values, return_counts=True)
    alike = sum((other.min(), other.max()) == (distinct[0], distinct[-1]) for other in others)
    classes = (
        2 <= len(distinct) <= len(values) / 3 and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    )
    if not labelled and classes and counts.max() <= 4 * counts.min() and 10 * alike < len(others):
        return f"it has {len(distinct)} values of similar frequency, unlike the others"
    return None
