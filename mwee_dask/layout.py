"""How the features of one sample are arranged."""

import math
from dataclasses import dataclass, field
from typing import Literal

#: The shortest side of an image that has regions, and so can be masked or described by its edges.
LEAST_SIDE = 6


@dataclass(frozen=True)
class Layout:
    """A sample is a row of ``size`` numbers: an array of ``shape``, flattened in C order.

    ``shape`` is ``(N,)`` for flat vectors and signals, ``(H, W)`` or ``(H, W, channels)`` for
    upright images, and ``(frames, 2)`` for tracks.
    """

    kind: Literal["flat", "signal", "image", "tracks"]
    shape: tuple[int, ...]
    #: Flat only because the user did not say, so the samples may be flattened images.
    assumed: bool = field(default=False, compare=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        if self.kind == "image":
            return "x".join(map(str, self.shape)) + " images"
        return f"tracks of {self.shape[0]} frames" if self.kind == "tracks" else self.kind
