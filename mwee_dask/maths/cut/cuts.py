"""Step 4 of Algorithm 2: cut a bounded pool of the samples, and carry its labels to the atoms."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.cut.assignment import Cut, Guide, Labelled, follow, voted_labels
from mwee_dask.maths.cut.cluster_count import Level, peaks
from mwee_dask.maths.cut.communities import in_order, polish
from mwee_dask.maths.cut.confidence import GUESSING, offset_of
from mwee_dask.maths.cut.decision import Decision, Request, count_clusters, decide
from mwee_dask.maths.cut.graph import Graph, contracted, from_edges
from mwee_dask.maths.cut.known import steered
from mwee_dask.maths.cut.outliers import TRUSTED
from mwee_dask.maths.cut.partitions import membership, spread
from mwee_dask.maths.cut.pool import Mapper, Pool, Scaled
from mwee_dask.maths.cut.refit import refitted
from mwee_dask.maths.cut.score import separation
from mwee_dask.maths.cut.spectral import affinity, embed, spectral_labels
from mwee_dask.maths.cut.structure import has_structure
from mwee_dask.maths.cut.subspaces import Subspaces, refit
from mwee_dask.maths.cut.tree import split_tree
from mwee_dask.maths.top_k import top_k_sparse

#: The links that a node keeps when it stands for several atoms.
_LINKS = 16
#: A view guides the samples if its neighbours mislabel at most this share of what the links do.
_BETTER = 0.5
_LISTED_CANDIDATES = 12


def pool_size(clusters: int) -> int:
    return max(4096, 12 * clusters)


@dataclass(frozen=True)
class Nodes:
    """The pool's samples. Each is an atom, or a copy of one but for its scale."""

    atoms: np.ndarray
    sketches: np.ndarray
    #: The share of each one's energy that its coefficients account for.
    explained: np.ndarray
    scaled: Callable[[], Scaled] | None
    map: Mapper

    def pool(self, graphs: dict[str, sp.csr_array]) -> tuple[Pool, np.ndarray]:
        """With the atoms' graphs drawn together on the nodes, and each atom's node or -1."""
        distinct, firsts, places = np.unique(self.atoms, return_index=True, return_inverse=True)
        sharp, size = list(graphs.values())[-1], len(self.atoms)
        groups = np.full(sharp.shape[0], -1)
        groups[distinct] = np.arange(len(distinct))
        groups = spread(sharp, groups)
        reached, links = np.flatnonzero(groups >= 0), {}
        for name, matrix in graphs.items():
            if len(distinct) < len(groups):
                edges = contracted(Graph(matrix).among(reached).edges, groups[reached])
                matrix = affinity(top_k_sparse(from_edges(edges).matrix, _LINKS))
            if not np.array_equal(places, np.arange(size)):  # A copy has the links of its atom.
                matrix = matrix[places] @ membership(firsts, size)
                matrix = matrix + matrix.T
            links[name] = Graph(sp.csr_array(matrix))
        return Pool(self.sketches, links, self.scaled, self.map), np.where(groups >= 0, firsts[groups], -1)


def best_cut(graphs: dict[str, sp.csr_array], nodes: Nodes, request: Request, robust: bool) -> Cut:
    """The ensemble's cut of the atoms' ``graphs``. ``robust`` says whether they came from a robust loss."""
    (pool, anchors), rng = nodes.pool(graphs), request.rng
    decision = decide(pool, nodes.explained, request)
    choice, part = decision.choice, decision.pool
    labels, clusters = choice.labels, int(choice.labels.max()) + 1
    fit = refitted(choice, part, robust, rng)
    clear = bool(request.known or choice.separation > 1 or (fit and fit.clear))
    structured = clear or has_structure(part, clusters, rng)
    levels = peaks(decision.all_levels(rng)) if structured else []
    if not structured and request.bounds[0] == 1:
        evidence = {"name": "one cluster", "structured": False}
        return given_cut(np.zeros(len(anchors), np.int32), graphs["soft"], nodes, evidence)

    places = np.full(pool.size, -1)
    places[decision.nodes] = np.arange(part.size)
    places = np.where(anchors >= 0, places[decision.originals[anchors]], -1)
    labels = fit.labels if fit else labels
    if request.known:
        components = [source.components for source in part.sources.values()][:2] if choice.views else []
        labels, support = steered(
            choice.graph, labels, request.known.at(places), request.is_exact, components
        )
        fit = None
    elif fit and fit.clear:  # The graphs' candidates were all wrong, so their votes say nothing.
        support = fit.subspaces.margins(part.sketches)
    else:
        support = choice.support(labels)
    leaves, parents = split_tree(choice.graph, labels)
    labelled = Labelled(labels, support, leaves)
    evidence = _evidence(decision, levels, bool(fit)) | {"structured": structured}
    trust = np.ones(len(anchors))
    if decision.typical is not None:  # Otherwise, atoms are a class, however untypical.
        suspect = ~np.isin(np.arange(pool.size), decision.nodes)
        trust = (np.clip(decision.typical / TRUSTED, 0, 1) / (1 + suspect))[anchors] * (anchors >= 0)
    in_pool = (places >= 0) & np.isin(np.arange(len(anchors)), nodes.atoms)
    atoms = _carried(graphs["soft"], labelled.take(places), in_pool, roots_of(labelled), bool(fit))
    return Cut(
        atoms,
        in_pool if fit else atoms.labels >= 0,
        trust,
        fit.subspaces if fit else Subspaces.fit(part.sketches, labels),
        parents,
        roots_of(labelled),
        offset_of(labels) if structured else GUESSING,
        bool(fit),
        None if fit else _guide(decision, labelled),
        evidence,
    )


