"""Single-cell formats, all brought to AnnData's members: X, obs/_index and var/_index."""

import csv
import io
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from fsspec.compression import compr

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import File, blaming, file_at, open_file
from mwee_dask.storage.readers.inputs import as_text
from mwee_dask.storage.readers.stored import InMemory, Stored
from mwee_dask.storage.readers.views import Categories, Masked, Reversed, from_sparse, sparse_matrix

OBS_NAMES, VAR_NAMES = "obs/_index", "var/_index"
_CELLS_BY_GENES = ("obs", "var")


def decode_group(attrs: Mapping[str, Any], members: dict[str, Stored]) -> dict[str, Stored]:
    """The members that a group stands for. The name "" is the group itself."""
    encoding = attrs.get("encoding-type", attrs.get("h5sparse_format", ""))
    encoding = encoding.decode() if isinstance(encoding, bytes) else str(encoding)
    if encoding.startswith(("csr", "csc")):
        return {"": sparse_matrix(encoding, members, attrs.get("shape", attrs.get("h5sparse_shape")))}
    if encoding == "categorical":
        return {"": Categories(members["codes"], members["categories"])}
    if encoding.startswith("nullable"):
        return {"": Masked(members["values"], members["mask"])}
    if encoding == "dataframe" and attrs.get("_index") in members:
        return members | {"_index": members[attrs["_index"]]}
    if {"barcodes", "data", "indices", "indptr", "shape"} <= members.keys():
        return _from_10x(members)
    if "matrix" in members and any(name.startswith(("row_attrs/", "col_attrs/")) for name in members):
        members = _from_loom(members)
    elif encoding != "anndata" and not {"X", OBS_NAMES} <= members.keys():
        return members
    for name, member in members.items():
        if len(member.shape) == 2 and (name in ("X", "raw/X") or name.startswith(("layers/", "obsm/"))):
            member.dims = ("obs", "feature") if name.startswith("obsm/") else _CELLS_BY_GENES
        elif len(member.shape) == 1 and name.startswith("obs/"):
            member.dims = ("obs",)
    return members


def _from_10x(members: dict[str, Stored]) -> dict[str, Stored]:
    """Cell Ranger's HDF5: genes by cells in CSC, which is cells by genes in CSR."""
    genes = members.get("features/name") or members["gene_names"]
    matrix = sparse_matrix("csr", members, members["shape"].read_all().tolist()[::-1])
    return _annotated(matrix, members["barcodes"], genes.read_all())


def _annotated(matrix: Stored, cells: Stored, genes: np.ndarray) -> dict[str, Stored]:
    matrix.dims = _CELLS_BY_GENES
    return {"X": matrix, OBS_NAMES: cells, VAR_NAMES: _distinct(genes)}


def _distinct(genes: np.ndarray) -> Stored:
    """Symbols that repeat are numbered as Scanpy does, so that they match an .h5ad file's."""
    seen, names = Counter[str](), []
    for gene in as_text(genes).tolist():
        names.append(f"{gene}-{seen[gene]}" if seen[gene] else gene)
        seen[gene] += 1
    return InMemory(np.array(names, object))


def _from_loom(members: dict[str, Stored]) -> dict[str, Stored]:
    found: dict[str, Stored] = {"X": Reversed(members["matrix"])}
    for name, member in members.items():
        group, _, rest = name.partition("/")
        if group == "layers":
            found[name] = Reversed(member)
        elif group in ("col_attrs", "row_attrs"):
            axis = "obs" if group == "col_attrs" else "var"
            found[f"{axis}{'m' * (len(member.shape) > 1)}/{rest}"] = member
    if cells := found.get("obs/CellID") or found.get("obs/obs_names"):
        found[OBS_NAMES] = cells
    if genes := found.get("var/Gene") or found.get("var/var_names"):
        found[VAR_NAMES] = _distinct(genes.read_all())
    return found


def mtx_members(file: File) -> dict[str, Stored]:
    """A Matrix Market file, loaded whole, with the barcodes and genes that 10x puts beside it."""
    from scipy.io import mmread

    with _unpacked(file.location) as stream:
        values = mmread(stream, spmatrix=False)
    cells, genes = _beside(file, "barcodes"), _beside(file, "features") or _beside(file, "genes")
    if not (cells and genes):
        return {"": _stored(values)}
    barcodes, symbols = _column(cells, 0), _column(genes, 1)
    if values.shape == (len(symbols), len(barcodes)):
        values = values.T
    elif values.shape != (len(barcodes), len(symbols)):
        raise InputError(
            f"has shape {list(values.shape)}, beside {len(symbols):,} genes and {len(barcodes):,} barcodes"
        )
    matrix = _stored(values)
    matrix.files = cells, genes
    return _annotated(matrix, InMemory(barcodes), symbols)


def _stored(values: Any) -> Stored:
    return InMemory(values) if isinstance(values, np.ndarray) else from_sparse(values)


def _unpacked(location: str) -> Any:
    stream = open_file(location)
    method = {"gz": "gzip", "bz2": "bz2"}.get(location.rpartition(".")[2])
    return compr[method](stream, mode="rb") if method else stream


def _beside(file: File, name: str) -> File | None:
    folder, _, own = file.location.rpartition("/")
    stem = f"{folder}/{own.rpartition('matrix')[0]}{name}.tsv"
    return file_at(f"{stem}.gz") or file_at(stem)


def _column(file: File, column: int) -> np.ndarray:
    with (
        blaming(file.location, "a text table"),
        io.TextIOWrapper(_unpacked(file.location), "utf-8-sig") as text,
    ):
        return np.array(
            [row[min(column, len(row) - 1)] for row in csv.reader(text, "excel-tab") if row], object
        )
