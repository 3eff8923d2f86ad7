"""Choose the noise model, the loss and the penalty's strength from small trial solves, without labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.prepare.noise import Prepared
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.penalty import Penalty
from mwee_dask.maths.solve.solver import solve
from mwee_dask.maths.top_k import top_k_sparse

#: The median number of neighbours that a good strength gives. Fewer leave a cluster in pieces;
#: more reach into other clusters, and cost time.
NEIGHBOURS = (7, 20)
#: How often `choose` calls for trials.
ROUNDS = 2
#: Neighbours and residuals are measured on this many samples.
_GAUGED = 96
#: The walk follows so many of each sample's strongest links.
_LINKS = 4

#: What each noise model's score is multiplied by. A model that discards more has to give a better graph.
#: Edges give up some exactness for more tolerance, so a fair graph is enough.
_FAVOUR = {"none": 1.8, "whitened": 1.5, "iid": 1.25, "ipid": 0.9, "edges": 2.5, "ipid-masked": 0.65}
#: A robust loss makes links less reciprocal even when it helps. Where coinciding occluders pair samples up,
#: it may keep only this share of the reciprocity, and is then told by walks that return this much more often.
_ROBUST_FAVOUR, _LEAST_RECIPROCITY, _MORE_RETURNS = 3, 0.15, 1.25
#: If flat subspaces remain without the spikes, the spikes were not the signal. Otherwise they may be.
_DESPIKED_FAVOUR = {True: 4, False: 0.8}
#: Images whose occluders coincide form a good graph too, so masks also gain by what they remove.
_OCCLUDED_FAVOUR = 15
#: Residuals have heavy tails below this ratio.
_HEAVY_TAILS = 0.9
#: A robust loss would take all that is not background for outliers, in samples with more than this share.
_MOSTLY_BACKGROUND = 0.5
#: Samples on curved sheets mix their neighbours with less than this share of negative weight.
_CURVED = 0.04

_STORED_KEYS = {
    "reciprocity": "mutual",
    "return_probability": "closure",
    "tail_ratio": "bulk",
    "background": "blank",
}


@dataclass(frozen=True)
class Trial:
    """One way to solve, and what its graph was like. ``alpha`` is None until it has been gauged."""

    noise: str
    loss: str
    alpha: float | None
    despike: bool = False
    neighbours: float = 0
    #: The share of coefficient weight that is returned: i uses j, and j uses i.
    reciprocity: float = 0
    #: The chance that a walk of 7 steps along the strongest links ends where it began.
    return_probability: float = 0
    #: The residuals' scale by their median, over that by their mean square: 1 for Gaussian noise.
    tail_ratio: float = 0
    #: The share of a sample's entries that equal its median.
    background: float = 0
    #: The share of coefficient weight that is negative: a half in a true subspace, little on a curved sheet.
    negative: float = 0
    #: How well the graph holds together in groups: reciprocity cubed, times return probability beyond chance.
    score: float = 0
    #: The share of the images' energy that is masked, and that their neighbours do not predict.
    occluded: float = 0

    @property
    def merit(self) -> float:
        """The score, times the favour that the trial's noise model and despiking have."""
        despiked = _DESPIKED_FAVOUR[self.negative > _CURVED] if self.despike else 1
        return self.score * _FAVOUR.get(self.noise, 1) * despiked * (1 + _OCCLUDED_FAVOUR * self.occluded)

    def as_record(self) -> dict[str, Any]:
        """With the keys of a run's ``attrs["pilot"]``."""
        return {_STORED_KEYS.get(name, name): value for name, value in vars(self).items()}


