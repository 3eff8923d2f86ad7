"""The state of a block of subproblems (22) while they are solved."""

from dataclasses import dataclass, fields

import numpy as np

from mwee_dask.maths.solve.losses import SQUARED, Loss, reweight_block


@dataclass
class Subproblems:
    """One row for each of the b samples that are not finished yet."""

    #: Each sample's position in the block.
    rows: np.ndarray
    #: float32 ``[b, N]``, 0 where missing.
    targets: np.ndarray
    #: Booleans ``[b, N]``, or ``[b, 0]`` if nothing is missing.
    observed: np.ndarray
    #: int32 ``[b]``: the atom that is the sample itself or its copy, which it may not use; -1 for none.
    own: np.ndarray
    #: The working sets: int32 atom numbers ``[b, w]`` with -1 after the last, and float64 coefficients.
    index: np.ndarray
    values: np.ndarray
    #: float32 ``[b, N]``: the residual times its half-quadratic weights. Its correlation with an atom
    #: is minus the loss's derivative along that atom.
    weighted_residual: np.ndarray
    #: The loss's width, the penalty's strength, and the multiplier of the affine constraint.
    width: np.ndarray
    lam: np.ndarray
    multiplier: np.ndarray
    #: How far from optimal each sample is within its working set, relative to ``lam``.
    violation: np.ndarray
    #: The plain squared norm of the residual.
    misfit: np.ndarray

    @classmethod
    def start(
        cls, targets: np.ndarray, observed: np.ndarray | None, own: np.ndarray, loss: Loss
    ) -> "Subproblems":
        """Subproblems at z = 0, with the weights that the samples themselves give."""
        b = len(targets)
        targets = np.require(targets, np.float32, ["C", "W"])
        observed = np.empty((b, 0), bool) if observed is None else np.ascontiguousarray(observed)
        width = np.ones(b)
        if loss.kind == SQUARED and not observed.size:
            weighted = targets.copy()
        else:
            weighted = reweight_block(loss, targets, observed, width, True)
            weighted *= targets
        index, values = np.empty((b, 0), np.int32), np.empty((b, 0))
        own = own.astype(np.int32)
        zeros = (np.zeros(b) for _ in range(4))
        return cls(np.arange(b), targets, observed, own, index, values, weighted, width, *zeros)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, keep: np.ndarray | slice) -> "Subproblems":
        """Some of the samples. A slice gives views, so changes made in place reach this block."""
        return Subproblems(*(getattr(self, field.name)[keep] for field in fields(self)))
