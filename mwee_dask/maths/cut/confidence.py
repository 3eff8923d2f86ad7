"""The chance that a label is right, from the candidates' support for it."""

import numpy as np

#: A logistic model, fitted to the suite: the weights of the support's log odds and of the log spread of
#: the clusters' sizes, and the constant. Cuts with very unequal clusters are wrong more often.
SUPPORT, UNEVEN, CONSTANT = 0.85, -0.34, -0.79
_FLOOR = 0.02
#: The offset for data without structure, at which no support counts for much.
GUESSING = -7.0


def log_odds(support: np.ndarray) -> np.ndarray:
    return np.log((support + _FLOOR) / (1 + _FLOOR - support))


def unevenness(labels: np.ndarray) -> float:
    sizes = np.bincount(labels[labels >= 0])
    return float(np.log(sizes.var() / sizes.mean() ** 2 + _FLOOR))


def offset_of(labels: np.ndarray) -> float:
    """What a cut adds to the log odds of all its labels."""
    return CONSTANT + UNEVEN * unevenness(labels)


def chance_right(support: np.ndarray, offset: float, clusters: int) -> np.ndarray:
    """Never less than a guess's."""
    return np.maximum(1 / (1 + np.exp(-SUPPORT * log_odds(support) - offset)), 1 / clusters)