def plain_cut(graphs: dict[str, sp.csr_array], graph: sp.csr_array, nodes: Nodes, request: Request) -> Cut:
    """The papers' cut of ``graph``: k-means on the first K eigenvectors. ``graphs`` give K if it is open."""
    clusters, levels = count_clusters(nodes.pool(graphs)[0], request)
    clusters = min(clusters, graph.shape[0])
    values, vectors = embed(graph, min(graph.shape[0], clusters + 8), request.regularisation, request.rng)
    labels = spectral_labels(vectors[:, :clusters], clusters, request.rng)
    evidence = {"name": f"{clusters} eigenvectors", "eigenvalues": values.tolist()}
    evidence["levels"] = list(map(asdict, peaks(levels)))
    return given_cut(labels, graph, nodes, evidence, request=request)


def given_cut(
    labels: np.ndarray,
    matrix: sp.csr_array,
    nodes: Nodes,
    evidence: dict[str, Any],
    support: np.ndarray | None = None,
    request: Request | None = None,
) -> Cut:
    """A cut with these labels for the atoms, of which some may be -1, and their affinity.

    Without ``support`` from several candidates, a label is judged by the share of its links that agree.
    """
    reached = np.flatnonzero(labels >= 0)
    graph, theirs, places = Graph(matrix).among(reached), in_order(labels[reached]), np.full(len(labels), -1)
    places[reached] = np.arange(len(reached))
    agreeing = 1 - graph.leaving(theirs) / graph.degrees if support is None else support[reached]
    if request and request.known:
        theirs, agreeing = steered(graph, theirs, request.known.at(places), request.is_exact, [])
    leaves, parents = split_tree(graph, theirs)
    labelled = Labelled(theirs, agreeing.clip(0, 1), leaves)
    atoms = labelled.take(places)
    seen = atoms.labels[nodes.atoms] >= 0
    subspaces = refit(nodes.sketches[seen], atoms.labels[nodes.atoms[seen]])[1]
    evidence = {"structured": True, "levels": [], "separation": separation(graph, theirs)} | evidence
    offset = offset_of(theirs) if evidence["structured"] else GUESSING
    settled, trust = labels >= 0, np.ones(len(labels))
    return Cut(atoms, settled, trust, subspaces, parents, roots_of(labelled), offset, evidence=evidence)


def roots_of(labelled: Labelled) -> np.ndarray:
    roots = np.full(labelled.labels.max() + 1, labelled.leaves.max())
    np.minimum.at(roots, labelled.labels, labelled.leaves)
    return roots


def _carried(
    matrix: sp.csr_array, atoms: Labelled, in_pool: np.ndarray, roots: np.ndarray, fixed: bool
) -> Labelled:
    """The atoms that are not in the pool, or were left out of its cut, follow their own links."""
    if in_pool.all():
        return atoms
    labels = spread(matrix, atoms.labels)
    if not fixed and len(np.unique(labels[reached := np.flatnonzero(labels >= 0)])) == len(roots):
        labels[reached] = polish(Graph(matrix).among(reached), labels[reached])
    kept = in_pool & (labels == atoms.labels)
    followed = follow(matrix, labels, atoms, roots)
    support = np.where(kept, atoms.support, followed.support)
    return Labelled(labels, support, np.where(kept, atoms.leaves, followed.leaves))


def _guide(decision: Decision, labelled: Labelled) -> Guide | None:
    choice, clusters = decision.choice, int(labelled.labels.max()) + 1
    mistakes = {
        name: np.count_nonzero(voted_labels(graph.matrix, labelled, clusters) != labelled.labels)
        for name, graph in choice.graphs.items()
    }
    best = min(choice.views, key=mistakes.__getitem__, default=None)
    if best is None or mistakes[best] >= _BETTER * min(mistakes[name] for name in decision.pool.links):
        return None
    seen = choice.views[best]
    return Guide(seen.scaling, seen.projection, seen.points, labelled)


def _evidence(decision: Decision, levels: list[Level], was_refitted: bool) -> dict[str, Any]:
    choice, whole = decision.choice, len(decision.originals)
    copies = whole - len(np.unique(decision.originals))
    return {
        "name": next(iter(choice.scores)) + ", refitted" * was_refitted,
        "scores": {name: round(choice.scores[name], 2) for name in list(choice.scores)[:_LISTED_CANDIDATES]},
        "graphs": dict(zip(choice.graphs, choice.weights.round(3).tolist(), strict=True)),
        "separation": choice.separation,
        "levels": list(map(asdict, levels)),
        "pool": whole,
        "near_copies": copies,
        "set_aside": whole - copies - len(decision.nodes),
    }
