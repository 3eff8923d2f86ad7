import doctest
import gc
import inspect
import pickle
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from mwee_dask import SubspaceClustering
from mwee_dask.frontends import estimator
from mwee_dask.job import in_memory
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.storage.memory_folder import MemoryFolder
from tests.frontends.stored_runs import command, saved, submitted, subspaces

X, CLASSES = subspaces()


def pinned(n_clusters=3, **more):
    return SubspaceClustering(n_clusters, noise="none", loss="squared", alpha=8, **more)


@pytest.fixture(scope="module")
def labels():
    labels = pinned().fit_predict(X)
    assert adjusted_rand_score(CLASSES, labels) == 1
    return labels


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@parametrize_with_checks([SubspaceClustering()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_docstrings_example():
    assert doctest.testmod(estimator) == (0, 3)


def test_each_setting_is_a_parameter_with_the_same_default():
    parameters = inspect.signature(SubspaceClustering).parameters
    for field in Method.options() + Clustering.options():
        name = {"clusters": "n_clusters", "seed": "random_state"}.get(field.name, field.name)
        if name == "spatial":  # An array of samples has no grid.
            assert name not in parameters
        else:
            assert parameters[name].default == field.default


def test_pipeline_clone_and_pickle():
    pipeline = clone(make_pipeline(MaxAbsScaler(), pinned())).fit(X[::2])
    revived = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(revived.predict(X[1::2]), pipeline[-1].labels_)
    assert adjusted_rand_score(CLASSES[::2], revived[-1].labels_) == 1


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        sp.csr_array,
        sp.csc_matrix,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: da.from_array(X, chunks=(17, 5)),
        lambda X: (rows := da.from_array(X, chunks=40))[rows[:, 0] < 1e9],
        lambda X: zarr.create_array({}, data=X, chunks=(16, 24)),
    ],
)
def test_containers_give_the_same_labels_and_leave_no_files(labels, convert, temporary):
    model = pinned().fit(convert(X))
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(convert(X)), labels)
    assert not list(temporary.iterdir())


def test_the_input_is_never_modified():
    dense, sparse = X.copy(), sp.csr_array(X[:, ::-1])
    dense[3, 4], dense[7, 1] = np.nan, -99
    sparse.indices, sparse.has_sorted_indices = 23 - sparse.indices, False
    before = pickle.dumps((dense, sparse.data, sparse.indices))
    for samples in (dense, sparse):
        SubspaceClustering(3, nodata=-99, noise_maps=True).fit(samples).predict(samples)
    assert pickle.dumps((dense, sparse.data, sparse.indices)) == before


@pytest.mark.parametrize("dictionary", ["auto", 40])
def test_it_agrees_with_the_command_line(tmp_path, dictionary):
    images = subspaces(4, 40, (8, 6), dimension=6)[0]
    images += np.random.default_rng(1).normal(size=images.shape).astype(np.float32)
    source = saved(tmp_path / "in.zarr", samples=images[::2])
    run = submitted(
        source, tmp_path / "run", "--clusters", 4, "--seed", 7, "--dictionary", dictionary, "--noise-maps"
    )
    assert (
        command(
            "predict", run.location, saved(tmp_path / "new.zarr", x=images[1::2]), "--out", tmp_path / "next"
        )
        == 0
    )
    for samples in (images[::2], zarr.open_array(source / "samples", mode="r")):
        model = SubspaceClustering(4, random_state=7, dictionary=dictionary, noise_maps=True).fit(samples)
        np.testing.assert_array_equal(model.labels_, run.labels)
        np.testing.assert_array_equal(model.confidence_, run.confidence)
        np.testing.assert_array_equal(model.noise_map_, run.noise_map[:])
        np.testing.assert_array_equal(model.coefficients_.toarray(), run.coefficients.toarray())
        np.testing.assert_array_equal(
            model.predict(images[1::2]), zarr.open_group(tmp_path / "next")["labels"][:]
        )
    assert (model.affinity_matrix_ != model.affinity_matrix_.T).nnz == 0


def test_an_active_client_does_the_work(labels, tmp_path):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster,
        Client(cluster) as client,
    ):
        model = pinned(scratch=tmp_path).fit(da.from_array(X, chunks=30))
        np.testing.assert_array_equal(model.labels_, labels)
        np.testing.assert_array_equal(model.predict(X), labels)
        assert any("solve_block" in name for name in cluster.scheduler.task_prefixes)
        # In a task, it must not wait for the only thread.
        np.testing.assert_array_equal(client.submit(pinned().fit_predict, X).result(timeout=30), labels)
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(model.predict(X), labels)


def test_threads_do_not_disturb_each_other_or_blas(labels):
    inputs, shared = [subspaces(seed=seed)[0] for seed in range(8)], pinned().fit(X)
    alone = [pinned().fit(samples).confidence_ for samples in inputs]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        found = list(pool.map(lambda samples: (pinned().fit(samples).confidence_, shared.predict(X)), inputs))
        assert threadpool_info() == before
    for (confidence, predicted), expected in zip(found, alone, strict=True):
        np.testing.assert_array_equal(confidence, expected)
        np.testing.assert_array_equal(predicted, labels)


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_stays_in_memory(monkeypatch, fails):
    folders = []

    def watched():
        folders.append(weakref.ref(folder := MemoryFolder()))
        return folder

    monkeypatch.setattr(in_memory, "MemoryFolder", watched)
    samples = np.tile(X[:2], (20, 1)) if fails else X.copy()
    reference, model = weakref.ref(samples), pinned()
    if fails:
        with pytest.raises(ValueError, match="distinct samples"):
            model.fit(samples)
    else:
        model.fit(samples).predict(samples)
    del samples
    gc.collect()
    assert reference() is None
    del model
    gc.collect()
    assert folders and not any(folder() for folder in folders)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 0}, "^n_clusters must lie between 1 and"),
        ({"n_clusters": 2.5}, "^n_clusters must be a whole number"),
        ({"random_state": -1}, "^random_state must be a whole number"),
        ({"l1_ratio": 7}, "^l1_ratio must be a number"),
        ({"width_rule": "fixed"}, "^width_rule='fixed' needs kernel_width$"),
        ({"project": 99}, "^project=99 is more than"),
        ({"layout": "5x5"}, "layout='5x5' means 25 pixels"),
        ({"method": "--fast"}, "^method must be one of .*, not '--fast'$"),
    ],
)
def test_errors_name_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        SubspaceClustering(**parameters).fit(X)
