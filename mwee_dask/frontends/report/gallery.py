"""Choose and draw the samples that the page shows, from the pool of raw samples that each run keeps."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mwee_dask.frontends.report.facts import Cluster
from mwee_dask.frontends.report.painter import Drawing, Painter
from mwee_dask.job.model import Model
from mwee_dask.job.runs.submit import trained_of
from mwee_dask.job.stages.solve import Solved
from mwee_dask.job.stages.write import noise_maps, residuals_of
from mwee_dask.storage.records import DamagedRunError
from mwee_dask.storage.result import CHUNK, Run
from mwee_dask.storage.run_folder import RunFolder

#: Up to this many clusters each get a row. Of more, the largest and the least confident do.
_ROWS, _ROWS_OF_MANY = 40, 8
#: The clusters without a row get one small picture each, up to this many.
_TILES = 500
#: Tracks in the map of all clusters, and behind a single track.
_SCENE_TRACKS, _PEERS = 1200, 60


@dataclass(frozen=True)
class Shown:
    id: str
    label: int
    confidence: float
    outlier_score: float
    drawing: Drawing
    #: A picture of its noise map or residual.
    heat: str = ""


@dataclass
class Gallery:
    #: The number of samples that the choice was made from; 0 if the run has lost them.
    pool: int = 0
    #: The slots in a row for typical and for doubtful samples.
    slots: tuple[int, int] = (0, 0)
    rows: list[tuple[Cluster, list[Shown], list[Shown]]] = field(default_factory=list)
    tiles: list[tuple[Cluster, Shown | None]] = field(default_factory=list)
    noise: list[Shown] = field(default_factory=list)
    outliers: list[Shown] = field(default_factory=list)
    #: For tracks: each cluster's label and paths.
    scene: list[tuple[int, str]] = field(default_factory=list)


class _Pool:
    """The rows that the survey kept, and the block that each lies in."""

    def __init__(self, run: Run) -> None:
        self._work, blocks = RunFolder(run.location).work / run.attrs["job"], run.attrs["blocks"]["total"]
        parts = [self._work.get(f"survey/{block}", "rows")["rows"] for block in range(blocks)]
        self.rows, self._blocks = np.concatenate(parts), np.repeat(np.arange(blocks), list(map(len, parts)))

    def samples(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        found: dict[int, np.ndarray] = {}
        blocks = self._blocks[np.searchsorted(self.rows, rows)]
        for block in np.unique(blocks):
            record, wanted = self._work.get(f"survey/{block}", "rows", "samples"), rows[blocks == block]
            found.update(zip(wanted, record["samples"][np.searchsorted(record["rows"], wanted)], strict=True))
        return found

    def solved(self, rows: np.ndarray, model: Model) -> Solved:
        block_rows = len(Solved.load(self._work, 0, model).usable)
        places = (divmod(row, block_rows) for row in rows)
        return Solved.join(
            [Solved.load(self._work, block, model).take(slice(at, at + 1)) for block, at in places]
        )


class _Choice:
    """The row numbers of the samples that each part of the page shows."""

    def __init__(self, run: Run, clusters: list[Cluster], pooled: np.ndarray, kind: str) -> None:
        labels, confidence, outlier_score = run.labels, run.confidence, run.outlier_score
        self.slots, across = ((6, 4), 12) if kind == "image" else ((3, 3), 8)
        rows = pooled[labels[pooled] >= 0]
        ranked = rows[np.lexsort((-confidence[rows] * (1 - outlier_score[rows]), labels[rows]))]
        members = np.split(ranked, np.searchsorted(labels[ranked], np.arange(1, len(clusters))))

        with_row, with_tile = _featured(clusters)
        self.rows = [(c, *_typical_and_doubtful(members[c.label], confidence, self.slots)) for c in with_row]
        self.tiles = [(c, members[c.label][:1]) for c in with_tile]
        self.outliers = rows[np.argsort(-outlier_score[rows], kind="stable")[:across]]
        # Noise is shown on ordinary samples: each cluster gives its next one from the middle of its ranking.
        turns = np.concatenate([np.roll(np.arange(len(some)), len(some) // 2) for some in members])
        self.noisy = ranked[np.sort(np.argsort(turns, kind="stable")[:across])]
        self.scene = rows[:: 1 + len(rows) // _SCENE_TRACKS] if kind == "tracks" else rows[:0]

    def everything(self) -> np.ndarray:
        parts = [part for _, *some in (*self.rows, *self.tiles) for part in some]
        return np.unique(np.concatenate([*parts, self.outliers, self.noisy, self.scene]))


def collect(run: Run, clusters: list[Cluster]) -> Gallery:
    """Without the run's working files, the gallery lists the clusters and shows no sample."""
    layout = trained_of(run).layout
    try:
        pool = _Pool(run)
        choice = _Choice(run, clusters, pool.rows, layout.kind)
        samples = pool.samples(choice.everything())
    except DamagedRunError:
        return Gallery(tiles=[(cluster, None) for cluster in clusters[:_TILES]])
    ids, labels, scene = _ids(run, choice.everything()), run.labels, choice.scene

    def stacked(rows: Iterable[int]) -> np.ndarray:
        return np.array([samples[row] for row in rows]).reshape(-1, layout.size)

    on_page = stacked([] if layout.kind == "image" else samples)
    large, small = (Painter(layout, on_page, side) for side in (96 if len(choice.rows) <= 10 else 64, 32))

    def show(row: int, peers: np.ndarray | None = None, heat: str = "", painter: Painter = large) -> Shown:
        scores = float(run.confidence[row]), float(run.outlier_score[row])
        return Shown(ids[row], int(labels[row]), *scores, painter.sample(samples[row], peers), heat)

    gallery = Gallery(len(pool.rows), choice.slots, outliers=[show(row) for row in choice.outliers])
    for cluster, typical, doubtful in choice.rows:
        # A curve is compared with its cluster's most typical one, and a track with those around it.
        around = scene[labels[scene] == cluster.label]
        peers = stacked([*typical[:1], *around[:: 1 + len(around) // _PEERS]])
        shown = [show(row, peers if layout.kind == "tracks" else None) for row in typical]
        gallery.rows.append((cluster, shown, [show(row, peers) for row in doubtful]))
    gallery.tiles = [(c, show(rows[0], painter=small) if len(rows) else None) for c, rows in choice.tiles]
    for label in np.unique(labels[scene]).tolist():
        gallery.scene.append((label, large.tracks(stacked(scene[labels[scene] == label]), 8, zoom=4)))
    if len(noisy := choice.noisy) and not run.attrs["settings"]["project"]:
        with suppress(DamagedRunError):  # A prediction's dictionary lies in another run, which may be gone.
            heats = _noise(run, pool, noisy, stacked(noisy))
            gallery.noise = [show(row, heat=large.heat(heat)) for row, heat in zip(noisy, heats, strict=True)]
    return gallery


def _featured(clusters: list[Cluster]) -> tuple[list[Cluster], list[Cluster]]:
    """The clusters that get a row, and those that get a tile."""
    if len(clusters) <= _ROWS:
        return clusters, []
    by_size = sorted(clusters, key=lambda cluster: -cluster.size)
    others = sorted(by_size[_ROWS_OF_MANY:], key=lambda cluster: (not cluster.size, cluster.confidence))
    with_row = by_size[:_ROWS_OF_MANY] + others[:_ROWS_OF_MANY]
    rest = sorted(others[_ROWS_OF_MANY:], key=lambda cluster: -cluster.size)[:_TILES]
    return with_row, sorted(rest, key=lambda cluster: cluster.label)


def _typical_and_doubtful(
    ranked: np.ndarray, confidence: np.ndarray, slots: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """No sample is both, so a small cluster fills only some of its slots."""
    most = min(slots[0], -(-len(ranked) * slots[0] // sum(slots)))
    rest = ranked[most:][::-1]
    return ranked[:most], rest[np.argsort(confidence[rest], kind="stable")[: slots[1]]]


def _ids(run: Run, rows: np.ndarray) -> dict[int, str]:
    found: dict[int, str] = {}
    for start in np.unique(rows // CHUNK) * CHUNK:
        ids = run.read("ids", slice(start, start + CHUNK))
        found |= {row: str(ids[row - start]) for row in rows[(rows >= start) & (rows < start + CHUNK)]}
    return found


def _noise(run: Run, pool: _Pool, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far each entry was set aside or, if none can be, the size of its residual."""
    trained = trained_of(run)
    model = Model(trained.work, trained.layout)
    solved, missing = pool.solved(rows, model), np.isnan(samples)
    preparation = model.method.preparation
    if model.method.loss.name != "squared" or preparation.noise == "ipid-masked" or preparation.despike:
        return np.where(missing, np.nan, noise_maps(model, samples, solved) / 255)
    sizes = model.preparation.noise.per_entry(np.abs(residuals_of(model, samples, solved)))
    sizes = np.where(missing, np.nan, sizes)
    return sizes / max(np.nanquantile(sizes, 0.995), 1e-12)
