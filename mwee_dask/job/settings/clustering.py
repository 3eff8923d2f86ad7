"""What is made from the coefficients."""

import math
import re
from dataclasses import dataclass

from mwee_dask.errors import InputError
from mwee_dask.limits import MAX_CLUSTERS
from mwee_dask.options import Settings, option

REGULARISATION = 0.3


@dataclass(frozen=True)
class Clustering(Settings):
    """Changing any of these reuses the coefficients."""

    clusters: int | str = option(
        "auto",
        f"A number up to {MAX_CLUSTERS:,}, a range MIN:MAX, or auto, which gives 1 for data without groups. "
        "truth is the number of classes in --truth.",
        "K",
        unset="required",
        parameter="n_clusters",
    )
    cut: str = option(
        "auto", "auto compares several cuts; spectral is the papers' one.", choices=("auto", "spectral")
    )
    spatial: str = option(
        "auto",
        "auto lets a cube's neighbouring pixels inform each other, if the scene bears that out.",
        choices=("auto", "none"),
        parameter=False,
    )
    degree_regularisation: float | None = option(
        None,
        "Added to each degree before eigenvectors are taken, as a share of the mean degree.",
        between=(0, 100),
        unset=f"{REGULARISATION}; 0 for a named method on tracks",
    )
    noise_maps: bool = option(
        False, "Also store which entries of each sample were set aside, in one byte each.", predict=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.bounds()
        if not 1 <= low <= high <= MAX_CLUSTERS:
            raise InputError(
                f"--clusters must lie between 1 and {MAX_CLUSTERS:,}, least first, not {self.clusters}"
            )
        object.__setattr__(self, "clusters", low if low == high else str(self.clusters))

    def bounds(self, samples: float = math.inf) -> tuple[int, int]:
        """The least and the most clusters."""
        found = re.fullmatch(r"(\d+)(?::(\d+))?|auto|truth", str(self.clusters))
        if not found:
            raise InputError(
                f"--clusters must be a whole number, auto, truth or MIN:MAX, not {self.clusters!r}"
            )
        low, high = (int(found[1]), int(found[2] or found[1])) if found[1] else (1, MAX_CLUSTERS)
        if low > samples:
            raise InputError(f"cannot make {low:,} clusters of {samples:,} sample{'s' * (samples != 1)}")
        return low, int(min(high, samples))
