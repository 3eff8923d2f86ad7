"""Split tracks into rigid motions: cut several affinities in several ways, and let the best cuts vote."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.cluster_count import Level, peaks
from mwee_dask.maths.cut.communities import in_order
from mwee_dask.maths.cut.consensus import Ballot
from mwee_dask.maths.cut.partitions import rand_index
from mwee_dask.maths.motion.affinities import cosines, shared_coefficients, shared_maps, shared_shape
from mwee_dask.maths.motion.candidates import Embedding
from mwee_dask.maths.motion.refit import Refit
from mwee_dask.maths.motion.score import Score
from mwee_dask.maths.motion.two_views import affine_errors, homography_errors
from mwee_dask.maths.top_k import top_k_dense

#: A cut's vote falls by a factor e with each this much that its score is above the best.
_TEMPERATURE = 0.05
_LEAST_VOTE = 0.01
#: A lead in score that is clear.
_CLEAR = 2 * _TEMPERATURE
#: The noise is measured in groups of about this many tracks.
_GROUP = 40
#: Within a range, the number of motions rises until this many in a row have scored worse, or
#: `_REACH` have been tried.
_PATIENCE, _REACH = 3, 64
_PARTNERS = 16
#: So many of the best distinct cuts are refitted, and as many random ones.
_REFITTED = 2

#: A score, the name of an affinity, and a cut of it.
_Candidate = tuple[float, str, np.ndarray]


@dataclass(frozen=True)
class MotionCut:
    #: For each track; -1 where it was not reached.
    labels: np.ndarray
    #: For each track, from 0 to 1: how far the good cuts agree on its label.
    support: np.ndarray
    #: Between each track and its strongest partners, in the affinity that gave the best cut.
    affinity: sp.csr_array
    evidence: dict[str, Any]

    def among(self, places: np.ndarray, size: int) -> "MotionCut":
        """As a cut of ``size`` tracks, of which these are at ``places``."""
        labels, support, links = np.full(size, -1, np.int32), np.zeros(size), self.affinity.tocoo()
        labels[places], support[places] = self.labels, self.support
        affinity = sp.csr_array((links.data, (places[links.row], places[links.col])), (size, size))
        return MotionCut(labels, support, affinity, self.evidence)


def segment(
    tracks: np.ndarray, coefficients: sp.csr_array, bounds: tuple[int, int], rng: np.random.Generator
) -> MotionCut:
    """Split ``tracks`` ``[n, frames, 2]``, NaN where out of view, into a number of motions within ``bounds``.

    Row i of ``coefficients`` ``[n, n]`` expresses track i by the others. Shifting or scaling all tracks alike
    does not change the result.
    """
    hidden = np.isnan(tracks).any(axis=2)
    moving = np.flatnonzero(np.count_nonzero(~hidden, axis=1) > 1)
    if len(moving) <= bounds[0]:
        embedding = Embedding(cosines(coefficients.toarray()) ** 4, bounds[0])
        labels, evidence = embedding.split(bounds[0], rng), {"name": "rigid motions"}
        return MotionCut(labels, np.zeros(len(labels)), _strongest(embedding.graph), evidence)
    points = _unit_scale(np.where(hidden[..., None], np.nan, tracks.astype(np.float64))[moving])
    most = min(bounds[1], bounds[0] + _REACH - 1, len(moving) - 1)
    return _vote(points, coefficients[moving][:, moving], (bounds[0], most), rng).among(moving, len(tracks))


def _vote(
    tracks: np.ndarray, coefficients: sp.csr_array, bounds: tuple[int, int], rng: np.random.Generator
) -> MotionCut:
    low, high = bounds
    embeddings = _embeddings(tracks, coefficients, high, rng)
    pieces = embeddings["affine maps"].split(int(np.clip(len(tracks) // _GROUP, low, 4 * max(low, 2))), rng)
    judges = [embeddings[name].graph for name in ("homographies", "affine maps and coefficients")]
    score, refit = Score(tracks, judges, pieces), Refit(tracks)
    tried: dict[int, list[_Candidate]] = {}
    for count in range(low, high + 1):
        tried[count] = _ranked_cuts(embeddings, count, score, refit, rng)
        ranked = sorted(tried, key=lambda clusters: tried[clusters][0][0])
        if count - ranked[0] == _PATIENCE:
            break

    best, name, _ = tried[ranked[0]][0]
    ballot = _ballot(tried[ranked[0]])
    labels = ballot.consensus()
    evidence: dict[str, Any] = {"name": "rigid motions", "affinity": name}
    if low < high:
        # All affinities agree on one cluster, so it is a level only where it wins.
        levels = [_level(count, tried[count], best) for count in ranked if count > 1 or count == ranked[0]]
        evidence["levels"] = list(map(asdict, peaks(levels)))
    return MotionCut(labels, ballot.support(labels), _strongest(embeddings[name].graph), evidence)


def _level(clusters: int, ranked: list[_Candidate], best: float) -> Level:
    """The agreement is between this count's best cut and the best of each other affinity."""
    value, winner, labels = ranked[0]
    others = {name: cut for _, name, cut in reversed(ranked) if name != winner}
    agreement = sum(rand_index(labels, cut) for cut in others.values()) / max(len(others), 1)
    return Level(clusters, (best - value) / _CLEAR, agreement if clusters > 1 else 1.0)


