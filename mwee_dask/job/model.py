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
from mwee_dask.layout import Layout
from mwee_dask.maths.cut.assignment import Cut
from mwee_dask.maths.pilot import Trial
from mwee_dask.maths.prepare.copies import CopyFinder
from mwee_dask.maths.prepare.preparation import Preparation
from mwee_dask.maths.sketches import sketch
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

    def sketches(self, atoms: np.ndarray) -> np.ndarray:
        """The sketches of the atoms with these ascending numbers."""
        parts = np.array_split(atoms, 1 + len(atoms) * self.features // 2**21)
        read = self._dictionary.atoms.__getitem__ if self._dictionary else self.files.read
        return np.vstack([sketch(read(part), self.affine) for part in parts])

    def cut(self, name: str) -> Cut:
        with self._held:
            if name not in self._cuts:
                self._cuts[name] = load_cut(self._folder, name)
            return self._cuts[name]


class _Use(NamedTuple):
    model: Model
    work: Folder
    time: float


#: By session: the models that a driver or a task holds, and those that are kept between tasks.
_models: weakref.WeakValueDictionary[str, Model] = weakref.WeakValueDictionary()
_kept: dict[str, _Use] = {}
_lock = threading.Lock()


def model_of(job: Job) -> Model:
    """The job's model, shared by its tasks in this process until `forget_model`."""
    with _lock:
        now = time.monotonic()
        model = _models.get(job.session) or _models.setdefault(job.session, Model(job.source, job.layout))
        # A session in the same working folder is one that this job resumes.
        for stale in [
            key for key, use in _kept.items() if use.work == job.work or now - use.time > _IDLE_SECONDS
        ]:
            del _kept[stale]
        _kept[job.session] = _Use(model, job.work, now)
        return model


def forget_model(session: str) -> None:
    with _lock:
        _models.pop(session, None)
        _kept.pop(session, None)
