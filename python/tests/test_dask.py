"""Searches and predictions on a Dask cluster."""

import os
import subprocess
import sys

import dask.array as da
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.exceptions import FitFailedWarning

import gramsvm

GRID = {"C": [3, 0.3], "gamma": [0.05, 0.5, "scale"]}


def count_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@pytest.mark.parametrize(
    ("search", "name", "grid", "container", "tasks"),
    [
        pytest.param(model_selection.GridSearchCV, "SVC", GRID, np.asarray, range(2, 31), id="theirs"),
        pytest.param(gramsvm.GridSearchCV, "SVC", GRID, np.asarray, [3], id="a task for each path"),
        pytest.param(gramsvm.GridSearchCV, "NuSVR", GRID, sparse.csr_matrix, [3], id="sparse regression"),
        pytest.param(gramsvm.GridSearchCV, "SVR", {"C": [1, 9]}, np.float32, [2], id="one path's folds"),
    ],
)
def test_a_search_gives_the_local_results(search, name, grid, container, tasks, client, data):
    x, y, estimator = container(data[0]), data[1], getattr(gramsvm, name)(tol=1e-7)
    local, before = search(estimator, grid).fit(x, y), count_tasks(client)
    with joblib.parallel_config("dask"):
        spread = search(estimator, grid).fit(x, y)
    assert count_tasks(client) - before in tasks
    assert spread.best_params_ == local.best_params_
    for key in (f"split{fold}_test_score" for fold in range(5)):
        assert_allclose(spread.cv_results_[key], local.cv_results_[key], atol=1e-5)


def test_failures_on_a_worker_get_the_error_score(client, data):
    with joblib.parallel_config("dask"), pytest.warns(FitFailedWarning, match="infeasible"):
        search = gramsvm.GridSearchCV(gramsvm.NuSVC(), {"nu": [0.9, 0.3]}).fit(data[0], data[1] == 0)
    assert search.best_params_ == {"nu": 0.3}
    with joblib.parallel_config("dask"), pytest.raises(ValueError, match="is -1"):
        gramsvm.GridSearchCV(gramsvm.SVC(), {"C": [-1, 1]}, error_score="raise").fit(*data)


def test_a_dask_array_is_predicted_block_by_block(client, data):
    (x, y), model = data, gramsvm.SVC().fit(*data)
    labels = da.from_array(x, chunks=(40, -1)).map_blocks(model.predict, drop_axis=1, dtype=y.dtype)
    assert_array_equal(labels.compute(), model.predict(x))


THREADS_AROUND_A_CLUSTER = """
from distributed import Client, LocalCluster
cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None)
with cluster, Client(cluster) as client:
    from gramsvm._convert import threads
    on_worker = client.submit(threads, None).result()
print(on_worker, threads(None))
"""


@pytest.mark.parametrize(("given", "expected"), [({}, "1 None"), ({"OMP_NUM_THREADS": "1"}, "1 1")])
def test_a_cluster_limits_the_threads_of_its_workers_alone(given, expected):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", THREADS_AROUND_A_CLUSTER]
    assert subprocess.check_output(command, env=environment | given, text=True).strip() == expected
