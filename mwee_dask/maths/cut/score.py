"""The one score by which all cuts are judged, without labels. Lower is better."""

import numpy as np

from mwee_dask.maths.cut.graph import Graph

#: The weights of the three terms. A difference of 1 in the score makes a cut e times as likely.
MIXING, RESIDUAL, EQUALITY = 16.0, 2.4, 4.2
#: Differences below these count for little. At such mixing, a thin class parts as readily as two classes do.
_MIXING_FLOOR, _RESIDUAL_FLOOR = 0.005, 0.02
#: A cut that crosses no link is taken to cross this many, when it is set against the next split.
_UNSEEN_LINKS = 5
#: The squared coefficient of variation of the clusters' sizes counts between these.
_EQUAL, _UNEQUAL = 0.01, 0.135


def separation(graph: Graph, labels: np.ndarray) -> float:
    """How many times more a further split would cost than this cut does.

    Well above 1, no other cut of the graph is nearly as good. In a chain or a sheet, where every cut is
    cheap, it is well below 1.
    """
    return graph.next_eigenvalue(labels) / (graph.mixing(labels) + _UNSEEN_LINKS / max(graph.matrix.nnz, 1))


def graph_weights(separations: np.ndarray) -> np.ndarray:
    """Each graph counts by the square of its best cut's separation."""
    squares = np.square(separations) + 1e-12
    return squares / squares.sum()


def graph_score(graphs: list[Graph], weights: np.ndarray, labels: np.ndarray) -> float:
    """The log mixing, which prefers no sizes, and a reward for sizes that come out nearly equal.

    They hardly do so by chance, whereas a preference for equal sizes would split every large class.
    """
    sizes = np.bincount(labels)
    mixing = weights @ np.log([graph.mixing(labels) + _MIXING_FLOOR for graph in graphs])
    return float(MIXING * mixing + EQUALITY * np.log(min(sizes.var() / sizes.mean() ** 2 + _EQUAL, _UNEQUAL)))


def residual_scores(residuals: np.ndarray) -> np.ndarray:
    """The candidates' log residuals to their subspaces, in units of the median candidate's excess."""
    excess = residuals - residuals.min()
    return RESIDUAL * excess / (np.median(excess) + _RESIDUAL_FLOOR)
