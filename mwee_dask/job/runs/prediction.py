"""Make sure that new samples are read as a finished run's were, before they are assigned to its clusters."""

from typing import Any

from mwee_dask.errors import InputError
from mwee_dask.job.pipeline import Request
from mwee_dask.job.runs.submit import trained_of
from mwee_dask.job.settings.method import Finish
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.files import blaming, some
from mwee_dask.storage.readers.opening import find_input
from mwee_dask.storage.result import Run
from mwee_dask.storage.source import Input
from mwee_dask.storage.stores import absolute

#: Reading options that shape the features, but mean something only for files of one kind.
_FOR_THE_SAME_FORMAT = ("order", "resize", "grey", "nodata", "columns")


def reading_like(run: Run, location: str, given: ReadOptions) -> dict[str, Any]:
    """The run's reading options that carry over to the input at ``location``."""
    with blaming(absolute(location)):
        alike = find_input(absolute(location), given).format == run.attrs["input"]["format"]
    names = ("layout", *_FOR_THE_SAME_FORMAT * alike)
    return {name: run.attrs["reading"][name] for name in names}


def prediction(run: Run, data: Input, noise_maps: bool) -> Request:
    trained, had, has = trained_of(run), run.attrs["input"], data.record()
    if not trained.work.exists(f"cuts/{trained.cut}.npz"):
        if "work" not in run.attrs["model"]:
            raise trained.work.damaged(f"cuts/{trained.cut}.npz")
        source = trained.work.location.rsplit("/", 2)[0]
        raise InputError(
            f"{run.location} was assigned by {source}, now moved or replaced; predict from that run"
        )
    if had.get("has_header") and has.get("has_header") and had["columns"] != has["columns"]:
        odd = sorted(set(had["columns"]) ^ set(has["columns"]))
        difference = f"only one has {some(odd)}" if odd else "they are in another order"
        raise InputError(f"the run's feature columns and these differ: {difference}")
    return Request.to_predict(data, trained, Finish(clusters=run.n_clusters, noise_maps=noise_maps))
