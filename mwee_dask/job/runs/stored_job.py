"""What a run remembers about a job, so that a later submit can tell whether it is the same one."""

import uuid
from dataclasses import asdict, dataclass
from typing import Any, Self

from mwee_dask import __version__
from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.request import Request
from mwee_dask.options import Settings, flag
from mwee_dask.storage.read_options import ReadOptions

#: Reading options that leave the samples as they are, or whose effect is part of the identity.
_HARMLESS = ("truth", "truth_ignore", "text", "known", "layout")
_UNSET = "not set"
_SUBJECTS = {"input": "the input", "version": "the version of mwee-dask"}


@dataclass
class StoredJob:
    #: Its folder under ``work``.
    name: str
    #: What must be equal for stored blocks to be reused, besides the samples' values.
    identity: dict[str, Any]
    #: While these two stay the same, so do the samples' values.
    stamp: str
    reading: dict[str, str]
    grid: Grid
    #: Of the samples' values. Nothing is computed from them before it is stored.
    fingerprint: str | None = None

    @classmethod
    def new(cls, request: Request, reading: ReadOptions) -> Self:
        data, layout = request.data, request.layout
        identity = {
            "input": f"{data.n_samples:,} x {layout.size:,} {data.dtype} ({layout})",
            "version": __version__,
        }
        if request.trained:
            identity["trained"] = request.trained.work.location.rpartition("/")[2]
        else:
            identity |= _options(request.method)
            if layout.kind == "flat" and request.method.preparation.noise == "auto":
                identity["layout"] = _UNSET if layout.assumed else "flat"
        read = {name: value for name, value in _options(reading).items() if name not in _HARMLESS}
        return cls(uuid.uuid4().hex[:12], identity, data.stamp(), read, request.grid())

    @classmethod
    def all_in(cls, attributes: dict[str, Any]) -> list[Self]:
        """A run's jobs, the latest last."""
        return [cls(**job | {"grid": Grid(**job["grid"])}) for job in attributes.get("jobs", [])]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def has_same_files(self, other: Self) -> bool:
        return (self.stamp, self.reading) == (other.stamp, other.reading)

    def changes_to(self, other: Self) -> list[str]:
        """What differs, in the user's words."""
        old, new = self.identity | self.reading, other.identity | other.reading
        if old.get("trained") != new.get("trained"):
            if "trained" in old and "trained" in new:
                return ["its samples were assigned to another clustering"]
            return ["it was made by " + ("predict" if "trained" in old else "submit")]
        return [
            f"{_SUBJECTS.get(key, flag(key))} was {old.get(key, _UNSET)} and is now {new.get(key, _UNSET)}"
            for key in old | new
            if old.get(key) != new.get(key)
        ]


def _options(settings: Settings) -> dict[str, str]:
    """Those that are not at their defaults, as they are typed."""
    return {name: _typed(value) for name, value in settings.given().items()}


def _typed(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return ", ".join(value) if isinstance(value, tuple) else str(value)
