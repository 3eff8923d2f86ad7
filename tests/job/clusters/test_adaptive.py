"""An adaptive cluster of stock workers starts with none, does the job, and ends with none."""

import logging

import numpy as np
import pytest
from distributed import Client, LocalCluster

from mwee_dask import SubspaceClustering
from tests.integration.services import until


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")  # The nanny leaves it in our environment.
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(0, 1, silence_logs=logging.CRITICAL, **loopback) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="200ms", wait_count=10)
        yield cluster
        assert cluster.workers
        until(lambda: not cluster.workers, 30)


def test_submit(cluster, job):
    assert job.submit("--out", job.folder / "alone").status == 0
    ended = job.submit("--scheduler", cluster.scheduler_address)
    assert ended.status == 0, ended.err
    np.testing.assert_array_equal(job.labels(), job.labels(job.folder / "alone"))


def test_the_estimator(cluster, job):
    model = SubspaceClustering(3, noise="none", loss="squared", alpha=8)
    alone = model.fit_predict(job.samples)
    with Client(cluster):
        np.testing.assert_array_equal(model.fit_predict(job.samples), alone)
