"""Settle what the user left open, by a pilot on a fixed number of samples."""

from dataclasses import asdict, replace

import numpy as np

from mwee_dask.job.context import Job, penalty_of
from mwee_dask.job.model import layout_of, loss_of, noise_of
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stages.driver import Driver
from mwee_dask.layout import Layout
from mwee_dask.maths import pilot
from mwee_dask.maths.prepare.copies import originals, signatures
from mwee_dask.maths.prepare.flattened import image_shape
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.prepare.preparation import Preparation
from mwee_dask.maths.prepare.spikes import have_jumps, spikiness
from mwee_dask.storage.records import as_json

#: With fewer samples than this a pilot has nothing to measure.
_LEAST_SAMPLES = 12


def _pinned(method: Method, trial: pilot.Trial) -> Method:
    return replace(method, noise=trial.noise, loss=trial.loss, alpha=trial.alpha, despike=trial.despike)


def _preparing(method: Method, layout: Layout, impute: bool) -> tuple[NoiseModel, int | None, bool, bool]:
    return noise_of(method, layout), method.project, impute, bool(method.despike)


def _pilot_samples(job: Job) -> np.ndarray:
    rows = np.sort(job.rng(1).permutation(job.grid.pool_rows(job.method.seed))[: job.grid.pilot])
    return np.concatenate(list(job.pooled(rows)))


def try_choice(job: Job, item: tuple[pilot.Trial, bool]) -> pilot.Trial:
    trial, measure = item
    method, stored = _pinned(job.method, trial), job.work.get("pilot")
    layout, samples = layout_of(stored, job.layout), stored.pop("samples")
    preparation = Preparation.fit(samples, *_preparing(method, layout, bool(stored["impute"])))
    targets = preparation.apply(samples)
    del samples
    kept = np.flatnonzero(targets.fit_for_atoms())
    kept = kept[originals(signatures(targets.rows, bool(method.affine))[kept])]
    if len(kept) < _LEAST_SAMPLES:
        return replace(trial, alpha=trial.alpha or penalty_of(method).usual_alpha)
    if len(kept) < len(targets.rows):
        targets = targets.take(kept)
    batch = max(32, job.batching.batch // 4) if job.batching.fetch_limit else job.batching.batch
    atoms = preparation.atoms(targets)
    return pilot.run_trial(trial, targets, atoms, loss_of(method), penalty_of(method), batch, measure)


def choose(driver: Driver, impute: bool) -> None:
    """Store the pinned method, and the preparation that is fitted for it."""
    job, method = driver.job, driver.job.method
    if job.work.find("choices"):
        return
    penalty, losses = penalty_of(method), method.losses()
    alpha = None if penalty.alphas and not (method.alpha or method.lam) else penalty.alpha
    piloted = alpha is None or method.noise == "auto" or len(losses) > 1
    with driver.progress.stage("choose", pilot.ROUNDS * piloted) as advance:
        needed = piloted or Preparation.needs_samples(*_preparing(method, job.layout, impute))
        samples = _pilot_samples(job) if needed else np.empty((0, job.layout.size))
        shape = image_shape(samples) if method.seeks_images(job.layout) else None
        found = {"image": np.array(shape)} if shape else {}
        spikes = spikiness(samples) if method.despike is None and method.noise == "auto" else None
        if method.despike is None and method.cuts_motions(job.layout):
            method = replace(method, despike=have_jumps(samples))
        layout = layout_of(found, job.layout)
        best = pilot.Trial(method.noise, method.loss, alpha, bool(method.despike))
        trials: list[pilot.Trial] = []

        def run(made: list[pilot.Trial], measure: bool) -> list[pilot.Trial]:
            results = driver.map(try_choice, [(trial, measure) for trial in made])
            advance(1)
            return results

        if piloted:
            job.work.put("pilot", samples=samples, impute=impute, **found)
            best, trials = pilot.choose(best, method.noises(layout, job.grid.pilot), losses, spikes, run)
        method = _pinned(method, best)
        found |= Preparation.fit(samples, *_preparing(method, layout, impute)).fitted
        job.work.put(
            "choices", method=as_json(asdict(method)), trials=as_json(list(map(vars, trials))), **found
        )
        job.work.remove("pilot.npz")
