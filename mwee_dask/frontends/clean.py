"""The ``clean`` command: where its output goes, and in which format."""

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.frontends.destination import open_file, replacing
from mwee_dask.job.cleaning import clean, reopened
from mwee_dask.job.clusters.connect import connect
from mwee_dask.job.progress import Progress
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.storage.records import Folder
from mwee_dask.storage.result import Run
from mwee_dask.storage.stores import absolute, open_array, open_store


def clean_run(run: Run, out: str, moved: str | None, cluster: ClusterSettings, progress: Progress) -> str:
    """Write the repaired input to ``out``, and return a line for the user. ``moved`` is where it now lies."""
    suffix = out.rstrip("/").lower().rpartition(".")[2]
    if suffix not in ("zarr", "npy"):
        raise InputError(f"--out must end in .zarr or .npy, which {out} does not")
    if moved:
        run.attrs["input"]["location"] = absolute(moved)
    try:
        request = reopened(run)
    except (InputError, FileNotFoundError) as error:
        if moved or "since the run" in str(error):
            raise
        raise InputError(f"{error}; if the input has moved, name it: mwee-dask clean RUN INPUT") from error
    with replacing(run, out) as location, connect(cluster) as executor:
        work = Folder(f"{location}.work")
        array = location if suffix == "zarr" else f"{work.location}/cleaned"
        told = clean(run, request, array, work, executor, progress)
        if suffix == "npy":
            _copy_to_npy(array, location)
    return f"wrote {out}: {told}"


def _copy_to_npy(source: str, target: str) -> None:
    array = open_array(open_store(source, read_only=True), "")
    header = {
        "descr": np.lib.format.dtype_to_descr(array.dtype),
        "fortran_order": False,
        "shape": array.shape,
    }
    with open_file(target, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in np.ndindex(array.cdata_shape):  # Each is a stretch of the values in C order.
            file.write(np.asarray(array.blocks[chunk]).tobytes())
