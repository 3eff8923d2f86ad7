"""The few leading principal components, where the differences between classes lie."""

import numpy as np

from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.views.base import View


class Principal(View):
    def filter(self, components: np.ndarray, links: Graph, dimensions: int) -> np.ndarray:
        return np.eye(components.shape[1], dtype=np.float32)[:, :dimensions]
