"""What a job is asked to compute, checked before any work is done."""

from dataclasses import dataclass, field, replace
from typing import Any

from mwee_dask.errors import InputError
from mwee_dask.job.model import Model
from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import Needs
from mwee_dask.job.planning.needs import needs_of
from mwee_dask.job.settings.applicable import refuse_unused
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.verdict import Wording
from mwee_dask.layout import Layout
from mwee_dask.maths.prepare.flattened import image_shape
from mwee_dask.maths.resemblance import Resemblance
from mwee_dask.storage.records import Folder
from mwee_dask.storage.source import Input

#: What reading our own copy of an input takes besides its result.
_COPY_DECODE_BYTES = 32 * 10**6
INHERITED = ("verdict", "levels", "cluster_names")


@dataclass(frozen=True)
class Trained:
    """A finished job, as much of it as is needed to assign new samples."""

    work: Folder
    layout: Layout
    cut: str
    samples: int
    #: Its result's attributes, as far as `INHERITED` names them and its release had them.
    summary: dict[str, Any] = field(default_factory=dict)
    resemblance: Resemblance | None = None

    def refuse_other(self, layout: Layout, owner: str = "the run") -> None:
        """Unless samples of this layout can be assigned."""
        shapes = {layout.shape, self.layout.shape}
        if layout.size != self.layout.size or (len(shapes) > 1 and min(map(len, shapes)) > 1):
            had, has = ("x".join(map(str, one.shape)) for one in (self.layout, layout))
            raise InputError(f"{owner}'s samples have {had} features, and these have {has}")


@dataclass(frozen=True)
class Earlier:
    """The run whose numbers a new clustering continues."""

    location: str
    attributes: dict[str, Any]
    trained: Trained
    feature_names: list[str] | None


@dataclass(frozen=True)
class Request:
    """What to compute: a clustering, or with ``trained`` an assignment to an earlier one."""

    data: Input
    layout: Layout
    method: Method
    clustering: Clustering
    trained: Trained | None = None
    #: The size of the trained dictionary.
    atoms: int | None = None
    #: Whether an assignment leaves the samples that fit no cluster without a label.
    reject: bool = False
    earlier: Earlier | None = None
    wording: Wording = field(default_factory=Wording)

    @classmethod
    def to_cluster(cls, data: Input, method: Method, clustering: Clustering) -> "Request":
        clustering = _counted(clustering, data)
        clustering.bounds(data.n_samples)
        if method.seeks_images(data.layout):
            data.turn_upright(image_shape)
        refuse_unused(method, data.layout)
        request = cls(data, data.layout, method.resolved(data.layout), clustering)
        grid = request.grid()
        if not grid.may_index(request.method):
            refuse_too_many_clusters(clustering, grid.atoms, grid)
        return request

    @classmethod
    def to_predict(cls, data: Input, trained: Trained, clustering: Clustering) -> "Request":
        trained.refuse_other(data.layout)
        if trained.layout.kind == "image":
            data.turn_upright(lambda _: trained.layout.shape[::-1])
        model = Model(trained.work, trained.layout)
        return cls(data, model.layout, model.method, clustering, trained, len(model.atom_rows))

    @property
    def is_sparse(self) -> bool:
        """Whether a sample keeps only a few of the atoms that are open to it."""
        return self.method.penalty.name == "l1"

    def grid(self) -> Grid:
        chunk_rows = self.data.direct.chunk_rows if self.data.direct else 1
        return Grid.of(self.data.n_samples, self.layout, self.method, chunk_rows, self.atoms)

    def needs(self, grid: Grid) -> Needs:
        decode_bytes = self.data.direct.decode_bytes if self.data.direct else _COPY_DECODE_BYTES
        return needs_of(
            self.layout, self.data.dtype.itemsize, decode_bytes, self.method, grid, self.atoms or grid.atoms
        )


def _counted(clustering: Clustering, data: Input) -> Clustering:
    """With a number in place of ``truth``, and with room for each known class."""
    if clustering.clusters == "truth":
        if not (truth := data.truth()):
            raise InputError("--clusters truth needs --truth")
        clustering = replace(clustering, clusters=len(truth.names))
    (low, high), classes = clustering.bounds(), len(known.names) if (known := data.known()) else 0
    if classes > high:
        raise InputError(
            f"--known has {classes:,} classes, and each needs a cluster; --clusters allows only {high:,}"
        )
    return replace(clustering, clusters=f"{classes}:{high}") if classes > low else clustering


def refuse_too_many_clusters(clustering: Clustering, atoms: int, grid: Grid) -> None:
    """Each cluster needs an atom of its own."""
    if (least := clustering.bounds()[0]) > atoms:
        remedy = (
            "; raise --dictionary, or make it indexed" if atoms == grid.exemplars else " (copies count once)"
        )
        raise InputError(
            f"cannot make {least:,} clusters of {atoms:,} distinct sample{'s' * (atoms > 1)}{remedy}"
        )
