"""Times the tasks and sizes that compare.py leaves out, on generated data, and checks each answer.

python benches/beyond.py [tasks] [gram] [small] [growth] [landmarks]
"""

import importlib
import importlib.util
import multiprocessing
import resource
import sys
import time
import warnings
from typing import Any

import numpy as np
from compare import best_time
from scipy import sparse
from sklearn import kernel_approximation, svm
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import gramsvm

PEERS = [svm, *([importlib.import_module("sklearnex.svm")] if importlib.util.find_spec("sklearnex") else [])]
RANDOM = np.random.default_rng(0)


def classes(rows: int, features: int, count: int = 2) -> Any:
    return make_classification(
        rows, features, n_informative=features // 2, n_classes=count, flip_y=0.03, random_state=7
    )


def text(rows: int, words: int) -> Any:
    """Rows of 100 words, some far more common than others."""
    columns = (words ** RANDOM.random(100 * rows)).astype(np.int32) - 1
    x = normalize(
        sparse.csr_matrix((np.ones(len(columns)), (np.arange(len(columns)) // 100, columns)), (rows, words))
    )
    score = x @ RANDOM.normal(size=words)
    return x, score > np.median(score)


def tasks() -> None:
    (x, y), four, curve = (
        classes(10_000, 30),
        classes(10_000, 30, 4),
        make_friedman1(10_000, noise=1, random_state=7),
    )
    cases: dict[str, tuple[str, dict[str, Any], tuple[Any, ...]]] = {
        "float64 input": ("SVC", {"C": 3}, (x, y)),
        "weights": ("SVC", {"C": 3}, (x, y, RANDOM.uniform(0.2, 3, len(y)))),
        "nu-SVC": ("NuSVC", {"nu": 0.2}, (x, y)),
        "nu-SVR": ("NuSVR", {"C": 10}, curve),
        "one-class": ("OneClassSVM", {"nu": 0.2}, (x,)),
        "probabilities": ("SVC", {"probability": True}, (x, y)),
        "one-vs-rest": ("SVC", {}, four),
        "wide sparse": ("SVC", {"gamma": 1.0}, text(5000, 1_000_000)),
    }
    for name, (kind, params, data) in cases.items():
        ours = getattr(gramsvm, kind)(
            **params, device="cpu", **({"multi_class": "ovr"} if name == "one-vs-rest" else {})
        )
        peers = [getattr(peer, kind)(**params) for peer in PEERS if hasattr(peer, kind)]
        peers = [OneVsRestClassifier(peer) for peer in peers] if name == "one-vs-rest" else peers
        times = [best_time(model.fit, *data) for model in (ours, *peers)]
        found, expected = (
            getattr(model, "decision_function", model.predict)(data[0][:500]) for model in (ours, peers[0])
        )
        error = np.abs(found - expected).max() / np.abs(expected).max()
        print(
            f"{name:14} {times[0]:.3f} s, peers {np.round(times[1:], 2)},",
            f"lead {min(times[1:]) / times[0]:.1f}, scores within {error:.0e}",
        )


def numpy_gram(x: Any, y: Any, gamma: float) -> Any:
    """One matrix product that includes the norms, then one exponential in place."""
    left = np.column_stack([2 * gamma * x, -gamma * (x * x).sum(1), np.ones(len(x), x.dtype)])
    values = left @ np.column_stack([y, np.ones(len(y), y.dtype), -gamma * (y * y).sum(1)]).T
    return np.exp(values, out=values)


def numpy_product(x: Any, y: Any, gamma: float, coef: Any) -> Any:
    return np.concatenate([numpy_gram(band, y, gamma) @ coef for band in np.array_split(x, 40)])


def gram() -> None:
    for features in 16, 128, 784:
        (x, y), coef, gamma = (
            RANDOM.normal(size=(2, 10_000, features)).astype(np.float32),
            np.ones(10_000, np.float32),
            1 / features,
        )
        assert np.allclose(gramsvm.gram(x[:99], y, gamma=gamma), numpy_gram(x[:99], y, gamma), atol=1e-5)
        assert np.allclose(
            gramsvm.gram_product(x, y, coef, gamma=gamma), numpy_product(x, y, gamma, coef), rtol=1e-4
        )
        ours = (
            best_time(gramsvm.gram, x, y, "rbf", gamma),
            best_time(gramsvm.gram_product, x, y, coef, "rbf", gamma),
        )
        theirs = best_time(numpy_gram, x, y, gamma), best_time(numpy_product, x, y, gamma, coef)
        print(
            f"{features} features: matrix {ours[0]:.3f} s, NumPy {theirs[0]:.3f} s;",
            f"product {ours[1]:.3f} s, NumPy {theirs[1]:.3f} s",
        )


def small() -> None:
    x, y = load_iris(return_X_y=True)
    for model in gramsvm.SVC(), svm.SVC():
        fit, row = (
            min(best_time(*call) for _ in range(100)) for call in [(model.fit, x, y), (model.predict, x[:1])]
        )
        print(
            f"{type(model).__module__}: iris fit {1e6 * fit:.0f} us, one row {1e6 * row:.1f} us,",
            f"accuracy {model.score(x, y):.4f}",
        )


def growth() -> None:
    x, y = classes(1_000_000, 20)
    for kernel, rows in (
        ("linear", 10_000),
        ("linear", 100_000),
        ("linear", 1_000_000),
        ("rbf", 30_000),
        ("rbf", 300_000),
    ):
        model = gramsvm.SVC(kernel=kernel, device="cpu")
        print(
            f"{kernel} {rows} rows: {best_time(model.fit, x[:rows], y[:rows]):.3f} s,",
            f"{model.report_['status']}",
        )


def fit_on_landmarks(is_ours: bool, rows: int) -> None:
    x, y = classes(rows + 10_000, 20)
    model = gramsvm.SVC(gamma=0.01, n_landmarks=1000, device="cpu")
    if not is_ours:
        model = make_pipeline(kernel_approximation.Nystroem(gamma=0.01, n_components=1000), svm.LinearSVC())
    started = time.perf_counter()
    model.fit(x[10_000:], y[10_000:])
    print(
        f"{type(model).__name__}, {rows} rows: {time.perf_counter() - started:.1f} s,",
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB,",
        f"accuracy {model.score(x[:10_000], y[:10_000]):.4f}",
    )


def landmarks() -> None:
    """Each fit has a process, for its peak memory as Linux counts it. The peer needs 24 kB a row."""
    for job in (True, 1_000_000), (True, 500_000), (False, 500_000):
        process = multiprocessing.get_context("spawn").Process(target=fit_on_landmarks, args=job)
        process.start()
        process.join()


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    for part in tasks, gram, small, growth, landmarks:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
