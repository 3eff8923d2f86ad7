"""The bounded set of samples on which the cut is chosen, and its graphs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mwee_dask.maths.cut.graph import Graph, blend
from mwee_dask.maths.cut.neighbours import GRAPHS
from mwee_dask.maths.cut.spectral import affinity
from mwee_dask.maths.cut.views import VIEWS
from mwee_dask.maths.cut.views.base import Projection, Rows, Scaling
from mwee_dask.maths.penalties.l1 import L1
from mwee_dask.maths.sketches import unit_rows
from mwee_dask.maths.solve.dictionary import HeldDictionary
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.solver import solve

#: Like the built-in ``map``, but perhaps on several threads.
Mapper = Callable[[Callable, Iterable], Iterable[Any]]
#: The views that read the input and suit it, by name, each with the pool's scaled rows.
Scaled = dict[str, tuple[Scaling, Rows]]
#: The affinity is built twice, from these powers of |Z|. The soft one averages over noisy links;
#: the sharp one keeps to the strongest, which suits densely sampled, curved clusters.
POWERS = {"soft": 0.5, "sharp": 1.5}


def express(rows: np.ndarray) -> dict[str, Graph]:
    """The coefficients' graphs of a few rows on their own, from a plain lasso."""
    rows, penalty = unit_rows(rows), L1(alpha=8, lambda_rule="residual")
    dictionary, own = HeldDictionary(rows, with_gram=True), np.arange(len(rows))
    coefficients = solve(rows, dictionary, Loss.named("squared"), penalty, own=own, max_rounds=2).coefficients
    return {name: Graph(affinity(coefficients, power)) for name, power in POWERS.items()}


class Source(NamedTuple):
    """The principal components of the pool's prepared samples or, with a ``scaling``, of its input."""

    scaling: Scaling | None
    projection: Projection
    components: np.ndarray


class Seen(NamedTuple):
    """The pool in one view. ``scaling`` is None for a view of the prepared samples."""

    scaling: Scaling | None
    projection: Projection
    points: np.ndarray
    graph: Graph


@dataclass(frozen=True)
class Pool:
    #: The prepared samples' sketches.
    sketches: np.ndarray
    #: The coefficients' graphs, by name.
    links: dict[str, Graph]
    #: Reads the input when it is first needed. None for a method that uses its coefficients alone.
    scaled: Callable[[], Scaled] | None
    map: Mapper = map

    @property
    def size(self) -> int:
        return len(self.sketches)

    def take(self, nodes: np.ndarray, links: dict[str, Graph] | None = None) -> "Pool":
        """Some of the nodes, by default with their links to each other."""
        whole = self.scaled
        scaled = whole and (lambda: {name: (how, rows[nodes]) for name, (how, rows) in whole().items()})
        links = links or {name: graph.among(nodes) for name, graph in self.links.items()}
        return Pool(self.sketches[nodes], links, scaled, self.map)

    @cached_property
    def sources(self) -> dict[str | None, Source]:
        """By the name of the view that reads them; the prepared samples are under None."""

        def reduced(source: tuple[Scaling | None, Rows]) -> Source:
            projection = Projection.principal(source[1])
            return Source(source[0], projection, projection(source[1]))

        rows: dict = {None: (None, self.sketches)} | (self.scaled() if self.scaled else {})
        return dict(zip(rows, self.map(reduced, rows.values()), strict=True))

    def views(self, clusters: int) -> dict[str, Seen]:
        """Each view that suits the samples, made for about this many clusters."""
        if not self.scaled:
            return {}
        sources, links = self.sources, blend(list(self.links.values()), np.ones(len(self.links)))

        def seen(name: str) -> Seen:
            view = VIEWS[name]
            scaling, projection, points = sources[name if view.reads_input else None]
            if (matrix := view.filter(points, links, max(2 * clusters, 10))) is not None:
                projection, points = projection.then(matrix), points @ matrix
            projection = projection.normalising(points) if view.unit else projection
            points = projection.finished(points)
            return Seen(scaling, projection, points, Graph(GRAPHS[view.graph](points, self.size / clusters)))

        names = [name for name, view in VIEWS.items() if name in sources or not view.reads_input]
        return dict(zip(names, self.map(seen, names), strict=True))
