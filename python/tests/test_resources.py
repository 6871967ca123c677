"""Signals, threads, processes and memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import gramsvm
from gramsvm import _convert, _native

RANDOM = np.random.default_rng(0)
#: Noise that takes many minutes to fit, so that a test of stopping cannot pass by finishing.
ENDLESS = RANDOM.normal(size=(300_000, 30)), RANDOM.integers(2, size=300_000)


def scores(rows=2000):
    x, y = ENDLESS[0][:rows], ENDLESS[1][:rows]
    return gramsvm.SVC().fit(x, y).decision_function(x)


def growth_megabytes(setup, work):
    """How far the peak memory of a fresh process rises during the work."""
    peak = (
        "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)"
    )
    start = "import gramsvm, numpy as np, resource, sys\nr = np.random.default_rng(0)"
    script = f"{start}\n{setup}\nbefore = {peak}\n{work}\nprint({peak} - before)"
    # A child starts with its parent's peak, so the shell goes between.
    return float(subprocess.check_output(["sh", "-c", '"$0" -c "$1"; exit $?', sys.executable, script]))


def test_ctrl_c_stops_a_fit_and_other_threads_run_meanwhile(monkeypatch):
    # A process that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    native_fit = _native.fit
    is_fitting = threading.Event()

    def watched_fit(*arguments):
        is_fitting.set()
        try:
            return native_fit(*arguments)
        finally:
            is_fitting.clear()

    def run_then_interrupt():
        # After each sleep this thread needs the GIL again. If the fit held it, the fit would end first.
        is_fitting.wait(60)
        for _ in range(30):
            time.sleep(0.01)
        if is_fitting.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(_native, "fit", watched_fit)
    threading.Thread(target=run_then_interrupt, daemon=True).start()
    model = gramsvm.SVC(C=1000, probability=True, device="cpu", time_limit=60)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*ENDLESS)
    # A signal that was noticed only when the time ran out would raise the same exception.
    assert time.monotonic() - started < model.time_limit
    assert not hasattr(model, "support_")


def test_ctrl_c_stops_scoring_kernel_matrices_and_landmarks():
    x = ENDLESS[0]
    # One-class has at least a share nu of its rows as support vectors.
    model = gramsvm.OneClassSVM(nu=0.99, device="cpu").fit(x[:10_000])
    many = np.zeros((3_000_000, 30), np.float32)
    calls = [
        lambda: model.predict(many),
        lambda: gramsvm.gram_product(x, x, x[:, 0], device="cpu"),
        lambda: gramsvm.Nystroem(n_components=5000, device="cpu").fit(x),
        lambda: gramsvm.SVC(n_landmarks=5000, device="cpu").fit(*ENDLESS),
    ]
    for call in calls:
        # Python would raise a pending KeyboardInterrupt after the call as well. A handler that runs
        # twice can only have run during it.
        handled = []

        def handler(*_, handled=handled):
            handled.append(None)
            if len(handled) > 1:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.01)

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            with pytest.raises(KeyboardInterrupt):
                call()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def test_a_time_limit_gives_a_usable_model():
    with pytest.warns(ConvergenceWarning, match="time limit"):
        model = gramsvm.SVC(C=1000, probability=True, time_limit=0.5, device="cpu").fit(*ENDLESS)
    assert np.isfinite(model.predict_proba(ENDLESS[0][:5])).all()


def test_an_index_near_two_to_the_31():
    x = sparse.csr_matrix(([1.0, 1, 1, 1], [0, 2**31 - 2, 0, 2**31 - 2], range(5)), (4, 2**31 - 1))
    model = gramsvm.SVC(kernel="linear").fit(x, [0, 1, 0, 1])
    assert list(model.predict(x)) == [0, 1, 0, 1] and model.coef_.nnz == 2


def test_more_than_two_to_the_32_kernel_values():
    x = np.ones((66_000, 1), np.float32)
    assert_array_equal(gramsvm.gram_product(x[1:], x, x[:, 0], kernel="linear", device="cpu"), 66_000)


def test_thousands_of_small_fits_keep_memory_flat():
    fits = "for _ in range({}): gramsvm.SVC().fit(x, y).predict(x)"
    assert (
        growth_megabytes(
            "x, y = r.normal(size=(60, 4)), np.arange(60) % 3\n" + fits.format(200), fits.format(3000)
        )
        < 5
    )


def test_a_large_array_is_not_copied_and_the_cache_keeps_its_budget():
    setup = "x = r.standard_normal((60_000, 500), np.float32); y = np.arange(60_000) % 2; x[:, 0] += 40 * y"
    assert growth_megabytes(setup, "gramsvm.SVC(cache_size=10, device='cpu', n_threads=2).fit(x, y)") < 60


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_from_threads_and_after_fork():
    expected = scores()
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(scores, [2000] * 8))
    with multiprocessing.get_context("fork").Pool(2) as processes:
        found += processes.map_async(scores, [2000] * 2).get(timeout=120)
    assert all(np.array_equal(each, expected) for each in found)


def landmark_features(kernel):
    x = ENDLESS[0][:400]
    return gramsvm.Nystroem(kernel, n_components=400).fit_transform(x)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_nystroem_after_fork():
    kernels = ["rbf", "sigmoid"]
    expected = [landmark_features(kernel) for kernel in kernels]
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert_allclose(processes.map_async(landmark_features, kernels).get(timeout=60), expected, atol=1e-6)


def test_idle_pools_go():
    x = ENDLESS[0][:600]
    before = psutil.Process().num_threads()
    for n_threads in range(1, 21):
        gramsvm.gram(x, n_threads=n_threads)
    # The threads of a pool end on their own, a moment after it is dropped.
    deadline = time.monotonic() + 30
    while psutil.Process().num_threads() > before + 20 + os.cpu_count():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_joblibs_limit_reaches_its_workers(monkeypatch):
    monkeypatch.delenv("RAYON_NUM_THREADS", raising=False)
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(_convert.threads)(asked) for asked in (None, 3)) == [1, 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_at_odd_addresses(dtype, data):
    def odd(array):
        moved = np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
        assert not moved.flags.aligned
        return moved

    x, y, weights = data[0].astype(dtype), data[1].astype(float), np.linspace(1, 2, 150)
    expected = gramsvm.SVR().fit(x, y, weights).predict(x)
    assert_array_equal(gramsvm.SVR().fit(odd(x), odd(y), odd(weights)).predict(odd(x)), expected)
    assert_array_equal(gramsvm.gram_product(odd(x), x, odd(y)), gramsvm.gram_product(x, x, y))
    rows = sparse.csr_matrix(x)
    rows.data, rows.indices, rows.indptr = map(odd, (rows.data, rows.indices, rows.indptr))
    assert_allclose(gramsvm.SVR().fit(rows, y, weights).predict(rows), expected, atol=0.01)
