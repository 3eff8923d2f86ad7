"""Gather the affinity between atoms, and cut it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.clusters.executor import cores
from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.settings.clustering import REGULARISATION, Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.known import known_atoms
from mwee_dask.job.stages.motions import cut_motions
from mwee_dask.job.stages.pool import distinct, fetch_nodes
from mwee_dask.job.stages.solve import Solved
from mwee_dask.layout import Layout
from mwee_dask.maths.cut.assignment import Cut
from mwee_dask.maths.cut.cuts import best_cut, given_cut, plain_cut, pool_size
from mwee_dask.maths.cut.decision import Request
from mwee_dask.maths.cut.large import MANY, large_cut
from mwee_dask.maths.cut.pool import POWERS
from mwee_dask.maths.cut.spectral import affinity, exemplar_affinity, shared_use

#: The affinity between exemplars is summed over at most this many samples, spread evenly.
_LINKED_SAMPLES = 200_000
_GROUPS = 8
#: A smaller pool is cut on one thread: its steps are too short to share.
_SHARED_NODES = 600


class _Links(NamedTuple):
    #: The solutions of the atoms, and of the samples in the survey's pool.
    atoms: Solved
    pooled: Solved
    #: With exemplars, for each power: a share of ``B^T B``.
    shares: list[sp.csr_array]


def gather_links(job: Job, item: tuple[range, tuple[float, ...]]) -> _Links:
    """For a group of blocks."""
    model, (blocks, powers), pool = model_of(job), item, job.grid.pool_rows(job.method.seed)
    atoms: list[Solved] = []
    pooled: list[Solved] = []
    linked, step = [], -(-job.grid.samples // _LINKED_SAMPLES)
    for block in blocks:
        rows, solved = job.grid.rows(block), Solved.load(job.work, block, model)
        for parts, wanted in ((atoms, model.atom_rows), (pooled, pool)):
            parts.append(
                solved.take(wanted[slice(*np.searchsorted(wanted, [rows.start, rows.stop]))] - rows.start)
            )
        if powers:
            linked += [solved.take(slice(None, None, step)), *atoms[-1:] * (step > 1)]
    users = Solved.join(linked) if powers else None
    shares = shared_use(users.coefficients, users.own, powers) if users else []
    return _Links(Solved.join(atoms), Solved.join(pooled), shares)


def make_cut(driver: Driver, clustering: Clustering, known: np.ndarray | None = None) -> Cut:
    """``known`` has each sample's class, from 0, or -1 where the user gave none."""
    job, model = driver.job, model_of(driver.job)
    method, size, rng, (low, high) = model.method, len(model.atom_rows), job.rng(3), clustering.bounds()
    published = method.cuts_as_published(job.layout)
    plain, motions = clustering.cut == "spectral" or published, method.cuts_motions(job.layout)
    regularisation = clustering.degree_regularisation
    if regularisation is None:
        regularisation = 0 if published else REGULARISATION
    powers = POWERS | ({"plain": 1.0} if plain else {})
    large = not (job.grid.exemplars or plain or motions) and (job.grid.indexed or size > 2 * pool_size(1))
    large = large and high > 1 and low < size and (high > MANY or job.grid.indexed)

    with (
        driver.progress.stage("cut", len(_groups(job)) + 1) as advance,
        ThreadPoolExecutor(cores()) as threads,
    ):
        solved, pooled, graph = _gather(driver, {} if motions and not plain else powers, advance)
        views = uses_views(method, job.layout, clustering)
        rows = job.grid.pool_rows(method.seed)
        places, copying = np.flatnonzero(np.isin(rows, model.atom_rows)), np.flatnonzero(pooled.own >= 0)
        if views and len(copying) > len(places):  # A sample that is an atom but for its scale is a node too.
            places = copying[distinct(driver, rows[copying])]
        given, places = known_atoms(driver, known), rng.permutation(places)
        most = pool_size(min(low, MANY) if large else low)
        wanted = np.isin(pooled.own[places], given.atoms if given else [])
        places = np.sort(places[np.argsort(~wanted, kind="stable")][: max(most, wanted.sum())])
        mapper = threads.map if len(places) > _SHARED_NODES else map
        nodes = fetch_nodes(driver, rows[places], pooled.own[places], pooled.explained[places], views, mapper)
        request = Request((low, min(high, len(places))), regularisation, rng, given)
        # With all atoms open, the faint coefficients fit noise. An index opens only the close ones.
        whole, power = replace(request, bounds=(low, high)), "soft" if job.grid.indexed else "sharp"
        if large and (of_all := large_cut(graph(power), nodes, whole, job.grid.indexed)):
            cut = of_all
        elif high == 1 or size == low or len(places) <= max(low, 2):
            labels, links = np.arange(size) % low, affinity(solved.coefficients)
            cut = given_cut(labels, links, nodes, {"name": "trivial"}, request=request)
        elif plain:
            cut = plain_cut({name: graph(name) for name in POWERS}, graph("plain"), nodes, request)
        elif motions:
            found = cut_motions(driver, solved.coefficients, (low, min(high, size)), rng)
            cut = given_cut(found.labels, found.affinity, nodes, found.evidence, found.support, request)
        else:
            cut = best_cut(
                {name: graph(name) for name in POWERS}, nodes, request, robust=method.loss.name != "squared"
            )
        advance(1)
    return cut


def uses_views(method: Method, layout: Layout, clustering: Clustering) -> bool:
    """A named method is cut on its own coefficients alone."""
    return method.preset == "auto" and clustering.cut == "auto" and not method.cuts_motions(layout)


def _groups(job: Job) -> list[range]:
    blocks, step = range(job.grid.blocks), -(-job.grid.blocks // _GROUPS)
    return [blocks[start : start + step] for start in blocks[::step]]


def _gather(
    driver: Driver, powers: dict[str, float], advance: Callable[[int], None]
) -> tuple[Solved, Solved, Callable[[str], sp.csr_array]]:
    """The solutions of the atoms and of the pool, and the atoms' affinity by its power's name."""
    job = driver.job
    items = [(group, tuple(powers.values()) if job.grid.exemplars else ()) for group in _groups(job)]
    atoms, pooled, shares = zip(*driver.map(gather_links, items, advance), strict=True)
    solved = Solved.join(list(atoms))
    shared = dict(zip(powers, zip(*shares, strict=True), strict=False))

    def graph(name: str) -> sp.csr_array:
        if job.grid.exemplars:
            return exemplar_affinity(sum(shared[name][1:], shared[name][0]))
        return affinity(model_of(job).penalty.links(solved.coefficients), powers[name])

    return solved, Solved.join(list(pooled)), graph
