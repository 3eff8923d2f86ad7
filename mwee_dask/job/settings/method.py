"""What a job computes. Field names are the options' names."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from mwee_dask.errors import InputError
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.layout import LEAST_SIDE, Layout
from mwee_dask.maths.penalties import PENALTIES

#: A method is a choice of noise model, loss and penalty. Options that the user sets override it.
METHODS: dict[str, dict[str, Any]] = {
    "mwee": {"penalty": "l1", "lambda_rule": "residual"},
    "cass": {"penalty": "trace_lasso", "loss": "squared", "noise": "none"},
    "ssc": {"penalty": "l1", "loss": "squared", "noise": "none", "lambda_rule": "correlation"},
    "lsr": {"penalty": "ridge", "loss": "squared", "noise": "none"},
    "tsc": {"penalty": "threshold", "loss": "squared", "noise": "none"},
}
#: ``auto`` for tracks. Exact sparse solutions connect a rigid body too thinly.
_FOR_TRACKS = {"penalty": "ridge", "loss": "squared", "alpha": 1000.0}
#: The noise models that only images have.
_FOR_IMAGES = ("edges", "ipid-masked")

CHOICES: dict[str, tuple[str, ...]] = {
    "method": ("auto", *METHODS),
    "noise": ("auto", "ipid", "ipid-scaled", "ipid-masked", "iid", "edges", "whitened", "none"),
    "loss": ("auto", "welsch", "squared", "l1"),
    "penalty": tuple(PENALTIES),
    "lambda_rule": ("residual", "correlation"),
    "width_rule": ("median", "mean", "fixed"),
    "normalise": ("after", "before"),
    "cut": ("auto", "spectral"),
}
#: The kind of each number, and its least and greatest value.
RANGES: dict[str, tuple[type, float, float]] = {
    "alpha": (float, 1.01, 1e6),
    "lam": (float, 1e-9, 1e6),
    "l1_ratio": (float, 0.01, 1),
    "neighbours": (int, 1, 4096),
    "kernel_width": (float, 1e-6, 1e6),
    "window": (float, 0.2, 1e6),
    "project": (int, 2, 1000),
    "tolerance": (float, 1e-6, 1),
    "seed": (int, 0, 2**32 - 1),
    "degree_regularisation": (float, 0, 100),
}
MAX_EXEMPLARS = 16_384
#: ``--clusters auto`` looks for at most this many.
AUTO_CLUSTERS = 64


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _has_regions(layout: Layout) -> bool:
    return layout.kind == "image" and min(layout.shape[:2]) >= LEAST_SIDE


class _Checked:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in CHOICES and value is not None and value not in CHOICES[name]:
                raise InputError(f"{flag(name)} must be one of {', '.join(CHOICES[name])}, not {value!r}")
            if name in RANGES and value is not None:
                kind, least, most = RANGES[name]
                if (
                    not isinstance(value, Integral if kind is int else Real)
                    or not least <= float(value) <= most
                ):
                    what = "a whole number" if kind is int else "a number"
                    raise InputError(
                        f"{flag(name)} must be {what} from {least:g} to {most:.10g}, not {value!r}"
                    )
                object.__setattr__(self, name, kind(value))


@dataclass(frozen=True)
class Method(_Checked):
    """Everything that decides the coefficients. None and "auto" leave a choice open."""

    method: str = "auto"
    noise: str = "auto"
    loss: str = "auto"
    penalty: str | None = None
    affine: bool | None = None
    despike: bool | None = None
    dictionary: str | int = "auto"
    alpha: float | None = None
    lam: float | None = None
    lambda_rule: str | None = None
    l1_ratio: float | None = None
    neighbours: int | None = None
    exact: bool = False
    kernel_width: float | None = None
    width_rule: str = "median"
    window: float | None = None
    normalise: str = "after"
    project: int | None = None
    tolerance: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dictionary not in ("auto", "full"):
            if not (str(self.dictionary).isdecimal() and 2 <= int(self.dictionary) <= MAX_EXEMPLARS):
                wanted = f"auto, full or a number of exemplars from 2 to {MAX_EXEMPLARS}"
                raise InputError(f"--dictionary must be {wanted}, not {self.dictionary!r}")
            object.__setattr__(self, "dictionary", int(self.dictionary))

    def resolved(self, layout: Layout) -> "Method":
        """With what the method and the layout imply filled in. The rest is the pilot's to choose."""
        tracks, name = layout.kind == "tracks", "mwee" if self.method == "auto" else self.method
        implied: dict[str, Any] = {"affine": tracks} | ({"noise": "none"} if tracks else {}) | METHODS[name]
        if tracks and self.method == "auto" and self.penalty in (None, "ridge"):
            implied |= _FOR_TRACKS
        if self.kernel_width or self.width_rule != "median":
            implied["loss"] = "welsch"
        method = replace(
            self, **{key: value for key, value in implied.items() if vars(self)[key] in (None, "auto")}
        )
        if method.affine and method.noise in ("ipid-scaled", *_FOR_IMAGES):
            raise InputError(f"--noise {method.noise} scales each sample by itself, which --affine forbids")
        if method.noise in _FOR_IMAGES and not _has_regions(layout):
            raise InputError(
                f"--noise {method.noise} needs images of at least {LEAST_SIDE}x{LEAST_SIDE}, "
                f"and the layout is {layout}"
            )
        if method.project and method.project > layout.size:
            raise InputError(f"--project {method.project} is more than the {layout.size} features")
        if method.width_rule == "fixed" and not method.kernel_width:
            raise InputError("--width-rule fixed needs --kernel-width")
        return method

    def cuts_motions(self, layout: Layout) -> bool:
        """Whether the samples are taken for the tracks of rigid bodies."""
        return layout.kind == "tracks" and (self.method, self.noise, self.affine) == ("auto", "none", True)

    def seeks_images(self, layout: Layout) -> bool:
        """Whether the pilot asks if the samples are flattened images."""
        return layout.assumed and self.noise == "auto" and not self.affine

    def noises(self, layout: Layout, pilot: int) -> dict[str, str | None]:
        """The noise models that a pilot of this many samples compares, each with its refinement."""
        if self.noise != "auto":
            return {self.noise: None}
        if layout.kind == "image" and self.affine:
            return {"iid": None, "ipid": None}
        if layout.kind == "image":
            roomy = _has_regions(layout)
            return {"iid": "edges" if roomy else None, "ipid-scaled": "ipid-masked" if roomy else None}
        # Each feature's noise is found by regression on the others, which needs enough samples.
        whitened = "whitened" if 2 * layout.size <= pilot else None
        local = [] if layout.kind == "flat" else ["ipid"] if self.affine else ["ipid", "ipid-scaled"]
        return {"none": whitened, "iid": whitened} | dict.fromkeys(local)

    def losses(self) -> list[str]:
        """The losses that the pilot compares. The squared one is Welsch's with an infinitely wide kernel."""
        return ["squared", "welsch"] if self.loss == "auto" else [self.loss]


Finish = Clustering
