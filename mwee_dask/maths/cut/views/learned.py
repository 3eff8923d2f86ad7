"""A noise model that is learned from the data: what differs between linked samples is noise."""

from dataclasses import dataclass

import numpy as np

from mwee_dask.maths.axes import whitening
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.views.base import View


@dataclass(frozen=True, kw_only=True)
class LearnedFilter(View):
    """Whitens by the covariance of the differences across the links."""

    #: Added to that covariance, as a share of its mean variance. Higher is gentler.
    floor: float
    #: Whether only the leading components of the whitened points are kept.
    leading: bool

    def filter(self, components: np.ndarray, links: Graph, dimensions: int) -> np.ndarray:
        differences = links.degrees[:, None].astype(np.float32) * components - links.matrix @ components
        matrix = whitening(components.T @ differences, self.floor)
        if not self.leading:
            return matrix
        points = components @ matrix
        return matrix @ np.linalg.eigh(points.T @ points)[1][:, ::-1][:, : dimensions + 10]
