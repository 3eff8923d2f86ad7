"""The k largest entries in each row, of a dense or a sparse matrix. Ties go to the earlier entry."""

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.compiled import compiled


def top_k_dense(
    scores: np.ndarray, k: int, exclude: np.ndarray | None = None, *, signed: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's columns and scores ``[rows, k]`` from the best down; -1 and -inf where there are no more.

    Scores are ranked as float32, by their size unless ``signed``. ``exclude [rows, e]`` lists columns
    that a row may not have. For a matrix that comes in tiles, call `merge_top_k` on each.
    """
    rows = len(scores)
    index, best = np.full((rows, k), -1, np.int32), np.full((rows, k), -np.inf, np.float32)
    exclude = np.empty((rows, 0), np.int32) if exclude is None else np.array(exclude, np.int32, order="C")
    if k:
        tile = np.array(scores, np.float32, order="C")
        merge_top_k(tile, 0, exclude, np.zeros(rows, np.float32), signed, index, best)
    return index, best


def top_k_sparse(matrix: sp.csr_array, k: int) -> sp.csr_array:
    """The matrix with only the ``k >= 1`` entries of largest size in each row."""
    lengths = np.diff(matrix.indptr)
    if (longest := lengths.max(initial=0)) <= k:
        return matrix
    kept = np.flatnonzero(
        _mark_top_k(np.abs(matrix.data), matrix.indptr, k, np.arange(longest, dtype=np.uint32))
    )
    indptr = np.append(0, np.cumsum(np.minimum(lengths, k))).astype(matrix.indptr.dtype)
    return sp.csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)


@compiled
def _mark_top_k(sizes: np.ndarray, indptr: np.ndarray, k: int, in_order: np.ndarray) -> np.ndarray:
    kept, best, which = np.zeros(len(sizes), np.bool_), np.empty(k, sizes.dtype), np.empty(k, np.int64)
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        _insert(sizes[start:stop], in_order[: stop - start], start, best, which, 0)
        for place in range(min(k, stop - start)):
            kept[which[place]] = True
    return kept


@compiled
def _insert(
    row: np.ndarray, columns: np.ndarray, first: int, best: np.ndarray, which: np.ndarray, held: int
) -> None:
    """Insert these columns of a row, numbered from ``first``, into a descending list that holds ``held``."""
    last = len(best) - 1
    for j in columns:
        value = row[j]
        if held <= last or value > best[last]:
            place, held = min(held, last), held + 1
            while place > 0 and value > best[place - 1]:
                best[place], which[place] = best[place - 1], which[place - 1]
                place -= 1
            best[place], which[place] = value, first + j


@compiled
def merge_top_k(
    tile: np.ndarray,
    first: int,
    exclude: np.ndarray,
    offset: np.ndarray,
    signed: bool,
    index: np.ndarray,
    score: np.ndarray,
) -> None:
    """Merge a float32 tile, whose columns are numbered from ``first``, into each row's descending list.

    Unless ``signed``, a score is ``|entry - offset|``. The tile is overwritten.
    """
    count, width = index.shape[1], tile.shape[1]
    marks, passed = np.zeros(-(-width // 8) * 8, np.bool_), np.empty(width + 8, np.int32)
    eights, busy = marks.view(np.uint64), np.empty(width // 8 + 1, np.uint32)
    for s in range(len(tile)):
        row, best, which = tile[s], score[s], index[s]
        if not signed:
            shift = offset[s]
            for j in range(width):
                row[j] = abs(row[j] - shift)
        for column in exclude[s]:
            if first <= column < first + width:
                row[column - first] = -np.inf
        bar = _raised_bar(row, best[-1], count)
        # Few scores pass, so they are listed without branches, and skipped eight at a time.
        for j in range(width):
            marks[j] = row[j] > bar
        groups = found = np.uint64(0)
        for j in range(len(eights)):
            busy[groups] = j
            groups += np.uint64(eights[j] != 0)
        for group in busy[:groups]:
            for k in range(8):
                passed[found] = at = np.uint32(8 * group + k)
                found += np.uint64(marks[at])
        _insert(row, passed[:found], first, best, which, count)


@compiled
def _raised_bar(row: np.ndarray, bar: np.float32, count: int) -> np.float32:
    """A bar no lower than ``bar`` that at least ``count`` scores still pass, found by counting."""
    if _count_above(row, bar) <= 2 * count:
        return bar
    high = np.float32(0)
    for j in range(row.size):
        high += row[j] * row[j] if row[j] > bar else np.float32(0)
    high = np.sqrt(high / np.float32(count))
    low = max(bar, -high)
    for _ in range(12):
        middle = np.float32(0.5) * (low + high)
        above = _count_above(row, middle)
        if above < count:
            high = middle
        else:
            bar = low = middle
            if 2 * above <= 3 * count:
                break
    return bar


@compiled
def _count_above(row: np.ndarray, bar: np.float32) -> int:
    above = np.int32(0)
    for j in range(row.size):
        above = np.int32(above + (row[j] > bar))
    return int(above)
