"""A column with a vector in each cell, in the forms that Arrow, Spark, pandas and Polars store or print."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mwee_dask.errors import InputError
from mwee_dask.storage.readers.files import count
from mwee_dask.storage.readers.printed_vectors import DECORATION, is_vector

_TYPES = pa.types


def storage_type(type: pa.DataType) -> pa.DataType:
    return getattr(type, "storage_type", type)


def is_number(type: pa.DataType) -> bool:
    tests = _TYPES.is_integer, _TYPES.is_floating, _TYPES.is_decimal, _TYPES.is_boolean, _TYPES.is_null
    return any(test(storage_type(type)) for test in tests)


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(type: pa.DataType) -> bool:
    return type in (pa.binary(), pa.large_binary(), pa.binary_view()) or _TYPES.is_fixed_size_binary(type)


def _is_list(type: pa.DataType) -> bool:
    return isinstance(
        storage_type(type), pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType
    )


def _is_sparse(type: pa.DataType) -> bool:
    """Spark ML's vector, which is dense in the rows that have no indices."""
    return _TYPES.is_struct(type) and {"size", "indices", "values"} <= {field.name for field in type}


def _is_wrapper(type: pa.DataType) -> bool:
    """A struct of one field, in which some writers put a list or each of its numbers."""
    return _TYPES.is_struct(type) and type.num_fields == 1


def is_record(type: pa.DataType) -> bool:
    """A struct of numbers, which may be a vector or just details such as a place."""
    return _TYPES.is_struct(type) and type.num_fields > 1 and all(is_number(field.type) for field in type)


def entry_type(type: pa.DataType) -> pa.DataType | None:
    """The type of the numbers in a column of vectors; None for any other column."""
    type = storage_type(type)
    if _is_sparse(type):
        return entry_type(type.field("values").type)
    if _is_wrapper(type):
        return entry_type(type.field(0).type)
    if not _is_list(type):
        return pa.float64() if is_record(type) else None
    inner = type.value_type.field(0).type if _is_wrapper(type.value_type) else type.value_type
    return storage_type(inner) if is_number(inner) else None if _TYPES.is_struct(inner) else entry_type(inner)


def are_packed(cells: pa.Array) -> bool:
    """Bytes of one length, too long for a checksum, are most likely what ``ndarray.tobytes`` gave."""
    lengths = set(pc.binary_length(cells.cast(pa.large_binary())).drop_null().to_pylist())
    return len(lengths) == 1 and all(length > 64 and length % 4 == 0 for length in lengths)


def are_printed(cells: pa.Array) -> bool:
    filled = [cell for cell in cells[:16].to_pylist() if cell]
    return bool(filled) and 2 * sum(map(is_vector, filled)) > len(filled)


def numpy_type(type: pa.DataType) -> np.dtype:
    if _TYPES.is_decimal(type) or _TYPES.is_null(type):
        return np.dtype(np.float64 if _TYPES.is_decimal(type) else np.float32)
    return pa.nulls(0, type).to_numpy(zero_copy_only=False).dtype


def numbers(values: pa.Array, dtype: np.dtype) -> np.ndarray:
    return values.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy(zero_copy_only=False)


def _plain(cells: pa.Array) -> pa.Array:
    """Printed vectors as lists, and an extension type's values as they are stored."""
    cells = getattr(cells, "storage", cells)
    if _is_wrapper(cells.type):
        return _plain(cells.flatten()[0])
    if not is_text(cells.type):
        return cells
    cells = cells.cast(pa.large_string())
    if pc.any(pc.match_substring(cells, "...")).as_py():
        raise InputError('its vectors were cut short with "..." when they were printed: save them as Parquet')
    if pc.any(pc.match_substring_regex(cells, "[(No]|null")).as_py():
        cells = pc.replace_substring_regex(
            pc.replace_substring_regex(cells, DECORATION, " "), "None|null", "nan"
        )
    for mark in "[]{}(),;":
        cells = pc.replace_substring(cells, mark, " ")
    cells = pc.ascii_trim_whitespace(cells)
    blank = pc.is_in(cells, pa.array(["", "NA", "N/A", "NaN", "nan", "NULL"], cells.type))
    try:
        return pc.ascii_split_whitespace(pc.if_else(blank, None, cells)).cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid as error:
        raise InputError(f"a vector has text among its numbers ({error})") from error


def first_shape(cells: pa.Array) -> tuple[int, ...] | None:
    """The shape of the first vector that is not empty."""
    tensor = isinstance(cells.type, pa.FixedShapeTensorType) and cells.type.shape
    if tensor and cells.type.permutation in (None, list(range(len(tensor)))):
        return tuple(tensor)
    cells = _plain(cells)
    for cell in cells:
        if isinstance(value := cell.as_py(), dict):
            sparse = _is_sparse(cells.type)
            return (len(value) if not sparse else int(value["size"] or len(value["values"])),)
        if isinstance(value, bytes):
            return (len(value) // 4,)
        shape = []
        while isinstance(value, list) and value:
            shape.append(len(value))
            value = value[0]
        if shape and value != []:
            return tuple(shape)
    return None


def unpack(cells: pa.Array, out: np.ndarray, first_row: int, name: str) -> None:
    """Fill the rows of ``out``. A null or empty vector is a wholly missing sample."""
    cells, width = _plain(cells), out.shape[1]
    if is_record(cells.type):
        out[:] = np.stack([numbers(field, out.dtype) for field in cells.flatten()], axis=1)
        return
    fields = {}
    if _is_sparse(cells.type):
        fields = {field.name: values for field, values in zip(cells.type, cells.flatten(), strict=True)}
    values, lengths = _flattened(fields.get("values", cells))
    sparse = fields["size"].is_valid().to_numpy(zero_copy_only=False) if fields else np.zeros(len(out), bool)
    sizes = np.where(sparse, fields["size"].fill_null(0).to_numpy(), lengths) if fields else lengths
    if len(odd := np.flatnonzero((sizes > 0) & (sizes != width))):
        raise InputError(
            f"row {first_row + odd[0]}, column {name} has {count(sizes[odd[0]], 'number')}, "
            f"where the first row has {width:,}"
        )
    entries = numbers(values, out.dtype)
    if sparse.any():
        indices, counts = _flattened(fields["indices"])
        if not counts.any() and not lengths[sparse].any():
            indices = pa.array([], pa.int64())
        places, scattered = indices.to_numpy(zero_copy_only=False), np.repeat(sparse, lengths)
        if (counts != lengths * sparse).any() or not ((places >= 0) & (places < width)).all():
            raise InputError(f"column {name} has a sparse vector whose indices do not fit its values")
        out[sparse] = 0
        out[np.repeat(np.arange(len(out)), counts), places.astype(np.int64)] = entries[scattered]
        entries = entries[~scattered]
    out[(sizes > 0) & ~sparse] = entries.reshape(-1, width)
    if not sizes.all():
        out[sizes == 0] = np.nan


def _flattened(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The numbers of lists of any depth, and how many each of the outermost has."""
    if not _is_list(lists.type):  # A column of nothing but nulls.
        return pa.nulls(0), np.zeros(len(lists), np.int64)
    ends = np.arange(len(lists) + 1)
    while _is_list(lists.type):
        lists = getattr(lists, "storage", lists)
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        ends, lists = np.concatenate([[0], np.cumsum(lengths)])[ends], lists.flatten()
        lists = lists.flatten()[0] if _is_wrapper(lists.type) else lists
    return lists, np.diff(ends)