def run_trial(
    trial: Trial,
    targets: Prepared,
    atoms: np.ndarray,
    loss: Loss,
    penalty: Penalty,
    batch: int,
    measure: bool,
    occluded: Callable[[np.ndarray, np.ndarray], float],
) -> Trial:
    """Gauge the trial's strength if it is open and, with ``measure``, describe the graph that it gives.

    ``occluded`` takes the numbers of some targets, and what the others predict of them.
    """
    dictionary = HeldDictionary(atoms, with_gram=True)

    def coefficients(rows: np.ndarray, alpha: float, rounds: int) -> sp.csr_array:
        blocks = []
        for own in np.array_split(rows, -(-len(rows) // batch)):
            part, tried = targets.take(own), replace(penalty, alpha=alpha)
            blocks.append(
                solve(part.rows, dictionary, loss, tried, own=own, observed=part.observed, max_rounds=rounds)
            )
        return sp.vstack([block.coefficients for block in blocks], format="csr")

    everyone = np.arange(len(atoms))
    some = everyone[:: -(-len(atoms) // _GAUGED)]
    if trial.alpha is None:
        alpha, neighbours = _gauge(
            lambda alpha: np.median(np.diff(coefficients(some, alpha, 2).indptr)), penalty
        )
        trial = replace(trial, alpha=alpha, neighbours=neighbours)
    if not measure:
        return trial
    graph = coefficients(everyone, trial.alpha or penalty.alpha, 1)
    predicted = graph[some] @ atoms
    residuals = np.abs(targets.rows[some] - predicted)
    if targets.observed is not None:
        residuals[~targets.observed[some]] = np.nan
    ratios = 1.4826 * np.nanmedian(residuals, axis=1) / np.sqrt(np.nanmean(residuals**2, axis=1) + 1e-30)
    reciprocity, returns = _reciprocity(graph), _return_probability(graph)
    return replace(
        trial,
        reciprocity=reciprocity,
        return_probability=returns,
        tail_ratio=float(ratios.mean()),
        background=float(np.mean(np.abs(atoms[some] - np.median(atoms[some], axis=1, keepdims=True)) < 1e-6)),
        negative=float(np.mean(graph.minimum(0).sum(axis=1) / -np.maximum(abs(graph).sum(axis=1), 1e-20))),
        score=reciprocity**3 * max(returns - 0.75 / len(atoms), 0.1 * returns),
        occluded=occluded(some, predicted),
    )


def _gauge(neighbours: Callable[[float], float], penalty: Penalty) -> tuple[float, float]:
    """Walk the penalty's ladder of strengths from its usual one until samples have enough neighbours."""
    ladder = penalty.alphas
    place = int(np.abs(np.log(np.array(ladder) / penalty.usual_alpha)).argmin())
    counts = {place: float(neighbours(ladder[place]))}
    step = -1 if counts[place] > NEIGHBOURS[1] else 1
    while 0 <= place + step < len(ladder):
        if counts[place] <= NEIGHBOURS[1] if step < 0 else counts[place] >= NEIGHBOURS[0]:
            break
        place += step
        counts[place] = float(neighbours(ladder[place]))
    if step > 0:  # On clean data the count stops at the subspaces' dimension; a weaker penalty adds nothing.
        place = min(tried for tried, count in counts.items() if count >= min(counts[place], NEIGHBOURS[0]))
    else:
        place = min(counts, key=lambda tried: abs(np.log((counts[tried] + 1e-9) / (0.8 * NEIGHBOURS[1]))))
    return float(ladder[place]), counts[place]


def _reciprocity(coefficients: sp.csr_array) -> float:
    weights = abs(coefficients)
    weights = sp.diags_array(1 / np.maximum(weights.sum(axis=1), 1e-20)) @ weights
    return float(weights.minimum(weights.T).sum() / weights.shape[0])


def _return_probability(coefficients: sp.csr_array) -> float:
    """An odd walk cannot just retrace its steps, so it returns only where neighbours share neighbours."""
    links = abs(top_k_sparse(coefficients, _LINKS))
    links = ((links + links.T) > 0).astype(np.float32)
    scale = sp.diags_array(1 / np.sqrt(np.maximum(links.sum(axis=1), _LINKS)))
    step = sp.csr_array(scale @ links @ scale)
    three = step @ (step @ step).toarray()
    return float(np.vdot(three, step @ three) / len(three))


def choose(
    start: Trial,
    noises: dict[str, str | None],
    losses: list[str],
    spiky: bool,
    run: Callable[[list[Trial], bool], list[Trial]],
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all that were made. ``run`` applies `run_trial` to each of a list.

    ``start`` holds what the user has set. ``noises`` are compared under the first loss, and also despiked
    if the samples are ``spiky``. The best is then challenged by the refinements that ``noises`` give and,
    if none of them wins, by a second, robust loss.
    """
    first = [replace(start, noise=noise, loss=losses[0]) for noise in noises]
    first += [replace(trial, despike=True) for trial in first if spiky]
    trials = run(first, len(first) * len(losses) > 1)
    plain = max(trials, key=lambda trial: trial.merit)

    usual = Trial(plain.noise, plain.loss, start.alpha, plain.despike)
    robust = len(losses) > 1 and plain.tail_ratio < _HEAVY_TAILS and plain.background <= _MOSTLY_BACKGROUND
    challengers = [replace(usual, loss=losses[1])] if robust else []
    for noise, refinement in noises.items():
        # Heavy occlusion spoils every plain model, so masks are tried whichever won.
        worthwhile = noise == plain.noise or refinement == "ipid-masked"
        # Edges are not linear in the pixels, and would bend subspaces that are flat.
        if refinement and worthwhile and (refinement != "edges" or plain.negative < _CURVED):
            challengers.append(replace(usual, noise=refinement))
    results = run(challengers, True)
    best = max(
        (trial for trial in (plain, *results) if trial.loss == plain.loss), key=lambda trial: trial.merit
    )
    if best is plain and robust and _robust_loss_wins(results[0], plain):
        best = results[0]
    return best, trials + results


def _robust_loss_wins(robust: Trial, plain: Trial) -> bool:
    return _ROBUST_FAVOUR * robust.merit > plain.merit or (
        robust.reciprocity >= _LEAST_RECIPROCITY * plain.reciprocity
        and robust.return_probability >= _MORE_RETURNS * plain.return_probability
    )
