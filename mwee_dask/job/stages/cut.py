"""Gather the affinity between atoms, and cut it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.context import Job
from mwee_dask.job.model import Model, model_of
from mwee_dask.job.planning.grid import DENSE_TRACKS
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.solve import Solved
from mwee_dask.maths.cut.candidates import POWERS
from mwee_dask.maths.cut.cluster_count import clusters_within
from mwee_dask.maths.cut.cuts import Cut, Sketcher, given_cut, guarded_cut, plain_cut
from mwee_dask.maths.cut.spectral import affinity, exemplar_affinity, shared_use

#: The affinity between exemplars is summed over at most this many samples, spread evenly.
_LINKED_SAMPLES = 200_000
_GROUPS = 8
_SKETCHED = 2048


def gather_links(job: Job, item: tuple[range, tuple[float, ...]]) -> tuple[Solved, list[sp.csr_array]]:
    """For a group of blocks: the solutions of its atoms and, for each power, its share of ``B^T B``."""
    model, (blocks, powers) = model_of(job), item
    atoms, linked, step = [], [], -(-job.grid.samples // _LINKED_SAMPLES)
    for block in blocks:
        rows, solved = job.grid.rows(block), Solved.load(job.work, block, model)
        first, last = np.searchsorted(model.atom_rows, [rows.start, rows.stop])
        atoms.append(solved.take(model.atom_rows[first:last] - rows.start))
        if powers:
            linked += [solved.take(slice(None, None, step)), *atoms[-1:] * (step > 1)]
    if not powers:
        return Solved.join(atoms), []
    users = Solved.join(linked)
    return Solved.join(atoms), shared_use(users.coefficients, users.own, powers)


def sketch_atoms(job: Job, atoms: bytes) -> np.ndarray:
    return model_of(job).sketches(np.frombuffer(atoms, np.int64))


def make_cut(driver: Driver, clustering: Clustering) -> Cut:
    job, model = driver.job, model_of(driver.job)
    size, rng, sketcher = len(model.atom_rows), job.rng(3), partial(_sketches, driver)
    low, high = clustering.bounds()
    if high == 1 or low == size:
        return given_cut(np.arange(size) % low, sketcher, rng, name="trivial")

    bounds, regularisation = (low, min(high, size)), clustering.degree_regularisation
    with driver.progress.stage("cut", len(_groups(job)) + 1) as advance:
        if clustering.cut == "spectral":
            graph = _affinities(driver, (1.0,), advance)[1][0]
            cut = plain_cut(graph, sketcher, bounds, regularisation, rng)
        elif model.method.cuts_motions(job.layout):
            cut = _cut_motions(model, _affinities(driver, (), advance)[0].coefficients, bounds, sketcher, rng)
        else:
            solved, graphs = _affinities(driver, POWERS, advance)
            robust = model.method.loss.name != "squared"
            cut = guarded_cut(graphs, sketcher, solved.explained, bounds, regularisation, robust, rng)
        advance(1)
    return cut


def _sketches(driver: Driver, atoms: np.ndarray) -> np.ndarray:
    """By workers, which hold the dictionary already, a bounded number of atoms at a time."""
    parts = [atoms[start : start + _SKETCHED].astype(np.int64) for start in range(0, len(atoms), _SKETCHED)]
    return np.vstack(driver.map(sketch_atoms, [part.tobytes() for part in parts]))


def _groups(job: Job) -> list[range]:
    blocks, step = range(job.grid.blocks), -(-job.grid.blocks // _GROUPS)
    return [blocks[start : start + step] for start in blocks[::step]]


def _affinities(
    driver: Driver, powers: tuple[float, ...], advance: Callable[[int], None]
) -> tuple[Solved, list[sp.csr_array]]:
    """The atoms' own solutions, and the affinity between the atoms for each power."""
    items = [(group, powers if driver.job.grid.exemplars else ()) for group in _groups(driver.job)]
    parts, shares = zip(*driver.map(gather_links, items, advance), strict=True)
    solved = Solved.join(list(parts))
    if driver.job.grid.exemplars:
        return solved, [exemplar_affinity(sum(share[1:], share[0])) for share in zip(*shares, strict=True)]
    return solved, [affinity(solved.coefficients, power) for power in powers]


def _cut_motions(
    model: Model,
    coefficients: sp.csr_array,
    bounds: tuple[int, int],
    sketcher: Sketcher,
    rng: np.random.Generator,
) -> Cut:
    from mwee_dask.maths.cut.motion import cut_tracks

    clusters, evidence = clusters_within(bounds, lambda: [affinity(coefficients)], rng)
    atoms = np.sort(rng.permutation(len(model.atom_rows))[:DENSE_TRACKS])
    fitted = model.preparation.fitted
    rows = model.files.read(atoms) @ fitted["basis"] if "basis" in fitted else model.files.read(atoms)
    tracks = (rows + fitted["centre"] / fitted["scale"]).reshape(len(atoms), -1, 2)
    labels = np.full(len(model.atom_rows), -1)
    labels[atoms] = cut_tracks(tracks, coefficients[atoms][:, atoms], clusters, rng)[0]
    return given_cut(labels, sketcher, rng, name="rigid motions", **evidence)
