"""What a job has settled before it solves: the pinned method, the preparation and the dictionary."""

import hashlib
import threading
from functools import cached_property

import numpy as np

from mwee_dask.job.context import Job, penalty_of
from mwee_dask.job.planning.memory import Batching
from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout
from mwee_dask.maths.cut.cuts import Cut
from mwee_dask.maths.cut.subspaces import Subspaces
from mwee_dask.maths.prepare.copies import CopyFinder
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.prepare.preparation import Preparation
from mwee_dask.maths.sketches import sketch
from mwee_dask.maths.solve.dictionary import Dictionary, HeldDictionary, StreamedDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.storage.atom_files import AtomFiles
from mwee_dask.storage.records import Folder, Record, from_json


def layout_of(record: Record, read_as: Layout) -> Layout:
    """The images that the pilot found flat samples to be, if it did."""
    return Layout("image", tuple(record["image"].tolist())) if "image" in record else read_as


def noise_of(method: Method, layout: Layout) -> NoiseModel:
    return NoiseModel(method.noise, layout, method.window, "never" if method.affine else method.normalise)


def loss_of(method: Method) -> Loss:
    return Loss.named(method.loss, method.width_rule, method.kernel_width or 1)


class Model:
    """Reads each part from a job's working files when it is first needed."""

    def __init__(self, folder: Folder, layout: Layout) -> None:
        self._folder, self._held = folder, threading.Lock()
        fitted = folder.get("choices")
        #: The method as it was stored. Records that depend on it compare this, so a new option spoils none.
        self.stored_method = fitted.pop("method")
        self.method = Method(**from_json(self.stored_method))
        #: What the pilot measured.
        self.trials = from_json(fitted.pop("trials"))
        self.layout, self.unflattened = layout_of(fitted, layout), fitted.pop("image", None) is not None
        self.preparation = Preparation(noise_of(self.method, self.layout), fitted)
        self.loss, self.penalty = loss_of(self.method), penalty_of(self.method)
        self.affine = bool(self.method.affine)
        #: The lengths of an atom and of a noise map.
        self.features = self.method.project or self.preparation.noise.features
        self.map_size = self.method.project or layout.size
        self._dictionary: HeldDictionary | None = None

    @cached_property
    def _index(self) -> dict[str, np.ndarray]:
        return self._folder.get("dictionary")

    @property
    def atom_rows(self) -> np.ndarray:
        """The input's row number of each atom, ascending."""
        return self._index["rows"]

    @cached_property
    def token(self) -> str:
        """Stored with each solved block, so that blocks of different models are never mixed."""
        return hashlib.sha256(self.stored_method.tobytes() + self.atom_rows.tobytes()).hexdigest()

    @cached_property
    def files(self) -> AtomFiles:
        index = self._index
        return AtomFiles(
            self._folder / "atoms", self.features, index["pieces"], index["places"], index["sums"]
        )

    @cached_property
    def copies(self) -> CopyFinder:
        return CopyFinder(self._index["signatures"])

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

    def store_cut(self, cut: Cut) -> str:
        """Returns the name that `load_cut` takes. An earlier cut stays until its result is replaced."""
        name = hashlib.sha256(cut.labels.tobytes() + cut.subspaces.axes.tobytes()).hexdigest()[:12]
        fits = {f"subspace_{key}": value for key, value in vars(cut.subspaces).items()}
        arrays = {key: getattr(cut, key) for key in ("labels", "settled", "trust", "refitted")}
        self._folder.put(f"cuts/{name}", **arrays, **fits)
        return name

    def load_cut(self, name: str) -> Cut:
        stored = self._folder.get(f"cuts/{name}")
        subspaces = Subspaces(*(stored[f"subspace_{key}"] for key in ("axes", "starts", "labels")))
        return Cut(stored["labels"], stored["settled"], stored["trust"], subspaces, bool(stored["refitted"]))


_models: dict[str, Model] = {}
_models_lock = threading.Lock()


def model_of(job: Job) -> Model:
    """The job's model, shared by the tasks in this process. A process keeps only the latest job's."""
    with _models_lock:
        if job.session not in _models:
            _models.clear()
            _models[job.session] = Model(job.source, job.layout)
        return _models[job.session]


def forget_model(session: str) -> None:
    with _models_lock:
        _models.pop(session, None)
