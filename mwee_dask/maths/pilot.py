"""Choose the noise model, the loss and the penalty's strength from small trial solves, without labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
_GAUGED = 96
_LINKS = 4
_GAUSSIAN_BULK, _MILD_BULK = 0.985, 0.9
_FEW_NEGATIVE, _MANY_NEGATIVE = 0.04, 0.35
#: Near ties go to the model that discards least, and then to the one that also evens out contrast.
_FAVOUR = {"none": 1.8, "iid": 1.25, "ipid": 0.9}


@dataclass(frozen=True)
class Trial:
    """One way to solve, and what its graph was like. ``alpha`` is None until it has been gauged."""

    noise: str
    loss: str
    alpha: float | None
    despike: bool = False
    neighbours: float = 0
    #: The share of coefficient weight that is returned: i uses j, and j uses i.
    mutual: float = 0
    #: The chance that a walk of 7 steps along the strongest links ends where it began.
    closure: float = 0
    #: The residuals' scale by their median, over that by their mean square: 1 for Gaussian noise.
    bulk: float = 0
    #: The share of a sample's entries that equal its median.
    blank: float = 0
    #: The share of coefficient weight that is negative: a half in a true subspace, little on a curved sheet.
    negative: float = 0
    #: How well the graph holds together in groups: ``mutual^3`` times the closure beyond chance.
    score: float = 0


def run_trial(
    trial: Trial,
    targets: Prepared,
    atoms: np.ndarray,
    loss: Loss,
    penalty: Penalty,
    batch: int,
    measure: bool,
) -> Trial:
    """Gauge the trial's strength if it is open and, with ``measure``, describe the graph that it gives."""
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
    residuals = np.abs(targets.rows[some] - graph[some] @ atoms)
    if targets.observed is not None:
        residuals[~targets.observed[some]] = np.nan
    bulk = 1.4826 * np.nanmedian(residuals, axis=1) / np.sqrt(np.nanmean(residuals**2, axis=1) + 1e-30)
    blank = np.mean(np.abs(atoms[some] - np.median(atoms[some], axis=1, keepdims=True)) < 1e-6)
    negative = np.mean(graph.minimum(0).sum(axis=1) / -np.maximum(abs(graph).sum(axis=1), 1e-20))
    mutual, closure = _mutual(graph), _closure(graph)
    score = mutual**3 * max(closure - 0.75 / len(atoms), 0.1 * closure)
    trial = replace(trial, mutual=mutual, closure=closure, negative=float(negative), score=score)
    return replace(trial, bulk=float(bulk.mean()), blank=float(blank))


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


def _mutual(coefficients: sp.csr_array) -> float:
    weights = abs(coefficients)
    weights = sp.diags_array(1 / np.maximum(weights.sum(axis=1), 1e-20)) @ weights
    return float(weights.minimum(weights.T).sum() / weights.shape[0])


def _closure(coefficients: sp.csr_array) -> float:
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
    spikes: str | None,
    run: Callable[[list[Trial], bool], list[Trial]],
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all that were made. ``run`` applies `run_trial` to each of a list.

    ``start`` holds what the user has set. ``noises`` are compared under the first loss, and also despiked
    if there are ``spikes``. The best is then challenged by a second, robust loss if it leaves heavy tails,
    and by the refinements that ``noises`` give.
    """
    first = [replace(start, noise=noise, loss=losses[0]) for noise in noises]
    first += [replace(trial, despike=True) for trial in first if spikes]
    trials = run(first, len(first) * len(losses) > 1)
    favours = {False: 1, True: _despiking_favour(spikes, trials)}
    best = plain = max(
        trials, key=lambda trial: trial.score * _FAVOUR.get(trial.noise, 1) * favours[trial.despike]
    )

    # Each challenger, and the trial that it has to improve on.
    usual = Trial(plain.noise, plain.loss, start.alpha, plain.despike)
    pairs = [(replace(usual, loss=loss), plain) for loss in losses[1:] if plain.bulk < _GAUSSIAN_BULK]
    pairs += [
        (replace(usual, noise=refinement), base)
        for base in trials
        if base.despike == plain.despike
        if (refinement := noises[base.noise]) and _is_worth_trying(refinement, base, plain)
    ]
    for trial, (_, base) in zip(run([pair[0] for pair in pairs], True), pairs, strict=True):
        trials.append(trial)
        if _robust_loss_wins(trial, base) if trial.noise == base.noise else _refines(trial, base, best):
            best = trial
    return best, trials


def _despiking_favour(spikes: str | None, trials: list[Trial]) -> float:
    """The last trial is a despiked one."""
    beyond_chance = [trial.score / (trial.mutual**3 * trial.closure or 1) for trial in trials]
    # If true subspaces remain without the spikes, the spikes were not the signal.
    subspaces_remain = trials[-1].negative > _MANY_NEGATIVE and beyond_chance[-1] > 0.75
    # Graphs whose closure is mostly chance say nothing against replacing lone ones.
    if subspaces_remain or (spikes == "lone" and max(beyond_chance) < 0.5):
        return 10
    return 1 if spikes == "lone" else 0.5


def _is_worth_trying(refinement: str, base: Trial, winner: Trial) -> bool:
    if refinement == "ipid-masked":  # Heavy occlusion spoils every plain model, so a near loser counts too.
        return base.score > 0.7 * winner.score
    # Edges are not linear in the pixels, and would bend subspaces that are.
    return base is winner and (refinement != "edges" or base.negative < _FEW_NEGATIVE)


def _robust_loss_wins(robust: Trial, plain: Trial) -> bool:
    """It does, unless its graph shows that it is discarding the signal with the noise."""
    # A robust loss makes links less mutual even when it helps.
    mutual = robust.mutual / (plain.mutual or 1)
    if plain.blank > 0.5:  # The kernel takes all that is not blank background for outliers.
        needed = 2.0
    elif mutual < 0.4:
        needed = 1.25
    else:
        needed = 1.1 if plain.bulk > _MILD_BULK else 0.7
    return mutual >= 0.15 and robust.closure >= needed * plain.closure


def _refines(refined: Trial, plain: Trial, best: Trial) -> bool:
    """Whether a refinement has done what it is for."""
    if refined.noise == "edges":  # They give up some exactness for more tolerance, so a fair graph is enough.
        return refined.score > 0.5 * plain.score
    if refined.noise == "ipid-masked":
        return refined.closure > max(1.15 * plain.closure, best.closure)
    tails_explained = plain.bulk < _MILD_BULK and 1 - refined.bulk < 0.5 * (1 - plain.bulk)
    return refined.score > (0.5 if tails_explained else 2) * max(plain.score, best.score)