def _ballot(ranked: list[_Candidate]) -> Ballot:
    """Many of the cuts are the same, and each is entered once."""
    weights: defaultdict[bytes, float] = defaultdict(float)
    for value, _, cut in ranked:
        if (weight := np.exp((ranked[0][0] - value) / _TEMPERATURE)) > _LEAST_VOTE:
            weights[in_order(cut).tobytes()] += weight
    return Ballot(np.array([np.frombuffer(cut, np.int32) for cut in weights]), np.array([*weights.values()]))


def _ranked_cuts(
    embeddings: dict[str, Embedding], clusters: int, score: Score, refit: Refit, rng: np.random.Generator
) -> list[_Candidate]:
    cuts = [(name, cut) for name, embedding in embeddings.items() for cut in embedding.cuts(clusters, rng)]
    fullest = max(cut.max() for _, cut in cuts)
    scored = [(score(cut), name, cut) for name, cut in cuts if cut.max() == fullest]
    # A cut that was made to suit the score also finds its blind spots, so it has to win clearly.
    bar = min(value for value, _, _ in scored) - _CLEAR
    for name in ("affine maps", "homographies"):
        cut = embeddings[name].rejoined(clusters, score, rng)
        if cut.max() == fullest and score(cut) < bar:
            scored.append((score(cut), name, cut))
    scored.sort(key=itemgetter(0))
    distinct = {in_order(cut).tobytes(): (name, cut) for _, name, cut in scored}
    starts = list(distinct.values())[:_REFITTED]
    # Where bodies coincide, every affinity splits them by place, and no refit leaves such a cut.
    _, name, best = scored[0]
    starts += [(name, rng.permutation(len(best)) % (fullest + 1)) for _ in range(_REFITTED)]
    scored += [(score(cut := refit(start)), name, cut) for name, start in starts]
    return sorted(scored, key=itemgetter(0))


def _embeddings(
    tracks: np.ndarray, coefficients: sp.csr_array, most: int, rng: np.random.Generator
) -> dict[str, Embedding]:
    """Powers and products sharpen the cosines, which are high even between different bodies."""
    maps, shape = shared_maps(tracks, affine_errors, 4, rng), shared_shape(tracks)
    return {
        "affine maps": Embedding(maps**6, most),
        "homographies": Embedding(shared_maps(tracks, homography_errors, 5, rng) ** 4, most),
        "shape": Embedding(shape**6, most),
        "affine maps and shape": Embedding(maps**6 * shape**2, most),
        "affine maps and coefficients": Embedding(
            (maps * shared_coefficients(tracks, coefficients)) ** 4, most
        ),
    }


def _unit_scale(tracks: np.ndarray) -> np.ndarray:
    """Centred, with a mean square of 1."""
    tracks = tracks - np.nanmean(tracks, axis=(0, 1))
    tracks /= np.nanmax(np.abs(tracks)) or 1
    return tracks / (np.sqrt(np.nanmean(tracks**2)) or 1)


def _strongest(graph: np.ndarray) -> sp.csr_array:
    columns, weights = top_k_dense(graph, min(_PARTNERS, len(graph)))
    rows, places = np.nonzero(weights > 0)
    half = sp.csr_array((weights[rows, places], (rows, columns[rows, places])), graph.shape)
    return half.maximum(half.T)
