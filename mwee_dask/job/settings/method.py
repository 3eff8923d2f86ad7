"""What decides the coefficients."""

from dataclasses import dataclass, field
from typing import Any, Self

from mwee_dask.errors import InputError
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.parts import (
    DictionarySettings,
    LossSettings,
    PenaltySettings,
    PreparationSettings,
    has_regions,
)
from mwee_dask.layout import LEAST_SIDE, Layout
from mwee_dask.options import Settings, option
from mwee_dask.options import flag as flag

#: A preset is a choice of noise model, loss and penalty. Options that the user sets override it.
PRESETS: dict[str, dict[str, Any]] = {
    "mwee": {"penalty": "l1", "lambda_rule": "residual"},
    "cass": {"penalty": "trace_lasso", "loss": "squared", "noise": "none"},
    "ssc": {"penalty": "l1", "loss": "squared", "noise": "none", "lambda_rule": "correlation"},
    "lsr": {"penalty": "ridge", "loss": "squared", "noise": "none"},
    "tsc": {"penalty": "threshold", "loss": "squared", "noise": "none"},
}
#: ``auto`` for tracks. Exact sparse solutions connect a rigid body too thinly.
_FOR_TRACKS = {"penalty": "ridge", "loss": "squared", "alpha": 1000.0}
#: The named methods on tracks, as their authors ran them. docs/papers.md says how alpha was set.
_NAMED_FOR_TRACKS: dict[str, dict[str, Any]] = {
    "mwee": {"penalty": "l1_admm", "loss": "welsch", "noise": "ipid", "window": 5.0, "alpha": 80.0},
    "ssc": {"penalty": "l1_admm"},
    "lsr": {"alpha": 300.0},
    "cass": {"alpha": 10_000.0, "project": 12},
}
#: ``tsc`` on images, as its authors ran it on faces, whose two leading axes hold the lighting.
_TSC_FOR_IMAGES = {"noise": "deflated", "neighbours": 3}
#: Options that only the exact solver of the l1 penalty has, so that setting one asks for it.
_OF_THE_EXACT_L1 = {"lambda_rule", "l1_ratio", "tolerance"}
#: The noise models that only images have.
_FOR_IMAGES = ("edges", "ipid-masked")


@dataclass(frozen=True)
class Method(Settings):
    """A method's parts, and what they share."""

    preset: str = option(
        "auto",
        "auto is MWEE-S, with the penalty that suits the layout.",
        name="method",
        choices=("auto", *PRESETS),
    )
    affine: bool | None = option(None, "Each sample's coefficients sum to 1.", unset="on for tracks")
    seed: int = option(0, "Seeds every random choice.", between=(0, 2**32 - 1), parameter="random_state")
    dictionary: DictionarySettings = field(default_factory=DictionarySettings)
    preparation: PreparationSettings = field(default_factory=PreparationSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    penalty: PenaltySettings = field(default_factory=PenaltySettings)

    def resolved(self, layout: Layout) -> Self:
        """With what the preset and the layout imply filled in. The rest is the pilot's to choose."""
        tracks, name = layout.kind == "tracks", "mwee" if self.preset == "auto" else self.preset
        implied: dict[str, Any] = {"affine": tracks} | ({"noise": "none"} if tracks else {}) | PRESETS[name]
        if tracks and self.preset == "auto" and self.penalty.name in (None, "ridge"):
            implied |= _FOR_TRACKS
        elif tracks:
            implied |= self._named_for_tracks(layout)
        elif layout.kind == "image" and name == "tsc" and self.penalty.name in (None, "threshold"):
            implied |= _TSC_FOR_IMAGES
        if self.loss.kernel_width or self.loss.width_rule != "median":
            implied["loss"] = "welsch"
        method = self.from_options(implied | self.given())
        method._check(layout)
        return method

    def _named_for_tracks(self, layout: Layout) -> dict[str, Any]:
        implied = _NAMED_FOR_TRACKS.get(self.preset, {})
        penalty = implied.get("penalty", PRESETS.get(self.preset, {}).get("penalty"))
        if self.penalty.name not in (None, penalty) or (
            penalty == "l1_admm" and _OF_THE_EXACT_L1 & self.given().keys()
        ):
            return {}
        # A few principal components give no median to take a width from, and a gross error is in them all.
        if self.preparation.project and "loss" in implied:
            implied = implied | {"loss": "squared"}
        # The filter removes most of a track's norm, so an alpha for filtered tracks suits no others.
        if "noise" in implied and self.preparation.noise not in ("auto", implied["noise"]):
            return implied | {"alpha": 8000.0, "window": None}
        return implied | ({"project": None} if implied.get("project", 0) >= layout.size else {})

    def _check(self, layout: Layout) -> None:
        noise, project = self.preparation.noise, self.preparation.project
        if self.affine and noise in ("ipid-scaled", *_FOR_IMAGES):
            raise InputError(f"--noise {noise} scales each sample by itself, which --affine forbids")
        if noise in _FOR_IMAGES and not has_regions(layout):
            raise InputError(
                f"--noise {noise} needs images of at least {LEAST_SIDE}x{LEAST_SIDE}, "
                f"and the layout is {layout}"
            )
        if project and project > layout.size:
            raise InputError(f"--project {project} is more than the {layout.size} features")
        if self.loss.width_rule == "fixed" and not self.loss.kernel_width:
            raise InputError("--width-rule fixed needs --kernel-width")

    def cuts_motions(self, layout: Layout) -> bool:
        """Whether the samples are taken for the tracks of rigid bodies."""
        choices = self.preset, self.preparation.noise, self.affine
        return layout.kind == "tracks" and choices == ("auto", "none", True)

    def cuts_as_published(self, layout: Layout) -> bool:
        """Whether the cut is k-means on K eigenvectors with plain degrees, unless the user says otherwise.

        A named method links a track to its near neighbours, and raised degrees split so long a chain.
        So few neighbours as ``tsc`` has on images make chains too.
        """
        if self.preset == "tsc" and self.preparation.noise == "deflated":
            return True
        return layout.kind == "tracks" and self.preset != "auto"

    def seeks_images(self, layout: Layout) -> bool:
        """Whether the pilot asks if the samples are flattened images."""
        return layout.assumed and self.preparation.noise == "auto" and not self.affine

    def noises(self, layout: Layout, pilot: int) -> dict[str, str | None]:
        """The noise models that a pilot of this many samples compares, each with its refinement."""
        if self.preparation.noise != "auto":
            return {self.preparation.noise: None}
        if layout.kind == "image" and self.affine:
            return {"iid": None, "ipid": None}
        if layout.kind == "image":
            roomy = has_regions(layout)
            return {"iid": "edges" if roomy else None, "ipid-scaled": "ipid-masked" if roomy else None}
        # Each feature's noise is found by regression on the others, which needs enough samples.
        whitened = "whitened" if 2 * layout.size <= pilot else None
        local = [] if layout.kind == "flat" else ["ipid"] if self.affine else ["ipid", "ipid-scaled"]
        return {"none": whitened, "iid": whitened} | dict.fromkeys(local)


Finish = Clustering
