"""The parts of a method. None and "auto" leave a choice to the preset or the pilot."""

from dataclasses import dataclass

from mwee_dask.errors import InputError
from mwee_dask.layout import LEAST_SIDE, Layout
from mwee_dask.maths.penalties import PENALTIES
from mwee_dask.options import Settings, option

MAX_EXEMPLARS = 16_384


def has_regions(layout: Layout) -> bool:
    return layout.kind == "image" and min(layout.shape[:2]) >= LEAST_SIDE


@dataclass(frozen=True)
class PreparationSettings(Settings):
    """How samples become the solver's targets and atoms."""

    noise: str = option(
        "auto",
        "The noise model; ipid is the paper's. auto is chosen by a pilot for MWEE-S, and is otherwise none, "
        "except that mwee has ipid for tracks and tsc has deflated for images.",
        choices=(
            "auto",
            "ipid",
            "ipid-scaled",
            "ipid-masked",
            "iid",
            "edges",
            "whitened",
            "deflated",
            "none",
        ),
    )
    despike: bool | None = option(
        None, "Replace spikes before the noise model.", unset="the pilot's with --noise auto, otherwise off"
    )
    window: float | None = option(
        None,
        "The filter's sigma_w squared, for the three ipid models on images and signals.",
        between=(0.2, 1e6),
        unset="features / 1000, at least 1",
    )
    normalise: str = option(
        "after",
        "Scale samples to unit norm after the filter, or before it. Not with --affine.",
        choices=("after", "before"),
    )
    project: int | None = option(None, "Project to this many dimensions after the filter.", between=(2, 1000))


@dataclass(frozen=True)
class LossSettings(Settings):
    """What a residual costs."""

    name: str = option(
        "auto",
        "auto is chosen by the pilot for MWEE-S, and is squared otherwise. Not for tsc.",
        name="loss",
        choices=("auto", "welsch", "squared", "l1"),
    )
    kernel_width: float | None = option(
        None, "The Welsch loss's sigma, in multiples of the residual's scale.", between=(1e-6, 1e6), unset="1"
    )
    width_rule: str = option(
        "median",
        "That scale: from the residual's median, from its mean square, or fixed at 1.",
        choices=("median", "mean", "fixed"),
    )

    def candidates(self) -> list[str]:
        """The losses that the pilot compares. The squared one is Welsch's with an infinitely wide kernel."""
        return ["squared", "welsch"] if self.name == "auto" else [self.name]


@dataclass(frozen=True)
class PenaltySettings(Settings):
    """What coefficients cost. Each option sets the penalty's field of the same name."""

    name: str | None = option(
        None,
        "The penalty on the coefficients. l1_admm is l1 by 200 steps of ADMM, the papers' way for tracks.",
        name="penalty",
        choices=tuple(PENALTIES),
        unset="the method's",
    )
    alpha: float | None = option(
        None,
        "The penalty's strength, free of scale: larger is weaker. Not for tsc.",
        between=(1.01, 1e6),
        unset="the pilot's, or the penalty's",
    )
    lam: float | None = option(
        None, "Lambda itself, the same for all samples. It overrides --alpha.", between=(1e-9, 1e6)
    )
    lambda_rule: str | None = option(
        None,
        "What alpha divides to give lambda for the l1 penalty: the residual, or the largest correlation.",
        choices=("residual", "correlation"),
        unset="the method's",
    )
    l1_ratio: float | None = option(
        None, "Below 1, the l1 penalty becomes an elastic net.", between=(0.01, 1), unset="1"
    )
    neighbours: int | None = option(
        None,
        "The atoms open to each sample in tsc, lsr, cass and l1_admm.",
        between=(1, 4096),
        unset="the penalty's",
    )
    exact: bool = option(
        False, "CASS in its exact form, for data without noise. It takes no loss, alpha or lambda."
    )
    tolerance: float | None = option(
        None,
        "How nearly the optimality conditions must hold. Not for tsc or l1_admm.",
        between=(1e-6, 1),
        unset="the penalty's",
    )


@dataclass(frozen=True)
class DictionarySettings(Settings):
    """Which samples the others are expressed in."""

    size: str | int = option(
        "auto",
        "full (the paper's method); indexed, which opens to each sample the few that an index finds; or "
        f"2 to {MAX_EXEMPLARS:,} exemplars. auto depends on the data, never on the cluster.",
        "SIZE",
        name="dictionary",
    )

    def __post_init__(self) -> None:
        if self.size not in ("auto", "full", "indexed"):
            if not (str(self.size).isdecimal() and 2 <= int(self.size) <= MAX_EXEMPLARS):
                wanted = f"auto, full, indexed or a number of exemplars from 2 to {MAX_EXEMPLARS}"
                raise InputError(f"--dictionary must be {wanted}, not {self.size!r}")
            object.__setattr__(self, "size", int(self.size))
