"""The cut for the tracks of rigid bodies."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mwee_dask.job.model import model_of
from mwee_dask.job.planning.grid import DENSE_TRACKS
from mwee_dask.job.stages.driver import Driver
from mwee_dask.maths.cut.cluster_count import find_levels
from mwee_dask.maths.cut.graph import Graph
from mwee_dask.maths.cut.pool import POWERS
from mwee_dask.maths.cut.spectral import affinity


class MotionCut(NamedTuple):
    #: For each atom; -1 for one that the cut did not reach.
    labels: np.ndarray
    #: From 0 to 1: how far the candidates agree on each atom's label.
    support: np.ndarray
    affinity: sp.csr_array
    evidence: dict[str, Any]


def cut_motions(
    driver: Driver, coefficients: sp.csr_array, bounds: tuple[int, int], rng: np.random.Generator
) -> MotionCut:
    from mwee_dask.maths.cut.motion import cut_tracks

    model, clusters = model_of(driver.job), bounds[0]
    if bounds[0] < bounds[1]:
        levels = find_levels(
            [Graph(affinity(coefficients, power)) for power in POWERS.values()], rng, map, False
        )
        clusters = int(np.clip(levels[0].clusters if levels else 1, *bounds))
    atoms = np.sort(rng.permutation(len(model.atom_rows))[:DENSE_TRACKS])
    fitted = model.preparation.fitted
    rows = model.files.read(atoms) @ fitted["basis"] if "basis" in fitted else model.files.read(atoms)
    tracks = (rows + fitted["centre"] / fitted["scale"]).reshape(len(atoms), -1, 2)
    labels = np.full(len(model.atom_rows), -1)
    labels[atoms] = cut_tracks(tracks, coefficients[atoms][:, atoms], clusters, rng)[0]
    return MotionCut(labels, np.ones(len(labels)), affinity(coefficients), {"name": "rigid motions"})
