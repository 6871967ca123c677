"""Fits on rows that stay on a Dask cluster's workers, and lazy predictions."""

import _thread
import os
import pickle
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification

import gramsvm
from gramsvm import _actors
from gramsvm._cluster import assign_blocks

# With no cache, the client keeps as few rows as it can. The workers then compute for so many.
N_ROWS = 2600
EXACT = {"tol": 1e-6, "cache_size": 1e-6}


def sorted_by_class(n_rows=N_ROWS, n_features=6, n_classes=2):
    x, y = make_classification(n_rows, n_features, n_informative=4, n_classes=n_classes, random_state=0)
    order = np.argsort(y)
    return x[order], y[order]


def assert_same_fit(model, x, y, **weights):
    local = clone(model).fit(x, y, **weights)
    scores = "decision_function" if hasattr(model, "decision_function") else "predict"
    assert model.report_["converged"]
    assert_allclose(getattr(model, scores)(x), getattr(local, scores)(x), atol=1e-3)
    assert model.shape_fit_ == local.shape_fit_
    assert sparse.issparse(model.support_vectors_) == sparse.issparse(x)


def count_actors(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def assert_actors_end(client):
    deadline = time.monotonic() + 20
    while count_actors(client):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def on_request(monkeypatch):
    """Takes a function, which then sees each request's number and its actor's address before it is sent."""

    def watch(callback):
        send, numbers = _actors.Connection.send, iter(range(10**9))

        def watched_send(connection, request, in_order):
            callback(next(numbers), connection.address)
            return send(connection, request, in_order)

        monkeypatch.setattr(_actors.Connection, "send", watched_send)

    return watch


@pytest.mark.parametrize(
    ("name", "settings", "n_classes"),
    [
        ("SVC", {"class_weight": "balanced", "scale": "standard"}, 3),
        ("SVC", {"multi_class": "crammer_singer", "C": 0.1}, 3),
        ("NuSVC", {"nu": 0.4, "probability": True}, 2),
        ("SVR", {"scale": "range", "C": 0.1}, 2),
        ("NuSVR", {"kernel": "poly", "C": 0.1}, 2),
        ("OneClassSVM", {"nu": 0.1}, 2),
    ],
)
def test_each_task_gives_the_local_fit(name, settings, n_classes, client, on_request):
    x, y = sorted_by_class(n_classes=n_classes)
    weights = np.arange(N_ROWS) % 7 / 3
    addresses = set()
    on_request(lambda _, address: addresses.add(address))
    model = getattr(gramsvm, name)(**EXACT, **settings)
    model.fit(da.from_array(x, (700, -1)), da.from_array(y, 900), da.from_array(weights, 1000))
    assert len(addresses) == 2
    assert model.report_["waits"] > 0
    assert_same_fit(model, x, y, sample_weight=weights)
    assert_actors_end(client)


def with_unknown_sizes(x):
    blocks = da.from_array(np.concatenate([x, x]), (1300, 4))
    return blocks[da.arange(2 * len(x), chunks=1300) < len(x)]


LAYOUTS = {
    "ragged and empty": lambda x: da.from_array(x, ((0, 1, 1500, 0, len(x) - 1501), -1)),
    "split by column": lambda x: da.from_array(x.astype(np.float32), (900, 4)),
    "unknown sizes": with_unknown_sizes,
    "sparse": lambda x: da.from_array(x, (900, 4)).map_blocks(sparse.csr_matrix),
    "integers": lambda x: da.from_array(x.astype(int), (900, -1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_blocks_are_fitted_and_predicted(layout, client):
    x, y = sorted_by_class()
    x, y = x.round(), np.array(["no", "yes"])[y]
    blocks = LAYOUTS[layout](x)
    model = gramsvm.SVC(**EXACT).fit(blocks, y)
    assert_same_fit(model, sparse.csr_matrix(x) if layout == "sparse" else x, y)
    assert_array_equal(model.predict(blocks).compute(), model.predict(x))
    assert model.score(blocks, da.from_array(y, 500)) == model.score(x, y)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "methods"),
    [
        (gramsvm.SVC(probability=True), 3, "predict decision_function predict_proba predict_log_proba"),
        (gramsvm.SVC(decision_function_shape="ovo"), 4, "decision_function"),
        (gramsvm.NuSVC(), 2, "decision_function"),
        (gramsvm.SVR(), 2, "predict"),
        (gramsvm.OneClassSVM(), 2, "predict decision_function score_samples"),
    ],
)
def test_predictions_are_lazy_and_keep_the_model_that_they_had(estimator, n_classes, methods):
    x, y = sorted_by_class(120, n_classes=n_classes)
    for method in methods.split():
        expected = getattr(estimator.fit(x, y), method)(x)
        lazy = getattr(estimator, method)(da.from_array(x, ((50, 0, 70), 4)))
        estimator.fit(-x, y)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_allclose(lazy.compute(scheduler="threads"), expected)


def test_without_a_client_the_rows_are_computed_here():
    x, y = sorted_by_class(120)
    blocks, labels = da.from_array(x, (50, 4)), da.from_array(y, 40)
    with dask.config.set(scheduler="threads"):
        model = gramsvm.SVR(solver="clarabel").fit(blocks, labels)
        assert model.score(blocks, labels) == pytest.approx(clone(model).fit(x, y).score(x, y))


def test_a_search_leaves_the_rows_on_the_workers(client, on_request):
    x, y = sorted_by_class(120)
    numbers = []
    on_request(lambda number, _: numbers.append(number))
    search = gramsvm.GridSearchCV(gramsvm.SVC(), {"C": [1, 9]}, cv=2, refit=False)
    expected = clone(search).fit(x, y).cv_results_["mean_test_score"]
    assert_allclose(search.fit(da.from_array(x, (50, -1)), y).cv_results_["mean_test_score"], expected)
    assert numbers


def test_the_client_gets_little_more_than_the_support_vectors(client):
    y = np.arange(40_000) % 2
    x = da.random.default_rng(0).normal(size=(len(y), 200), chunks=(10_000, -1)) + y[:, None]
    model = gramsvm.SVC(gamma=1e-3).fit(x, y)
    assert model.report_["converged"]
    assert model.report_["shards"] == 2
    assert 0 < model.report_["bytes_downloaded"] < x.nbytes / 4
    assert len(pickle.dumps(model)) < x.nbytes / 20


def test_bad_input_is_named_and_frees_the_workers(client):
    x, y = sorted_by_class(120)
    blocks = da.from_array(x, (50, 4))
    model = gramsvm.SVC().fit(x, y)
    with_nan = blocks.copy()
    with_nan[107, 5] = np.nan
    for call, message in [
        (lambda: gramsvm.SVC().fit(with_nan, y), "NaN at row 107, column 5"),
        (lambda: gramsvm.SVC().fit(with_nan.map_blocks(sparse.csr_matrix), y), "NaN at row 107, column 5"),
        (lambda: model.predict(with_nan).compute(), "NaN at row 107, column 5"),
        (lambda: model.predict(blocks[:, :5]), "5 features, but SVC is expecting 6"),
        (lambda: gramsvm.SVC().fit(blocks, da.from_array(y[1:])), "120 samples but 119 labels"),
        (lambda: gramsvm.SVC().fit(blocks, y, y[1:]), "120 samples but 119 weights"),
        (lambda: gramsvm.SVC().fit(blocks, None), "requires y"),
        (lambda: gramsvm.SVC().fit(blocks[:, 0], y), "two dimensions"),
        (lambda: gramsvm.OneClassSVM().fit(blocks[:0]), "at least one row"),
        (lambda: gramsvm.SVC(kernel=np.inner).fit(blocks, y), r"callable kernel .* X.compute\(\)"),
        (lambda: gramsvm.SVC().partial_fit(blocks, y), r"partial_fit .* X.compute\(\)"),
        (lambda: gramsvm.SVC(n_landmarks=9).fit(blocks, y), "n_landmarks .* cluster"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_actors_end(client)


def test_ctrl_c_frees_the_workers(client, on_request):
    x, y = sorted_by_class()

    def interrupt(number, _):
        if number == 20:
            _thread.interrupt_main()
            time.sleep(0.2)

    on_request(interrupt)
    # The traceback stays alive, as it does in a notebook.
    with pytest.raises(KeyboardInterrupt) as _raised:
        gramsvm.SVC(**EXACT).fit(da.from_array(x, (700, -1)), y)
    assert_actors_end(client)


def test_a_killed_worker_costs_only_time(client, on_request):
    x, y = sorted_by_class()
    processes = client.run(os.getpid)
    killed = []

    def kill(number, address):
        if number == 25:
            os.kill(processes[address], 9)
            killed.append(address)

    on_request(kill)
    model = gramsvm.SVC(scale="standard", **EXACT).fit(da.from_array(x, (700, -1)), y)
    assert killed
    assert_same_fit(model, x, y)
    client.wait_for_workers(2, timeout=60)


def test_workers_may_share_the_clients_process():
    x, y = sorted_by_class(n_classes=3)
    # Two machines wait for the workers at once, on all the client's threads.
    model = gramsvm.SVC(multi_class="ovr", n_threads=2, **EXACT)
    with Client(n_workers=4, threads_per_worker=1, processes=False, dashboard_address=None):
        model.fit(da.from_array(x, (650, -1)), y)
    assert model.report_["shards"] == 4
    assert_same_fit(model, x, y)


def test_blocks_move_only_to_even_out_the_workers():
    assert assign_blocks([5, 5, 5, 5], ["a", "b", "b", "a"], {"a": 1, "b": 1}) == ["a", "b", "b", "a"]
    assert assign_blocks([5, 5, 5, 5], ["a", "a", "a", None], {"a": 1, "b": 3}) == ["a", "b", "b", "b"]
    assert assign_blocks([5], ["b"], {"a": 1, "b": 1}) == ["b"]
