"""What the solver asks of a penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from mwee_dask.maths.solve.dictionary import Candidates, Dictionary
from mwee_dask.maths.solve.gram import Gram
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.products import squared_residuals
from mwee_dask.maths.solve.subproblems import Subproblems


@dataclass(frozen=True, kw_only=True)
class Penalty(ABC):
    """A penalty owns its candidate rule, its inner solver and its optimality test.

    Each round, the solver calls ``candidates``, retires the samples whose ``violation`` is within
    ``tolerance``, lets the others ``admit`` their candidates, and calls ``minimise``. The first round
    retires nobody. A subclass's fields are set from the job's options of the same names.
    """

    #: The strength, free of the data's scale: a larger alpha is a weaker penalty.
    alpha: float = 20.0
    #: The strength lambda itself, for every sample. It overrides ``alpha``.
    lam: float | None = None
    #: Coefficients sum to 1.
    affine: bool = False
    tolerance: float = 0.02

    #: The values of alpha, in rising order, that a pilot may try. If there are none, the default stays.
    alphas: ClassVar[tuple[float, ...]] = ()
    #: How many of each sample's largest coefficients are stored.
    stored: ClassVar[int] = 256

    @property
    def usual_alpha(self) -> float:
        """Where a pilot starts."""
        return self.alpha

    @abstractmethod
    def working_set(self, atoms: int, features: int) -> int:
        """The usual size of one sample's working set with this many atoms, for planning memory."""

    def is_exact(self, atoms: int, features: int) -> bool:
        """Whether the whole of a dictionary of this size is open to each sample."""
        return True

    def scratch_bytes(self, atoms: int, features: int) -> int:
        """What ``minimise`` needs however few samples it is given."""
        return 4 * features * self.working_set(atoms, features)

    def uses_gram(self, loss: Loss, features: int) -> bool:
        """Whether `shortcut` can use the dictionary's Gram matrix."""
        return False

    def shortcut(self, block: Subproblems, dictionary: Dictionary, loss: Loss, rounds: int) -> bool:
        """Solve the whole block in one call, if there is a way, and say whether it was done."""
        return False

    def _gram(self, block: Subproblems, dictionary: Dictionary, loss: Loss) -> Gram | None:
        """The dictionary's Gram matrix, if it has one that serves this block."""
        serves = self.uses_gram(loss, block.targets.shape[1]) and not block.observed.size
        return dictionary.gram if serves else None

    @abstractmethod
    def candidates(self, block: Subproblems, dictionary: Dictionary, loss: Loss, first: bool) -> Candidates:
        """The atoms that should join each working set."""

    def violation(self, block: Subproblems, found: Candidates) -> np.ndarray:
        """How far each sample is from optimal over the whole dictionary."""
        return block.violation

    def admit(self, block: Subproblems, found: Candidates) -> None:
        """Make the next working sets: the atoms in use, and then the candidates."""
        index = np.hstack([np.where(block.values != 0, block.index, -1), found.index])
        values = np.hstack([block.values, np.zeros(found.index.shape)])
        if block.index.size:
            order = np.argsort(index < 0, axis=1, kind="stable")[:, : max(1, (index >= 0).sum(axis=1).max())]
            index, values = np.take_along_axis(index, order, 1), np.take_along_axis(values, order, 1)
        block.index, block.values = np.ascontiguousarray(index), np.ascontiguousarray(values)

    @abstractmethod
    def minimise(
        self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray, loss: Loss, turn: int
    ) -> None:
        """Run Algorithm 1 on the working sets ``atoms[slots]``, in round ``turn`` (from 0).

        Update the block's ``values``, ``weighted_residual`` and ``violation`` in place. Its ``width``
        and ``lam`` may adapt at first, and must then stay fixed so that the objective falls.
        """

    def measure_misfit(self, block: Subproblems, atoms: np.ndarray, slots: np.ndarray) -> None:
        """Fill the block's ``misfit``, after `minimise`."""
        squared_residuals(block.targets, block.observed, atoms, slots, block.values, block.misfit)

    def links(self, coefficients: sp.csr_array) -> sp.csr_array:
        """The coefficients from which the affinity is made."""
        return coefficients
