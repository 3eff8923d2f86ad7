"""Give clusters the numbers of the known classes, or of the earlier clusters that they continue."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.assignment import Cut, Labelled
from mwee_dask.maths.scores import contingency, matching

#: A cluster continues an earlier one only if at least this share of its samples would belong to that.
_LEAST_SHARE = 0.15
#: An earlier cluster lives on in another if it still has this share of its size.
_SURVIVING = 0.2
#: Sizes within this factor are the same.
_SAME = 1.05


def relabelled(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.append(numbers, -1).astype(labels.dtype)[labels]


def renumbered(cut: Cut, numbers: np.ndarray, count: int) -> Cut:
    """Cluster c becomes ``numbers[c]``, which is below ``count``. A number that none takes has no root."""

    def moved(samples: Labelled) -> Labelled:
        return replace(samples, labels=relabelled(samples.labels, numbers))

    roots = np.full(count, -1, cut.roots.dtype)
    roots[numbers] = cut.roots
    return replace(
        cut,
        atoms=moved(cut.atoms),
        subspaces=replace(cut.subspaces, labels=relabelled(cut.subspaces.labels, numbers)),
        roots=roots,
        guide=cut.guide and replace(cut.guide, labelled=moved(cut.guide.labelled)),
    )


def clusters_of_classes(known: np.ndarray, labels: np.ndarray, classes: int, clusters: int) -> np.ndarray:
    """A cluster of its own for each known class: the one that holds its samples, as far as can be."""
    partners = matching(_table(known, labels, classes, clusters))
    partners[partners < 0] = np.setdiff1d(np.arange(clusters), partners)[: np.count_nonzero(partners < 0)]
    return partners


def continued(
    labels: np.ndarray, earlier: np.ndarray, sizes: np.ndarray, earlier_sizes: np.ndarray
) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Each cluster's number, and what has changed. The sizes are those of all samples, by label.

    Some of the samples have these ``labels``. The earlier clustering gives them the labels ``earlier``, or
    -1 where they are unlike its own.
    """
    table = _table(labels, earlier, len(sizes), len(earlier_sizes)).tocoo()
    seen, (rows, columns) = np.maximum(table.sum(axis=1), 1), (table.row, table.col - 1)
    shares = table.data / seen[rows] * (columns >= 0)
    strong = sp.csr_array((table.data * (shares >= _LEAST_SHARE), table.coords), table.shape)
    strong.eliminate_zeros()
    numbers = matching(strong)
    fresh = numbers < 0
    numbers[fresh] = len(earlier_sizes) + np.arange(np.count_nonzero(fresh))

    sources = {number: [] if new else [number] for number, new in zip(numbers.tolist(), fresh, strict=True)}
    for row, column in zip(rows[shares > 0.5], columns[shares > 0.5], strict=True):
        if fresh[row]:
            sources[numbers[row]].append(int(column))
    # An earlier cluster that none continues has merged into the one that holds most of it, or has vanished.
    held = sp.csc_array((shares * sizes[rows], table.coords), table.shape)[:, 1:]
    heirs, inherited = held.argmax(axis=0), held.max(axis=0).toarray()
    least, changes = _SURVIVING * earlier_sizes * min(1, sizes.sum() / earlier_sizes.sum()), []
    for number in np.setdiff1d(np.flatnonzero(earlier_sizes), numbers).tolist():
        if inherited[number] >= least[number]:
            sources[numbers[heirs[number]]].append(number)
        else:
            changes.append(_change(None, [number], earlier_sizes, 0))
    now = dict(zip(numbers.tolist(), sizes.tolist(), strict=True))
    return numbers, [_change(key, sources[key], earlier_sizes, now[key]) for key in sorted(now)] + changes


def _table(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> sp.csr_array:
    table = contingency(rows, columns)
    table.resize(height, 1 + width)
    return table


def _change(cluster: int | None, sources: list[int], earlier_sizes: np.ndarray, now: int) -> dict[str, Any]:
    sources = list(dict.fromkeys(sources))
    was = int(earlier_sizes[sources].sum())
    if cluster is None:
        change = "vanished"
    elif len(sources) != 1:
        change = "merged" if sources else "new"
    elif sources != [cluster]:
        change = "split"
    else:
        change = "grew" if now > _SAME * was else "shrank" if _SAME * now < was else "same"
    return {"cluster": cluster, "change": change, "earlier": sources, "was": was, "now": now}
