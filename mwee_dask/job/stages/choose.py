"""Settle what the user left open, by a pilot on a fixed number of samples."""

from dataclasses import replace

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.model import layout_of, store_choices
from mwee_dask.job.records import PilotSamples
from mwee_dask.job.settings.build import loss_of, noise_of, penalty_of
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stages.driver import Driver
from mwee_dask.layout import Layout
from mwee_dask.maths import pilot
from mwee_dask.maths.cut.near_copies import originals_of
from mwee_dask.maths.prepare.copies import originals, signatures
from mwee_dask.maths.prepare.flattened import image_shape
from mwee_dask.maths.prepare.preparation import Preparation
from mwee_dask.maths.prepare.spikes import Spikes, harmful_spikes, have_jumps
from mwee_dask.maths.sketches import count_sketch

#: With fewer samples than this a pilot has nothing to measure.
_LEAST_SAMPLES = 12


def _pinned(method: Method, trial: pilot.Trial) -> Method:
    return method.with_options(noise=trial.noise, loss=trial.loss, alpha=trial.alpha, despike=trial.despike)


def _fit(method: Method, layout: Layout, given: PilotSamples, spikes: Spikes | None) -> Preparation:
    part = method.preparation
    return Preparation.fit(
        given.samples, noise_of(method, layout), part.project, given.impute, spikes if part.despike else None
    )


def _pilot_samples(job: Job) -> np.ndarray:
    rows = np.sort(job.rng(1).permutation(job.grid.pool_rows(job.method.seed))[: job.grid.pilot])
    return np.concatenate(list(job.pooled(rows)))


def _without_near_copies(samples: np.ndarray) -> np.ndarray:
    """Twins link only to each other under any model, so their graphs tell nothing."""
    sketches = []
    for part in np.array_split(samples, min(len(samples), 1 + samples.size // 2**18)):
        rows = np.nan_to_num(part.astype(np.float64))
        sketches.append(count_sketch(rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-300)))
    first = originals_of(np.vstack(sketches, dtype=np.float32)) == np.arange(len(samples))
    return samples[first] if _LEAST_SAMPLES <= first.sum() < len(samples) else samples


def try_choice(job: Job, item: tuple[pilot.Trial, bool]) -> pilot.Trial:
    trial, measure = item
    method, given = _pinned(job.method, trial), PilotSamples.get(job.work, "pilot")
    spikes = Spikes.from_arrays(job.work.get("spikes")) if trial.despike else None
    preparation = _fit(method, layout_of(given.image, job.layout), given, spikes)
    targets = preparation.apply(given.samples)
    images = given.samples if trial.noise == "ipid-masked" else None
    del given
    kept = np.flatnonzero(targets.fit_for_atoms())
    kept = kept[originals(signatures(targets.rows, bool(method.affine))[kept])]
    if len(kept) < _LEAST_SAMPLES:
        return replace(trial, alpha=trial.alpha or penalty_of(method).usual_alpha)
    if len(kept) < len(targets.rows):
        targets = targets.take(kept)
    batch = max(32, job.batching.batch // 4) if job.batching.fetch_limit else job.batching.batch
    atoms = preparation.atoms(targets)

    def occluded(some: np.ndarray, predicted: np.ndarray) -> float:
        return 0.0 if images is None else preparation.occluded_share(images[kept[some]], predicted)

    loss, penalty = loss_of(method), penalty_of(method)
    return pilot.run_trial(trial, targets, atoms, loss, penalty, batch, measure, occluded)


def choose(driver: Driver, impute: bool) -> None:
    """Store the pinned method, and the preparation that is fitted for it."""
    job, method = driver.job, driver.job.method
    if job.work.find("choices"):
        return
    asked, penalty, losses = method.preparation, penalty_of(method), method.loss.candidates()
    alpha = None if penalty.alphas and not (method.penalty.alpha or method.penalty.lam) else penalty.alpha
    piloted = alpha is None or asked.noise == "auto" or len(losses) > 1
    with driver.progress.stage("choose", pilot.ROUNDS * piloted) as advance:
        noise, despike = noise_of(method, job.layout), bool(asked.despike)
        needed = piloted or Preparation.needs_samples(noise, asked.project, impute, despike)
        samples = _pilot_samples(job) if needed else np.empty((0, job.layout.size))
        shape = image_shape(samples) if method.seeks_images(job.layout) else None
        given = PilotSamples(samples, impute, np.array(shape or (), int))
        spikes = harmful_spikes(samples) if asked.despike is None and asked.noise == "auto" else None
        spiky = spikes is not None
        if asked.despike is None and method.cuts_motions(job.layout):
            despike = have_jumps(samples)
        layout = layout_of(given.image, job.layout)
        if despike or (spiky and layout.kind == "tracks"):
            spikes = Spikes.fit(samples, tracks=layout.kind == "tracks")
        best = pilot.Trial(asked.noise, method.loss.name, alpha, despike)
        trials: list[pilot.Trial] = []

        def run(made: list[pilot.Trial], measure: bool) -> list[pilot.Trial]:
            results = driver.map(try_choice, [(trial, measure) for trial in made])
            advance(1)
            return results

        if piloted:
            # Under the affine constraint, samples that differ in scale are no copies.
            distinct = given if method.affine else replace(given, samples=_without_near_copies(samples))
            distinct.put(job.work, "pilot")
            if spikes:
                job.work.put("spikes", **spikes.as_arrays())
            best, trials = pilot.choose(best, method.noises(layout, job.grid.pilot), losses, spiky, run)
        method = _pinned(method, best)
        store_choices(job.work, method, trials, given.image, _fit(method, layout, given, spikes))
        for name in ("pilot.npz", *["spikes.npz"] * bool(spikes)):
            job.work.remove(name)
