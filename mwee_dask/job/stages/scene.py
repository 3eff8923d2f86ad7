"""Let a cube's neighbouring pixels inform each other, if the scene bears that out.

It follows the assignment by spectra, whose labels are the candidate to beat. Tasks read strips of whole lines
with a halo, so the result depends neither on the strips nor on the blocks.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.model import model_of
from mwee_dask.job.settings.clustering import REGULARISATION, Clustering
from mwee_dask.job.stages.assign import Assigned
from mwee_dask.job.stages.cut import uses_views
from mwee_dask.job.stages.driver import Driver
from mwee_dask.job.stages.pool import sketch_atoms
from mwee_dask.job.stored_scene import Scene, load_scene, store_scene
from mwee_dask.maths.cut.assignment import Cut, Labelled
from mwee_dask.maths.cut.confidence import chance_right, offset_of
from mwee_dask.maths.cut.subspaces import Subspaces
from mwee_dask.maths.scenes.grid import PixelGrid, some_of
from mwee_dask.maths.scenes.regions import Pixels, Regions, cut_regions
from mwee_dask.maths.scenes.smoothing import HALO, smoothed
from mwee_dask.maths.scenes.views import Views
from mwee_dask.storage.source import Input

#: The pixels that are cut, the least for each cluster, and those whose neighbours make the grid's graph.
_NODES, _LEAST_EACH, _SITES = 2048, 8, 2**14
#: Neighbours lie this far apart, along a line or a column.
_REACHES = (1, 2, 4)
#: The views are fitted to about this many values, from at most this many pairs of lines.
_FITTED_VALUES, _FITTED_LINES = 2**20, 64
#: If neighbours' labels differ at more than this share of chance, their places say nothing.
_SHUFFLED = 0.9
#: A cut needs no help if its `score.separation` is higher, and its mixing on the grid lower.
_SEPARATED, _COHERENT = 1.5, 0.1
_BATCH_VALUES, _BATCH = 2**19, 2048


class _Strip(NamedTuple):
    grid: PixelGrid
    rows: range
    #: As bits, which pixels of the strip and its halo have a label.
    usable: bytes
    #: Its name for `load_scene`.
    stored: str


def cut_scene(
    driver: Driver, data: Input, clustering: Clustering, cut: Cut, assigned: Assigned
) -> tuple[Cut, Scene | None]:
    """The cut, with its ``spatial`` evidence.

    If the grid is used, the cut is new, ``assigned`` is changed to match, and a scene comes with them.
    """
    job, grid, usable = driver.job, _grid_of(data), assigned.labels >= 0
    if not grid or clustering.spatial == "none" or not uses_views(job.method, job.layout, clustering):
        return cut, None
    if reason := _reason_against(data, grid, cut, assigned.labels):
        return replace(cut, evidence=cut.evidence | {"spatial": {"used": False, "reason": reason}}), None
    views, regions = _fit(driver, grid, assigned.labels, cut.clusters, clustering)
    if not regions:
        spatial = {"used": False, "reason": "the clusters of the spectra alone fit the scene about as well"}
        return replace(cut, evidence=cut.evidence | {"spatial": spatial}), None

    support = _relabel(
        driver, _strips(grid, usable, store_scene(job.source, Scene(views, regions))), regions, assigned
    )
    rows = model_of(job).atom_rows  # Samples that come without a grid will follow their atoms.
    atoms = Labelled(assigned.labels[rows], support[rows], assigned.leaves[rows])
    some = some_of(atoms.labels >= 0, _NODES, job.rng(8))
    subspaces = Subspaces.fit(driver.map(sketch_atoms, [some.tobytes()])[0], atoms.labels[some])
    evidence = cut.evidence | {"name": "smoothed on the grid", "spatial": {"used": True}}
    cut = Cut(
        atoms,
        atoms.labels >= 0,
        cut.trust,
        subspaces,
        regions.parents,
        regions.roots,
        offset_of(regions.labels),
        evidence=evidence,
    )
    return cut, Scene(views, regions)


def assign_scene(driver: Driver, data: Input, cut_name: str, assigned: Assigned) -> None:
    """Change what ``predict`` has ``assigned``, if the run used its grid and these samples have one too."""
    grid, usable = _grid_of(data), assigned.labels >= 0
    regions = grid and load_scene(driver.job.source, cut_name)[1]
    if grid and regions and grid.mixing(assigned.labels) <= _SHUFFLED:
        _relabel(driver, _strips(grid, usable, cut_name), regions, assigned)
        # The cut's clusters may have been given other numbers, but they have kept their roots.
        roots = model_of(driver.job).cut(cut_name).roots.tolist()
        numbers = np.array([roots.index(root) for root in regions.roots])
        assigned.labels[usable] = numbers[assigned.labels[usable]]


def _grid_of(data: Input) -> PixelGrid | None:
    grid = data.record().get("grid")
    return PixelGrid(*grid["shape"][-2:]) if grid and data.layout.kind != "image" else None


def _reason_against(data: Input, grid: PixelGrid, cut: Cut, labels: np.ndarray) -> str | None:
    if data.known():
        return "known labels steer the clusters"
    if not 2 <= cut.clusters <= min(_NODES, int(np.count_nonzero(labels >= 0))) / _LEAST_EACH:
        return "the clusters are too few or too small"
    if (mixing := grid.mixing(labels)) < _COHERENT and cut.evidence.get("separation", 0) > _SEPARATED:
        return "the spectra alone separate the clusters"
    return "neighbours are no more alike than other pixels" if mixing > _SHUFFLED else None


def _strips(grid: PixelGrid, usable: np.ndarray, stored: str) -> list[_Strip]:
    wider = {rows: grid.widened(rows, HALO) for rows in grid.strips(len(usable))}
    return [
        _Strip(grid, rows, np.packbits(usable[read.start : read.stop]).tobytes(), stored)
        for rows, read in wider.items()
    ]


def _fit(
    driver: Driver, grid: PixelGrid, labels: np.ndarray, clusters: int, clustering: Clustering
) -> tuple[Views, Regions | None]:
    job, usable, rng = driver.job, labels >= 0, driver.job.rng(7)
    sites = some_of(usable, _SITES, rng)
    pairs = [np.hstack(grid.pairs(sites, usable, spacing)) for spacing in _REACHES]
    rows, nodes = np.union1d(sites, np.hstack(pairs)), np.sort(rng.permutation(sites)[:_NODES])
    with driver.progress.stage("scene", len(grid.strips(len(labels))) + 1) as advance:
        lines = pairs[0][0] // grid.width
        fitted = pairs[0][:, np.isin(lines, rng.permutation(np.unique(lines))[:_FITTED_LINES])]
        fitted = rng.permutation(fitted.T)[: max(_NODES // 4, _FITTED_VALUES // job.layout.size)]
        views = driver.map(fit_views, [(grid, fitted.tobytes())])[0]
        items = [
            (strip, rows[slice(*np.searchsorted(rows, [strip.rows.start, strip.rows.stop]))].tobytes())
            for strip in _strips(grid, usable, store_scene(job.source, Scene(views)))
        ]
        plain, smooth = np.concatenate(driver.map(view_pixels, items, advance), axis=2)
        pixels = Pixels(plain, smooth, np.searchsorted(rows, nodes), np.searchsorted(rows, np.hstack(pairs)))
        given = clustering.degree_regularisation
        regions = cut_regions(
            pixels, labels[nodes], clusters, REGULARISATION if given is None else given, rng
        )
        advance(1)
    return views, regions


def _relabel(driver: Driver, strips: list[_Strip], regions: Regions, assigned: Assigned) -> np.ndarray:
    """Returns each pixel's support."""
    support, offset = np.zeros(len(assigned.labels), np.float32), offset_of(regions.labels)
    with driver.progress.stage("map", len(strips)) as advance:
        for strip, found in driver.executor.run(label_strip, driver.job, strips):
            rows = strip.rows.start + np.flatnonzero(assigned.labels[strip.rows.start : strip.rows.stop] >= 0)
            assigned.labels[rows], support[rows], assigned.leaves[rows] = found
            assigned.confidence[rows] = chance_right(support[rows], offset, len(regions.roots))
            advance(1)
    return support


