import os

import pytest
from sklearn.datasets import make_classification


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and "GRAMSVM_SKIP_GPU" in os.environ:
        pytest.skip("GRAMSVM_SKIP_GPU is set")
    return request.param


@pytest.fixture
def data():
    return make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
