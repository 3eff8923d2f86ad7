"""Make sure that new samples are read as a finished run's were, before they are assigned to its clusters."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from mwee_dask.errors import InputError
from mwee_dask.job.request import Earlier, Request, Trained
from mwee_dask.job.runs.submit import trained_of
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.maths.resemblance import Resemblance
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.containers import READERS, Container
from mwee_dask.storage.readers.features import positions
from mwee_dask.storage.readers.files import blaming, require
from mwee_dask.storage.readers.locate import Located
from mwee_dask.storage.readers.opening import TABLES, applies, find_input, open_located
from mwee_dask.storage.readers.single_cell import OBS_NAMES
from mwee_dask.storage.result import Run
from mwee_dask.storage.source import Input
from mwee_dask.storage.stores import absolute

_AXES = ("sample_axis", "feature_axis")


def reading_like(run: Run, location: str, given: ReadOptions) -> dict[str, Any]:
    """The run's reading options that carry over to the input at ``location``. Those ``given`` win."""
    had, reading = run.attrs["input"], run.attrs["reading"]
    with blaming(absolute(location)):
        found = find_input(absolute(location), given)
        carried = {name: reading[name] for name in ("layout", "nodata", "resize", "grey")}
        carried["order"] = reading["order"] or had.get(
            "order", "F" if had["format"].startswith("mat") else None
        )
        if found.format in TABLES:
            carried |= _columns_like(had, reading, found, given)
        elif found.format in READERS and given.array is None:
            carried |= _array_like(had, found, given)
        carried = {name: value for name, value in carried.items() if applies(name, found.format)}
        if found.format not in TABLES and not any(getattr(given, name) for name in _AXES):
            typed = {name: value for name, value in vars(given).items() if value not in (None, False, ())}
            carried |= _axes_like(run, found, ReadOptions(**carried | typed))
    return carried


def _array_like(had: dict[str, Any], found: Located, given: ReadOptions) -> dict[str, Any]:
    """The array of the same name. An AnnData file's X is no stand-in for the layer that the run read."""
    members, name = Container(found.first, found.format, given).members, had.get("array")
    is_layer = OBS_NAMES in members and str(name).startswith(("layers/", "obsm/", "raw/"))
    return {"array": name} if name in members or is_layer else {}


def _axes_like(run: Run, found: Located, options: ReadOptions) -> dict[str, Any]:
    """The run's axes, if the new array is of the same kind and fits that way, or fits in no other."""
    had, reading = run.attrs["input"], run.attrs["reading"]
    axes = {name: reading[name] for name in _AXES if reading[name]} or had.get("axes", {})
    if found.format == "image":
        return {"feature_axis": "0"} if had["format"] == "raster" else {}
    alike = found.format.removesuffix("73") == had["format"].removesuffix("73")
    for choice in ([axes, {}] if alike else [{}, axes]) if axes else ():
        with suppress(InputError):
            first = replace(found, files=dict([next(iter(found.files.items()))]), notes=[])
            trial = replace(options, truth=None, truth_ignore=None, known=None, **choice)
            if open_located(first, trial).layout.size == prod(run.attrs["model"]["shape"]):
                return choice
    return {}


def _columns_like(
    had: dict[str, Any], reading: dict[str, Any], found: Located, given: ReadOptions
) -> dict[str, Any]:
    """The run's feature columns by name, so that no other is taken for one, nor one for ids or labels."""
    require("pyarrow", "tables")
    from mwee_dask.storage.readers.tables import Table

    alike = found.format == had["format"]
    carried: dict[str, Any] = {}
    try:
        table = Table(found, given).first
    except InputError:  # What the file leaves in doubt is settled as it was for the run.
        carried = {name: getattr(given, name) or reading[name] for name in ("header", "decimal")}
        table = Table(found, replace(given, **carried)).first
    names, wanted = set(table.names), had.get("columns") or had.get("feature_names") or []
    named = had.get("has_header", True)
    if named == table.has_header and (named or had.get("n_columns") == len(table.names)):
        carried |= {name: reading[name] for name in ("id", "text") if reading.get(name) in names}
        if wanted and names >= set(wanted) and len(names) == len(table.names):
            is_plain = all(name and name == name.strip() and "," not in name for name in wanted)
            return carried | {"columns": ",".join(wanted)} if is_plain else carried
    return carried | {"columns": reading["columns"]} if alike and not table.has_header else carried


def prediction(run: Run, data: Input, noise_maps: bool, reject: bool = False) -> Request:
    trained = _ready(run)
    data.align(_feature_names(run, trained), "the run")
    request = Request.to_predict(data, trained, Clustering(clusters=run.n_clusters, noise_maps=noise_maps))
    return replace(request, reject=reject)


def continuing(request: Request, run: Run) -> Request:
    """The same clustering, with the numbers of this earlier run, which must be able to assign its samples."""
    trained = _ready(run)
    names = _feature_names(run, trained)
    with blaming(str(request.data.record()["location"])):
        if positions(names, request.data.feature_names, "the earlier run") is None:
            trained.refuse_other(request.layout, "the earlier run")
    return replace(request, earlier=Earlier(run.location, run.attrs, trained, names))


def _ready(run: Run) -> Trained:
    """What assigns new samples to the run's clusters."""
    trained = trained_of(run)
    if not trained.work.exists(f"cuts/{trained.cut}.npz"):
        if "work" not in run.attrs["model"]:
            raise trained.work.damaged(f"cuts/{trained.cut}.npz")
        source = trained.work.location.rsplit("/", 2)[0]
        raise InputError(
            f"{run.location} was assigned by {source}, now moved or replaced; predict from that run"
        )
    if trained.resemblance:
        return trained
    found = Resemblance.fit(run.labels, run.confidence, run.outlier_score, run.n_clusters, False)
    return replace(trained, resemblance=found)  # Release 0.1 stored none, and its confidence is no chance.


def _feature_names(run: Run, trained: Trained) -> list[str] | None:
    had = run.attrs["input"]
    if "feature_names" not in had and had.get("has_header") and len(had["columns"]) == trained.layout.size:
        return had["columns"]  # As runs of release 0.1 have them.
    return had.get("feature_names")
