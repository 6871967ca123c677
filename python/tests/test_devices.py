"""Choosing GPUs, by parameter and by environment."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramsvm

on_gpu = pytest.mark.parametrize("device", ["gpu"], indirect=True)


@on_gpu
def test_an_adapter_is_an_index_a_name_a_list_or_all(device, data):
    expected = gramsvm.SVC(device="cpu").fit(*data).decision_function(data[0])
    first = gramsvm.devices()[1]
    assert first["index"] == 0
    for adapter in 0, np.int64(0), first["name"], [0, 0], (0, first["name"]), np.array([0]), "0,0", "all":
        model = gramsvm.SVC(adapter=adapter).fit(*data)
        assert first["name"] in model.report_["device"]
        assert model.report_["waits"] > 0
        assert_allclose(model.decision_function(data[0]), expected, atol=1e-2)


@pytest.mark.parametrize("adapter", [[], -1, 100, True, 0.5, [0, None], [[0]]])
def test_other_adapters_are_refused(adapter, data):
    with pytest.raises(ValueError, match=r"adapter is .* but must be an index"):
        gramsvm.SVC(adapter=adapter).fit(*data)


@on_gpu
def test_clones_and_pickles_follow_the_environment_that_they_run_in(device, data, monkeypatch):
    monkeypatch.setenv("GRAMSVM_DEVICE", device)
    model = gramsvm.SVC().fit(*data)
    assert model.report_["device"].startswith("gpu")
    assert gramsvm.SVC(device="cpu").fit(*data).report_["device"] == "cpu"
    pickled = pickle.dumps(model)

    monkeypatch.setenv("GRAMSVM_DEVICE", "cpu")
    assert clone(model).fit(*data).report_["device"] == "cpu"

    monkeypatch.delenv("GRAMSVM_DEVICE")
    monkeypatch.setenv("GRAMSVM_ADAPTER", "99")
    with pytest.raises(RuntimeError, match="GRAMSVM_ADAPTER"):
        pickle.loads(pickled).predict(data[0])
