"""The scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mwee_dask.frontends.options import pick
from mwee_dask.job import in_memory
from mwee_dask.job.settings import Finish, Method
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import from_array
from mwee_dask.storage.source import Input


class SubspaceClustering(ClusterMixin, BaseEstimator):
    """Robust subspace clustering. It runs the same stages as ``mwee-dask submit``, and gives the same labels.

    Parameters carry the names and values of the command line's options; ``n_clusters`` is
    ``--clusters`` and ``random_state`` is ``--seed``. An active Dask client is used if there is one.
    Its workers must all reach ``scratch``, a folder or URL for working files, which by default is
    the system's temporary folder.

    Attributes:
        labels_: int32 ``[n]``; -1 for a sample that is zero, constant or wholly missing.
        n_clusters_: The number of clusters, as given or as chosen.
        confidence_: The share of each sample's coefficient weight that lies in its own cluster.
        outlier_score_: The share of each sample that the others leave unexplained.
        coefficients_: Sparse ``[n, n]``; row i expresses sample i.
        noise_map_: With ``noise_maps=True``, uint8 ``[n, N]``: 255 where the loss set an entry aside.
        summary_: What was chosen and measured, as in a stored run's attributes.

    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(size=(40, 3)) @ rng.normal(size=(3, 20)) for _ in range(2)])
    >>> SubspaceClustering(n_clusters=2).fit_predict(X)[[0, 39, 40, 79]].tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        method: str = "auto",
        noise: str = "auto",
        layout: str | None = None,
        affine: bool | None = None,
        dictionary: int | str = "auto",
        nodata: float | None = None,
        order: str | None = None,
        loss: str = "auto",
        penalty: str | None = None,
        alpha: float | None = None,
        lam: float | None = None,
        lambda_rule: str | None = None,
        l1_ratio: float | None = None,
        neighbours: int | None = None,
        exact: bool = False,
        kernel_width: float | None = None,
        width_rule: str = "median",
        window: float | None = None,
        normalise: str = "after",
        project: int | None = None,
        tolerance: float | None = None,
        cut: str = "auto",
        degree_regularisation: float = 0.3,
        noise_maps: bool = False,
        scratch: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        for name, value in list(locals().items()):
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster the samples on the first axis of a NumPy, SciPy sparse, Dask or zarr array, or a data frame."""
        values = self.get_params()
        seed = values["random_state"]
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        values |= {"seed": seed, "clusters": values["n_clusters"]}
        method, finish = pick(Method, values), pick(Finish, values)
        self._fitted = fitted = in_memory.fit(self._input(X, reset=True), method, finish, values["scratch"])
        self.labels_, self.confidence_, self.outlier_score_, _ = fitted.assigned
        self.n_clusters_, self.summary_ = fitted.summary["n_clusters"], fitted.summary
        self.coefficients_, self.noise_map_ = fitted.coefficients, fitted.noise_map
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assign new samples to the clusters, by expressing each in the fitted dictionary."""
        check_is_fitted(self)
        return in_memory.predict(
            self._input(X, reset=False), self._fitted, self.get_params()["scratch"]
        ).labels

    @property
    def affinity_matrix_(self) -> sp.csr_array:
        """``|Z| + |Z|^T``, sparse ``[n, n]``."""
        weights = abs(self.coefficients_)
        return weights + weights.T

    def _input(self, X: Any, reset: bool) -> Input:
        if not hasattr(X, "shape"):
            X = np.asarray(X)
        if len(X.shape) < 2 or 0 in tuple(size for size in X.shape if isinstance(size, int)):
            validate_data(self, X, reset=reset, accept_sparse=True)  # Raises scikit-learn's usual message.
        validate_data(self, X, reset=reset, skip_check_array=True)
        return from_array(X, pick(ReadOptions, self.get_params()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
