"""The options of ``generate``."""

from dataclasses import dataclass

from mwee_dask.options import Settings, option


@dataclass(frozen=True)
class RecipeSettings(Settings):
    samples: int = option(1000, "How many.", "N")
    shape: str = option(
        "48x42", "HxW for uint8 images under uneven lighting, or a length for float32 vectors.", "SHAPE"
    )
    subspaces: int = option(5, "The number of classes.", "K")
    dimension: int = option(9, "Each subspace's dimension.", "D")
    occlusion: float = option(0.0, "The share of each image that is hidden.", "SHARE")
    noise: float = option(0.05, "The noise, relative to the signal.")
    seed: int = option(0, "Seeds every random choice.")
