"""The options that say how an input is read."""

from dataclasses import dataclass
from functools import partial

from mwee_dask.options import Settings, option

#: An option that means nothing for an array in memory.
_of_files = partial(option, parameter=False)


@dataclass(frozen=True)
class ReadOptions(Settings):
    """Each field is the command line's option of that name, as typed."""

    layout: str | None = option(None, "flat, signal, tracks, or an image size such as 96x84.", "LAYOUT")
    array: str | None = _of_files(None, "Which array, where INPUT holds several.", "NAME")
    sample_axis: str | None = _of_files(None, "The axis of samples: a name or an index.", "AXIS")
    feature_axis: str | None = _of_files(None, "The axis of features; all others are samples.", "AXIS")
    order: str | None = option(None, "How flattened images were stored. F for .mat files.", "C|F")
    columns: str | None = _of_files(None, "The feature columns of a table.", "LIST")
    ignore_columns: str | None = _of_files(None, "Columns of a table that are no features.", "LIST")
    id: str | None = _of_files(None, "The column or array of ids.", "NAME")
    text: str | None = _of_files(None, "The column or array of each sample's text, never a feature.", "NAME")
    header: str | None = _of_files(
        None, "Whether a CSV file's first line names its columns, where that is unclear.", "yes|no"
    )
    decimal: str | None = _of_files(None, "A CSV file's decimal mark, where that is unclear.", "point|comma")
    exclude: tuple[str, ...] = _of_files((), "Files of a folder to leave out.", "GLOB")
    resize: str | None = _of_files(None, "Resize a folder's images.", "HxW")
    grey: bool = _of_files(False, "Read a folder's images as grey.")
    nodata: float | None = option(None, "The value that marks a missing entry.", "VALUE")
    missing_chunks: str | None = option(None, "fill says that chunks which are not stored are meant.", "fill")
    truth: str | None = _of_files(
        None, "Known labels, only to score the result: NAME, FILE[:NAME] or folders.", "LABELS"
    )
    truth_ignore: str | None = _of_files(None, "A known label that means unlabelled.", "VALUE")
    known: str | None = _of_files(
        None, "Labels of some samples, read as --truth is. Empty, NaN and -1 mean unlabelled.", "LABELS"
    )
