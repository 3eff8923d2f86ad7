"""What a job has settled before it solves: the pinned method, the preparation and the dictionary."""

import hashlib
import threading
import time
import weakref
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mwee_dask.job.context import Job
from mwee_dask.job.planning.memory import Batching
from mwee_dask.job.records import DictionaryIndex
from mwee_dask.job.settings.build import loss_of, noise_of, penalty_of
from mwee_dask.job.settings.method import Method
from mwee_dask.job.stored_cut import load_cut
from mwee_dask.job.stored_index import StoredIndex
from mwee_dask.layout import Layout
from mwee_dask.maths.cut.assignment import Cut
from mwee_dask.maths.pilot import Trial
from mwee_dask.maths.prepare.copies import CopyFinder
from mwee_dask.maths.prepare.preparation import Preparation
from mwee_dask.maths.sketches import SKETCH_FEATURES, sketch
from mwee_dask.maths.solve.dictionary import Dictionary, HeldDictionary, StreamedDictionary
from mwee_dask.storage.atom_files import AtomFiles
from mwee_dask.storage.records import Folder, as_json, from_json

#: A worker drops a model that has been idle this long once it serves another job. That bounds what
#: it holds for drivers that died.
_IDLE_SECONDS = 30


def layout_of(image: np.ndarray, read_as: Layout) -> Layout:
    """The images that the pilot found flat samples to be, if ``image`` is not empty."""
    return Layout("image", tuple(image.tolist())) if len(image) else read_as


def store_choices(
    folder: Folder, method: Method, trials: list[Trial], image: np.ndarray, preparation: Preparation
) -> None:
    """What a `Model` starts from."""
    arrays = preparation.fitted | ({"image": image} if len(image) else {})
    measured = as_json([trial.as_record() for trial in trials])
    folder.put("choices", method=as_json(method.as_options()), trials=measured, **arrays)


def pin_index(folder: Folder) -> None:
    """Add to the stored choices that the dictionary is indexed."""
    choices = folder.get("choices")
    options = from_json(choices["method"]) | {"dictionary": "indexed"}
    folder.put("choices", **choices | {"method": as_json(options)})


def copy_model(source: Folder, target: Folder) -> None:
    """The files that a `Model` needs to solve new samples."""
    for name in ("choices", "dictionary", *["index/cells"] * source.exists("index/cells.npz")):
        target.put(name, **source.get(name))
    names = [f"atoms/{piece}.f32" for piece in np.unique(DictionaryIndex.get(target, "dictionary").pieces)]
    for name in names + [f"index/keys/{name}" for name in (source / "index/keys").names()]:
        target.write(name, source.read(name))


class Model:
    """Reads each part from a job's working files when it is first needed."""

    def __init__(self, folder: Folder, layout: Layout) -> None:
        self._folder, self._held = folder, threading.Lock()
        fitted = folder.get("choices")
        #: The method as it was stored. Records that depend on it compare this, so a new option spoils none.
        self.stored_method = fitted.pop("method")
        self.method = Method.from_options(from_json(self.stored_method))
        #: What the pilot measured.
        self.trials = from_json(fitted.pop("trials"))
        image = fitted.pop("image", np.empty(0))
        self.layout, self.unflattened = layout_of(image, layout), bool(len(image))
        self.preparation = Preparation(noise_of(self.method, self.layout), fitted)
        self.loss, self.penalty = loss_of(self.method), penalty_of(self.method)
        self.affine = bool(self.method.affine)
        #: The lengths of an atom and of a noise map.
        self.features = self.method.preparation.project or self.preparation.noise.features
        self.map_size = self.method.preparation.project or layout.size
        self._dictionary: HeldDictionary | None = None
        self._stored_index: StoredIndex | None = None
        self._cuts: dict[str, Cut] = {}

    @cached_property
    def _index(self) -> DictionaryIndex:
        return DictionaryIndex.get(self._folder, "dictionary")

    @property
    def atom_rows(self) -> np.ndarray:
        """The input's row number of each atom, ascending."""
        return self._index.rows

    @cached_property
    def token(self) -> str:
        """Stored with each solved block, so that blocks of different models are never mixed."""
        return hashlib.sha256(self.stored_method.tobytes() + self.atom_rows.tobytes()).hexdigest()

    @property
    def digest(self) -> str:
        """Unlike the `token`, it also tells apart atoms with other values."""
        return hashlib.sha256(self.token.encode() + self._index.sums.tobytes()).hexdigest()

    def index(self) -> StoredIndex:
        with self._held:
            self._stored_index = self._stored_index or StoredIndex(self._folder)
            return self._stored_index

    @cached_property
    def files(self) -> AtomFiles:
        index = self._index
        return AtomFiles(self._folder / "atoms", self.features, index.pieces, index.places, index.sums)

    @cached_property
    def copies(self) -> CopyFinder:
        return CopyFinder(self._index.signatures)

    def dictionary(self, batching: Batching) -> Dictionary:
        """Streamed, or read once and held."""
        if batching.fetch_limit:
            return StreamedDictionary(self.files.read, len(self.atom_rows), batching.fetch_limit)
        with self._held:
            if self._dictionary is None:
                self._dictionary = HeldDictionary(
                    self.files.read(np.arange(len(self.atom_rows))), batching.with_gram
                )
            return self._dictionary

    def sketches(self, atoms: np.ndarray, features: int = SKETCH_FEATURES) -> np.ndarray:
        """The sketches of the atoms with these ascending numbers."""
        parts = np.array_split(atoms, 1 + len(atoms) * self.features // 2**21)
        read = self._dictionary.atoms.__getitem__ if self._dictionary else self.files.read
        return np.vstack([sketch(read(part), self.affine, features) for part in parts])

    def cut(self, name: str) -> Cut:
        with self._held:
            if name not in self._cuts:
                self._cuts[name] = load_cut(self._folder, name)
            return self._cuts[name]


class _Use(NamedTuple):
    model: Model
    work: Folder
    time: float


#: By session, and by whether it has an index by now: the models that a driver or a task holds, and those
#: that are kept between tasks.
_models: weakref.WeakValueDictionary[tuple[str, bool], Model] = weakref.WeakValueDictionary()
_kept: dict[tuple[str, bool], _Use] = {}
_lock = threading.Lock()


def model_of(job: Job) -> Model:
    """The job's model, shared by its tasks in this process until `forget_model`."""
    with _lock:
        now, name = time.monotonic(), (job.session, job.grid.indexed)
        model = _models.get(name) or _models.setdefault(name, Model(job.source, job.layout))
        # A session in the same working folder is one that this job resumes.
        for stale in [
            key for key, use in _kept.items() if use.work == job.work or now - use.time > _IDLE_SECONDS
        ]:
            del _kept[stale]
        _kept[name] = _Use(model, job.work, now)
        return model


def forget_model(session: str) -> None:
    with _lock:
        for name in ((session, False), (session, True)):
            _models.pop(name, None)
            _kept.pop(name, None)
