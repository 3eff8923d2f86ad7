"""Choose and draw the samples that the page shows, from the pool of raw samples that each run keeps."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mwee_dask.frontends.report.facts import Cluster, doubt_limit
from mwee_dask.frontends.report.painter import Drawing, Painter
from mwee_dask.job.descriptions import Description, Run
from mwee_dask.job.reader import RunReader, evenly
from mwee_dask.storage.records import DamagedRunError

#: Up to this many clusters each get a row. Of more, the largest and the least confident do.
_ROWS, _ROWS_OF_MANY = 40, 8
#: Rows of text are small, so more clusters get one. Each text is cut to this length.
_TEXT_ROWS, _CHARACTERS = 150, 200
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
    text: str = ""


@dataclass
class Gallery:
    #: The number of samples that the choice was made from; 0 if the run has lost them.
    pool: int = 0
    #: The slots in a row for typical and for doubtful samples.
    slots: tuple[int, int] = (0, 0)
    has_text: bool = False
    #: By label.
    descriptions: list[Description] = field(default_factory=list)
    rows: list[tuple[Cluster, list[Shown], list[Shown]]] = field(default_factory=list)
    tiles: list[tuple[Cluster, Shown | None]] = field(default_factory=list)
    noise: list[Shown] = field(default_factory=list)
    outliers: list[Shown] = field(default_factory=list)
    #: For tracks: each cluster's label and paths.
    scene: list[tuple[int, str]] = field(default_factory=list)


class _Choice:
    """The row numbers of the samples that each part of the page shows."""

    def __init__(self, run: Run, reader: RunReader, clusters: list[Cluster]) -> None:
        kind, confidence, members = reader.layout.kind, run.confidence, reader.members(len(reader.pool))
        with_row, with_tile = _featured(clusters, _TEXT_ROWS if run.has("text") else _ROWS)
        (typical, doubtful), across = ((6, 4), 12) if kind == "image" else ((4, 2), 8)
        low = [members[c.label][confidence[members[c.label]] < doubt_limit(run)] for c in with_row]
        if not any(map(len, low)):
            typical, doubtful = typical + doubtful * (not run.has("text")), 0
        self.slots, self.descriptions = (typical, doubtful), run.describe(typical)
        self.rows = []
        for cluster, rows in zip(with_row, low, strict=True):
            shown = np.array(self.descriptions[cluster.label].typical, int)
            rows = np.setdiff1d(rows, shown)
            self.rows.append((cluster, shown, rows[np.argsort(confidence[rows], kind="stable")[:doubtful]]))
        self.tiles = [(c, np.array(self.descriptions[c.label].typical[:1], int)) for c in with_tile]
        rows = reader.pool[run.labels[reader.pool] >= 0]
        self.outliers = rows[np.argsort(-run.outlier_score[rows], kind="stable")[:across]]
        # Noise is shown on typical samples, of each cluster in turn.
        turns = sorted((at, row) for one in self.descriptions for at, row in enumerate(one.typical))
        self.noisy = np.sort(np.array([row for _, row in turns[:across]], int))
        self.scene = evenly(rows, _SCENE_TRACKS) if kind == "tracks" else rows[:0]

    def everything(self) -> np.ndarray:
        parts = [part for _, *some in (*self.rows, *self.tiles) for part in some]
        return np.unique(np.concatenate([*parts, self.outliers, self.noisy, self.scene]))


def collect(run: Run, clusters: list[Cluster]) -> Gallery:
    """Without the run's working files, the gallery lists the clusters and shows no sample."""
    reader, has_text = RunReader(run), run.has("text")
    try:
        choice = _Choice(run, reader, clusters)
        rows = choice.everything()
        samples = dict(zip(rows, reader.samples(rows), strict=True))
    except DamagedRunError:
        return Gallery(tiles=[(cluster, None) for cluster in clusters[:_TILES]])
    layout, labels, scene = reader.layout, run.labels, choice.scene
    ids = dict(zip(rows, map(str, reader.values("ids", rows)), strict=True))
    texts = dict(zip(rows, reader.values("text", rows), strict=True)) if has_text else {}
    # A sample's text says more than the bars of its features do.
    is_drawn = not has_text or layout.kind != "flat"

    def stacked(rows: Iterable[int]) -> np.ndarray:
        return np.array([samples[row] for row in rows]).reshape(-1, layout.size)

    on_page = stacked([] if layout.kind == "image" else samples)
    large, small = (Painter(layout, on_page, side) for side in (96 if len(choice.rows) <= 10 else 64, 32))

    def show(row: int, peers: np.ndarray | None = None, heat: str = "", painter: Painter = large) -> Shown:
        scores, text = (float(run.confidence[row]), float(run.outlier_score[row])), texts.get(row, "")
        drawing = painter.sample(samples[row], peers) if is_drawn else Drawing()
        text = text[:_CHARACTERS] + "\u2026" * (len(text) > _CHARACTERS)
        return Shown(ids[row], int(labels[row]), *scores, drawing, heat, text)

    gallery = Gallery(len(reader.pool), choice.slots, not is_drawn, choice.descriptions)
    gallery.outliers = [show(row) for row in choice.outliers]
    for cluster, typical, doubtful in choice.rows:
        # A curve is compared with its cluster's most typical one, and a track with those around it.
        peers = stacked([*typical[:1], *evenly(scene[labels[scene] == cluster.label], _PEERS)])
        shown = [show(row, peers if layout.kind == "tracks" else None) for row in typical]
        gallery.rows.append((cluster, shown, [show(row, peers) for row in doubtful]))
    gallery.tiles = [(c, show(rows[0], painter=small) if len(rows) else None) for c, rows in choice.tiles]
    for label in np.unique(labels[scene]).tolist():
        gallery.scene.append((label, large.tracks(stacked(scene[labels[scene] == label]), 8, zoom=4)))
    if len(noisy := choice.noisy) and is_drawn and not run.attrs["settings"]["project"]:
        with suppress(DamagedRunError):  # A prediction's dictionary lies in another run, which may be gone.
            heats = reader.noise(noisy)
            gallery.noise = [show(row, heat=large.heat(heat)) for row, heat in zip(noisy, heats, strict=True)]
    return gallery


def _featured(clusters: list[Cluster], rows: int) -> tuple[list[Cluster], list[Cluster]]:
    """The clusters that get a row, and those that get a tile."""
    if len(clusters) <= rows:
        return clusters, []
    by_size = sorted(clusters, key=lambda cluster: -cluster.size)
    others = sorted(by_size[_ROWS_OF_MANY:], key=lambda cluster: (not cluster.size, cluster.confidence))
    with_row = by_size[:_ROWS_OF_MANY] + others[:_ROWS_OF_MANY]
    rest = sorted(others[_ROWS_OF_MANY:], key=lambda cluster: -cluster.size)[:_TILES]
    return with_row, sorted(rest, key=lambda cluster: cluster.label)
