"""The page's large pictures: the sorted affinity, the confusion matrix and a cube's maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mwee_dask.frontends.report import pictures
from mwee_dask.job.reader import RunReader
from mwee_dask.maths.scores import contingency, matching
from mwee_dask.storage.records import DamagedRunError
from mwee_dask.storage.result import CHUNK, Run

_AFFINITY_CELLS = 240
#: A confusion matrix of up to this many rows and columns is a table; a larger one is a picture.
_TABLE_SIDE = 20
_PICTURE_SIDE = 500
_MAP_SIDE = 640


def affinity(run: Run) -> dict[str, Any] | None:
    """The coefficients' weight in a grid of cells, with samples sorted by cluster. It is read in chunks."""
    model, labels = run.attrs["model"], run.labels
    predicted, columns, sources = "work" in model, labels, run.attrs["dictionary"]["atoms"]
    if predicted:
        columns = np.full(model["samples"], -1)
        try:
            atoms, theirs = RunReader(run).atom_labels()
            columns[atoms] = theirs
        except DamagedRunError:
            return None
    if not (labels >= 0).any():
        return None
    # Cells hold few enough samples to show small clusters, and enough atoms not to look like noise.
    side = min(max(_AFFINITY_CELLS, 2 * min(run.n_clusters, _AFFINITY_CELLS)), sources)
    down, across = _cells(labels, side), _cells(columns, side)
    shape = (int(down.max()) + 2, int(across.max()) + 2)
    indptr, weights = run.read("coefficients/indptr"), np.zeros(shape[0] * shape[1])
    for start in range(0, indptr[-1], CHUNK):
        part = slice(start, start + CHUNK)
        rows = np.repeat(down, np.diff(indptr.clip(part.start, part.stop)))
        places = (rows + 1) * shape[1] + across[run.read("coefficients/indices", part)] + 1
        weights += np.bincount(places, np.abs(run.read("coefficients/data", part)), len(weights))
    grid = weights.reshape(shape)[1:, 1:] / np.outer(
        *(np.bincount(cells[cells >= 0]) for cells in (down, across))
    )
    grid = grid if predicted else grid + grid.T
    top = np.quantile(grid[grid > 0], 0.97) if grid.any() else 1
    return {
        "image": pictures.shaded(0.85 * (grid / top) ** 0.6, pictures.BLUES),
        "rows": pictures.labelled(_cell_labels(labels, down)[:, None]),
        "columns": pictures.labelled(_cell_labels(columns, across)[None]),
    }


def _cells(labels: np.ndarray, side: int) -> np.ndarray:
    """Each sample's cell along an axis that is sorted by label; -1 for label -1."""
    order = np.argsort(labels.astype(np.int16), kind="stable")[np.count_nonzero(labels < 0) :]
    cells = np.full(len(labels), -1, np.int32)
    cells[order] = np.arange(len(order)) * min(side, len(order)) // len(order)
    return cells


def _cell_labels(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    found = np.zeros(cells.max() + 2, np.int32)
    found[cells] = labels
    return found[:-1]


@dataclass(frozen=True)
class Confusion:
    #: For each class, its matched cluster or -1.
    partners: np.ndarray
    #: The columns' clusters, ordered so that matches lie on the diagonal.
    columns: list[int]
    #: Each class's name and size, and for each column its count and whether it is the match.
    rows: list[tuple[str, int, list[tuple[int, bool]]]]
    #: Instead of ``rows``, if there are too many.
    image: str
    #: The largest cells outside the matching: class, cluster, count and the class's size.
    mistakes: list[tuple[str, int, int, int]]
    scored: int


def confusion(run: Run) -> Confusion | None:
    if run.truth is None or not (run.truth >= 0).any():
        return None
    names, table = run.attrs["truth_names"], contingency(run.truth, run.labels)
    partners, sizes = matching(table), table.sum(axis=1)
    classes = [at for at in np.argsort(partners < 0, kind="stable").tolist() if sizes[at]]
    present = (np.flatnonzero(table.sum(axis=0)) - 1).tolist()
    columns = partners[partners >= 0].tolist()
    columns += sorted(set(present) - set(columns), key=lambda label: (label < 0, label))

    cells = table.tocoo()
    wrong = np.flatnonzero((cells.col == 0) | (cells.col - 1 != partners[cells.row]))
    mistakes = [
        (names[cells.row[at]], int(cells.col[at]) - 1, int(cells.data[at]), int(sizes[cells.row[at]]))
        for at in wrong[np.argsort(-cells.data[wrong], kind="stable")[:8]]
    ]
    ordered, rows, image = table[classes][:, np.array(columns) + 1], [], ""
    if max(ordered.shape) <= _TABLE_SIDE:
        for at, counts in zip(classes, ordered.toarray().tolist(), strict=True):
            matches = [0 <= label == partners[at] for label in columns]
            rows.append((names[at], int(sizes[at]), list(zip(counts, matches, strict=True))))
    else:
        cells, shape = ordered.tocoo(), np.minimum(ordered.shape, _PICTURE_SIDE)
        shares = np.zeros(shape)
        places = tuple(
            index.astype(np.int64) * n // m
            for index, n, m in zip(cells.coords, shape, ordered.shape, strict=True)
        )
        np.maximum.at(shares, places, cells.data / sizes[classes][cells.row])
        image = pictures.shaded(0.8 * np.sqrt(shares), pictures.BLUES)
    return Confusion(partners, columns, rows, image, mistakes, int(sizes.sum()))


def maps(run: Run, confused: Confusion | None) -> dict[str, Any] | None:
    """A cube's results over its last two sample axes, at the middle of any others."""
    grid = run.attrs["input"].get("grid")
    if not grid:
        return None
    *others, height, width = grid["shape"]
    step = -(-max(height, width) // _MAP_SIDE)
    part = (*(length // 2 for length in others), slice(None, None, step), slice(None, None, step))
    labels, confidence = (values.reshape(grid["shape"])[part] for values in (run.labels, run.confidence))
    classes: list[tuple[int, str]] = []
    images = {"Clusters": pictures.labelled(labels)}
    if confused and run.truth is not None:
        unmatched = len(run.attrs["cluster_sizes"]) - 1 + np.cumsum(confused.partners < 0)
        colours = np.append(np.where(confused.partners < 0, unmatched, confused.partners), -1)
        truth = run.truth.reshape(grid["shape"])[part]
        images["Known classes"] = pictures.labelled(colours[truth])
        wrong = np.where(truth < 0, np.nan, colours[truth] != labels)
        images["Mistakes"] = pictures.shaded(wrong, pictures.RIGHT_WRONG, pictures.cluster_colour(-1))
        classes = list(zip(colours.tolist(), run.attrs["truth_names"], strict=False))
    doubt = np.where(labels < 0, np.nan, 1 - confidence)
    images["Doubt"] = pictures.shaded(
        pictures.shrunk(doubt, _MAP_SIDE // 2), pictures.REDS, pictures.cluster_colour(-1)
    )
    where = [f"{dim} = {length // 2}" for dim, length in zip(grid["dims"], others, strict=False)]
    return {
        "images": images,
        "classes": classes,
        "dims": grid["dims"][-2:],
        "shape": (height, width),
        "where": where,
        "step": step,
    }
