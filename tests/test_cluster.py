"""The same answers from one thread, two threads and a cluster that loses a worker."""

import os
import threading
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import refimpl as ri

X = np.random.default_rng(0).normal(size=(80, 23))
Y = X[:, 0] - 0.3 * X[:, 1] + np.random.default_rng(1).normal(size=80)
JOBS = {
    "enumeration": lambda n_jobs: ri.bma(X, Y, n_jobs=n_jobs).coef,
    "chains": lambda n_jobs: ri.bma(X, Y, method="mcmc", rng=0, n_jobs=n_jobs).coef,
    "logistic": lambda n_jobs: ri.bma(X[:, :12], Y > 0, family="binomial", n_jobs=n_jobs).coef,
    "folds": lambda n_jobs: ri.select(ri.bma(X[:, :9], Y), cv=8, rng=0, n_jobs=n_jobs).table[
        "elpd"
    ],
}


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_a_cluster_gives_the_answer_of_threads(client, job):
    from distributed import get_task_stream

    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        spread = JOBS[job](-1)
    assert stream.data
    assert_array_equal(spread, JOBS[job](1))
    assert_array_equal(spread, JOBS[job](2))


def test_a_worker_may_die_mid_run(client):
    victim, pid = next(iter(client.run(os.getpid).items()))
    finished, killed = threading.Event(), threading.Event()

    def kill_once_busy():
        while not finished.is_set():
            if client.processing()[victim]:
                os.kill(pid, 9)
                return killed.set()
            time.sleep(0.002)

    killer = threading.Thread(target=kill_once_busy)
    killer.start()
    try:
        with joblib.parallel_config(backend="dask"):
            spread = JOBS["enumeration"](-1)
    finally:
        finished.set()
        killer.join()
    assert killed.is_set()
    assert_array_equal(spread, JOBS["enumeration"](1))