def fit_views(job: Job, item: tuple[PixelGrid, bytes]) -> Views:
    pairs = np.frombuffer(item[1], np.int64).reshape(-1, 2).T
    rows, places = np.unique(pairs, return_inverse=True)
    parts = []
    for wanted in np.split(rows, 1 + np.flatnonzero(np.diff(rows // item[0].width))):
        for start, samples in job.batches(range(wanted[0], wanted[-1] + 1)):
            parts.append(samples[wanted[(wanted >= start) & (wanted < start + len(samples))] - start])
    return Views.fit(np.concatenate(parts)[places.reshape(pairs.shape)])


def view_pixels(job: Job, item: tuple[_Strip, bytes]) -> np.ndarray:
    """``[2, views, pixels, dimensions]``: some pixels of the strip, before and after smoothing."""
    strip, places = item[0], np.frombuffer(item[1], np.int64) - item[0].rows.start
    plain, smooth, _ = _viewed(job, strip, load_scene(job.source, strip.stored)[0])
    return np.array([plain[:, places], smooth[:, places]])


def label_strip(job: Job, strip: _Strip) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, the support and the leaves of the strip's usable pixels."""
    views, regions = load_scene(job.source, strip.stored)
    smooth, usable = _viewed(job, strip, views)[1:]
    places = np.flatnonzero(usable)
    parts = [
        regions.label(smooth[:, places[start : start + _BATCH]]) for start in range(0, len(places), _BATCH)
    ]
    return tuple(
        np.concatenate([getattr(part, name) for part in parts] or [[]])
        for name in ("labels", "support", "leaves")
    )  # type: ignore[return-value]


def _viewed(job: Job, strip: _Strip, views: Views) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The views of the strip's pixels, before and after smoothing, and which pixels are usable."""
    read, width = strip.grid.widened(strip.rows, HALO), strip.grid.width
    usable = np.unpackbits(np.frombuffer(strip.usable, np.uint8), count=len(read)).astype(bool)
    plain = np.empty((len(views.matrices), len(read), views.matrices.shape[2]), np.float32)
    for start, samples in job.batches(read):
        for part in np.array_split(
            np.arange(len(samples)), min(len(samples), 1 + samples.size // _BATCH_VALUES)
        ):
            plain[:, start - read.start + part] = views(samples[part])
    smooth = np.empty_like(plain)
    for view, result in zip(plain, smooth, strict=True):
        result[:] = smoothed(view.reshape(-1, width, view.shape[1]), usable.reshape(-1, width)).reshape(
            view.shape
        )
    inner = slice(strip.rows.start - read.start, strip.rows.stop - read.start)
    return plain[:, inner], smooth[:, inner], usable[inner]
