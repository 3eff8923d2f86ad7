"""The scikit-learn estimator."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field, make_dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mwee_dask.errors import ClusteringWarning, InputError, JobError
from mwee_dask.job import in_memory
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.verdict import unlike_the_fitted
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers.labels import Labels, attach
from mwee_dask.storage.readers.memory import open_memory
from mwee_dask.storage.source import Input

_OPTIONS = [one for kind in (Clustering, Method, ReadOptions) for one in kind.options() if one.parameter]
#: Each option's name as a parameter.
_PARAMETERS = {one.name: one.parameter if isinstance(one.parameter, str) else one.name for one in _OPTIONS}
#: An option in a message, and the word after it, which may be its value.
_OPTION = re.compile(r"(?<!\S)--([a-z][a-z0-9-]*)(?: ([\w-]+))?")
_VALUE = re.compile("|".join([r"\d+(x\d+)*|flat|fill", *(v for one in _OPTIONS for v in one.choices)]))


def _constructor() -> Callable[..., None]:
    """An ``__init__`` that only stores its parameters, as scikit-learn asks: the options, and ``scratch``."""
    declared = {_PARAMETERS[one.name]: (one.annotation, one.default) for one in _OPTIONS}
    declared["random_state"] = (int | np.random.RandomState | None, Method().seed)
    declared["scratch"] = (str | None, None)
    members = [
        (name, annotation, field(default=default, kw_only=name != "n_clusters"))
        for name, (annotation, default) in declared.items()
    ]
    # The estimator is no dataclass itself: Dask would rebuild one from its fields, without its fit.
    return vars(make_dataclass("SubspaceClustering", members))["__init__"]


class SubspaceClustering(ClusterMixin, BaseEstimator):
    """Robust subspace clustering. It runs the same stages as ``mwee-dask submit``, and gives the same labels.

    Parameters carry the names and values of the command line's options; ``n_clusters`` is
    ``--clusters`` and ``random_state`` is ``--seed``. An active Dask client is used if there is one.
    Its workers must all reach ``scratch``, a folder or URL for working files, which by default is
    the system's temporary folder.

    Attributes:
        labels_: int32 ``[n]``; -1 for a sample that is zero, constant or wholly missing.
        n_clusters_: The number of clusters, as given or as chosen.
        cluster_names_: With ``known``, the class that each label stands for, or "" for a new one.
        verdict_: How far to trust the labels: ``grade``, ``expected_accuracy``, ``reasons`` and ``advice``.
        levels_: The numbers of clusters that the data supports, best first.
        confidence_: The estimated chance that each label is right.
        outlier_score_: The share of each sample that the others leave unexplained.
        cluster_centers_: ``[K, N]``: each cluster's mean in X's units; of a large X, over a pool of samples.
        coefficients_: Sparse ``[n, n]``; row i expresses sample i.
        noise_map_: With ``noise_maps=True``, uint8 ``[n, N]``: 255 where an entry was set aside.
        summary_: What was chosen and measured, as in a stored run's attributes.

    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(size=(40, 3)) @ rng.normal(size=(3, 20)) for _ in range(2)])
    >>> SubspaceClustering(n_clusters=2).fit_predict(X)[[0, 39, 40, 79]].tolist()
    [0, 0, 1, 1]
    """

    __init__ = _constructor()
    scratch: str | None

    def fit(self, X: Any, y: Any = None, *, known: Any = None) -> Self:
        """Cluster the samples on the first axis of a NumPy, sparse, Dask or zarr array, or a data frame.

        ``y`` is ignored. ``known`` has the class of some samples, and -1, NaN, None or "" for the others.
        """
        seed = self._options()["seed"]
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        with self._naming_parameters():
            values = self._options() | {"seed": seed}
            method, clustering = Method.from_options(values), Clustering.from_options(values)
            fitted = in_memory.fit(self._input(X, True, known), method, clustering, self.scratch)
        self._trained, self._tree, self._leaves = fitted.trained, fitted.tree, fitted.assigned.leaves
        self.labels_ = fitted.assigned.labels
        self.n_clusters_ = fitted.summary["n_clusters"]
        self.cluster_names_ = fitted.summary.get("cluster_names")
        self.confidence_ = fitted.assigned.confidence
        self.outlier_score_ = fitted.assigned.outlier_score
        self.cluster_centers_ = fitted.means
        self.coefficients_ = fitted.coefficients
        self.noise_map_ = fitted.noise_map
        self.summary_ = fitted.summary
        self.verdict_, self.levels_ = fitted.summary["verdict"], fitted.summary["levels"]
        if self.verdict_["grade"] == "poor":
            told = " ".join(["The clustering is poor.", self.verdict_["reasons"][0], "See verdict_."])
            warnings.warn(told, ClusteringWarning, stacklevel=2)
        return self

    def labels_at(self, n_clusters: int) -> np.ndarray:
        """Labels for this many clusters, with no new fit. The levels nest, and include ``labels_``."""
        check_is_fitted(self, "labels_")
        assert self._tree
        return self._tree.labels_at(n_clusters, self._leaves)

    def predict(self, X: Any, *, reject: bool = False) -> np.ndarray:
        """Assign new samples to the clusters, by expressing each in the fitted dictionary.

        With ``reject``, a sample that fits no cluster gets -1. Without it, many such samples give a warning.
        """
        predicted = self._predicted(X, reject)
        if not reject and (reason := unlike_the_fitted(predicted.summary)):
            warnings.warn(f"{reason} reject=True gives them -1.", ClusteringWarning, stacklevel=2)
        return predicted.labels

    def score_samples(self, X: Any) -> np.ndarray:
        """Higher for new samples that fit a cluster. The fitted ones have a mean of 0 and a spread near 1."""
        return self._predicted(X, False).resemblance

    def _predicted(self, X: Any, reject: bool) -> in_memory.Predicted:
        check_is_fitted(self, "labels_")
        with self._naming_parameters():
            return in_memory.predict(self._input(X, False), self._trained, self.scratch, reject)

    @property
    def affinity_matrix_(self) -> sp.csr_array:
        """``|Z| + |Z|^T``, sparse ``[n, n]``."""
        check_is_fitted(self, "labels_")
        weights = abs(self.coefficients_)
        return weights + weights.T

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, parameter) for name, parameter in _PARAMETERS.items()}

    def _input(self, X: Any, reset: bool, known: Any = None) -> Input:
        if not hasattr(X, "shape"):
            X = np.asarray(X)
        if len(X.shape) < 2 or 0 in tuple(size for size in X.shape if isinstance(size, int)):
            validate_data(self, X, reset=reset, accept_sparse=True)  # Raises scikit-learn's usual message.
        validate_data(self, X, reset=reset, skip_check_array=True)
        data = open_memory(X, ReadOptions.from_options(self._options()))
        if known is not None:
            values = known.to_numpy(object, na_value=None) if hasattr(known, "isna") else np.asarray(known)
            attach(Labels.of(values), data, "known", "-1")
        return data

    @contextmanager
    def _naming_parameters(self) -> Iterator[None]:
        """The layers below speak of options. Their messages get the names that the caller wrote."""

        def parameter(found: re.Match[str]) -> str:
            name, word = _PARAMETERS.get(found[1], found[1].replace("-", "_")), found[2]
            if word and (word == str(vars(self).get(name)) or _VALUE.fullmatch(word)):
                return f"{name}={word if word.isdecimal() else repr(word)}"
            return f"{name} {word}" if word else name

        try:
            yield
        except (InputError, JobError) as error:
            message = str(error).replace(" or --feature-axis", "")
            message = message.replace("cannot see the run at", "cannot see the folder that scratch sets,")
            error.args = (_OPTION.sub(parameter, message),)
            raise

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
