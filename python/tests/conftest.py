import os

import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and "GRAMSVM_SKIP_GPU" in os.environ:
        pytest.skip("GRAMSVM_SKIP_GPU is set")
    return request.param


@pytest.fixture
def data():
    return make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster, timeout=60) as client:
        yield client
