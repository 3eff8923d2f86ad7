"""The options that say how an input is read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command line's option of that name, as typed."""

    layout: str | None = None
    array: str | None = None
    sample_axis: str | None = None
    feature_axis: str | None = None
    order: str | None = None
    columns: str | None = None
    ignore_columns: str | None = None
    id: str | None = None
    header: str | None = None
    decimal: str | None = None
    exclude: tuple[str, ...] = ()
    resize: str | None = None
    grey: bool = False
    nodata: float | None = None
    missing_chunks: str | None = None
    truth: str | None = None
    truth_ignore: str | None = None
