"""Which columns of a table are the features, the ids and the labels."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.layout import LEAST_SIDE
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.arrangement import AmbiguousInputError, picture_size
from mwee_dask.storage.readers.files import some
from mwee_dask.storage.readers.names import ID_NAME, LABEL_NAME
from mwee_dask.storage.readers.table_files import Columns


@dataclass
class Roles:
    features: list[int]
    id: int | None = None
    text: int | None = None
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
    repeats = Counter(names)
    single = {name: column for column, name in enumerate(names) if repeats[name] == 1}
    for item in [text] if text in names else map(str.strip, text.split(",")):
        if item in single:
            found = [single[item]]
        elif (column := find_column(names, item)) is not None:
            found = [column]
        elif ends := re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?", item):
            found = list(range(len(names))[int(ends[1] or 0) : int(ends[2] or len(names))])
        else:
            found = [column for column, name in enumerate(names) if fnmatchcase(name, item)]
        if not found:
            raise InputError(f"{option} {item} matches no column; there are {some(names, 12)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def _one(names: Sequence[str], text: str | None, option: str) -> int | None:
    column, *more = [None] if text is None else select(names, text, option)
    if more:
        raise InputError(f"{option} takes one column")
    return column


def assign(table: Columns, options: ReadOptions, labels: Collection[int]) -> Roles:
    """``labels`` are the columns that --truth and --known name."""
    names = table.names
    roles = Roles([], _one(names, options.id, "--id"), _one(names, options.text, "--text"))
    ignored = select(names, options.ignore_columns, "--ignore-columns") if options.ignore_columns else []
    offered = select(names, options.columns, "--columns") if options.columns else range(len(names))
    aside = {*labels, roles.id, roles.text, *ignored}
    roles.features = [column for column in offered if column not in aside]
    if not options.columns:
        set_aside(table, roles)
        if math.prod(picture_size(options) or [0]) != len(roles.features):
            _refuse_suspects(table, roles.features, labelled=bool(labels or ignored))
    elif roles.id is None:
        others = sorted(set(range(len(names))) - aside - set(offered))
        roles.id = next((column for column in others if _reason(table, column, False, False) == "ids"), None)
    if not roles.features:
        raise InputError("no column of numbers is left for the features")
    return roles


def as_pictures(options: ReadOptions, shape: tuple[int, ...]) -> ReadOptions:
    """Lists of lists that have the shape of an image are one, unless the options say otherwise."""
    sides = [side for side in shape if side > 1]
    fits = len(sides) in (2, 3) and min(sides[:2]) >= LEAST_SIDE
    return (
        replace(options, layout="x".join(map(str, sides)), order="C")
        if fits and not options.layout
        else options
    )


def set_aside(table: Columns, roles: Roles) -> None:
    """Leave out, each with a note, the columns that plainly are no features."""
    numeric = sum(table.kinds[column] == "number" for column in roles.features)
    lists = [column for column in roles.features if table.kinds[column] == "list"]
    # Text such as "[3, 4]" beside a real list, or beside many columns of numbers, is a remark and no sample.
    lists = [column for column in lists if column not in table.printed_columns | table.doubtful_columns] or [
        column for column in lists if math.prod(table.shape_of(column) or [0]) >= max(2, numeric)
    ]
    if len(lists) > 1:
        choices = [(f"--columns {table.names[column]}", "that one") for column in lists]
        raise AmbiguousInputError("several columns hold lists", choices)
    features, left_out = list[int](), dict[str, list[str]]()
    for column in roles.features:
        reason = _reason(table, column, bool(lists), leads=not features)
        if table.kinds[column] == "list" and column not in lists:
            reason = "not being the samples' vectors"
        if reason == "ids" and roles.id is None:
            roles.id = column
            roles.notes.append(f"column {table.names[column] or column} gives the ids")
        elif reason:
            left_out.setdefault(reason, []).append(table.names[column] or str(column))
        else:
            features.append(column)
    roles.features = features
    roles.notes += [f"columns left out as {reason}: {some(names)}" for reason, names in left_out.items()]


def _reason(table: Columns, column: int, beside_list: bool, leads: bool) -> str | None:
    kind, name = table.kinds[column], table.names[column].lower()
    if kind in ("list", "empty"):
        return "empty" if kind == "empty" else None
    if column in table.key_columns:
        return "the keys of partitions"
    if column in table.index_columns or (column == 0 and (not name or table.starts_with_keys)):
        return "ids"
    if kind == "text" or _is_whole(table.head(column)):
        if LABEL_NAME.fullmatch(name) and not (name == "y" and {"x", "X"} & set(table.names)):
            return "labels (see --truth)"
        if ID_NAME.fullmatch(name):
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


def _refuse_suspects(table: Columns, features: list[int], labelled: bool) -> None:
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
