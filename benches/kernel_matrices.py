"""Times kernels, kernel ridge, callables and landmarks, each job in a process of its own.

    python benches/kernel_matrices.py [JOB...]

Every answer is checked. The memory is the process's peak. `landmarks-10m` runs only if it is named.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import kernel_ridge
from sklearn.metrics import pairwise

import gramsvm

RANDOM = np.random.default_rng(0)


def timed(call: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = call(*arguments)
        times.append(time.perf_counter() - started)
    return min(times), result


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6 * 1.024:.2f} GB"


def regression(n_rows: int, n_features: int) -> tuple[Any, Any]:
    x = RANDOM.standard_normal((n_rows, n_features), np.float32)
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + 0.1 * RANDOM.normal(size=n_rows)


def classification(n_rows: int) -> tuple[Any, Any]:
    x, y = regression(n_rows, 20)
    return x, (y > 0).astype(np.int8)


def kernels() -> None:
    for n_features in 16, 128:
        x = RANDOM.random((8000, n_features), np.float32)
        times = {}
        for name in "rbf", "cosine", "tanimoto", "matern32", "matern52", "laplacian", "intersection", "chi2":
            product = partial(gramsvm.gram_product, kernel=name, gamma="scale", device="cpu")
            times[name], sums = timed(product, x[:-1], x, np.ones(len(x)), repeats=5)
            assert np.isclose(sums[0], product(x.astype(float), x, np.ones(len(x)))[0], rtol=1e-4)
        ratios = ", ".join(f"{name} {seconds / times['rbf']:.2f}" for name, seconds in times.items())
        print(f"a product's time over RBF's, at {n_features} features: {ratios}")
        for name in "laplacian", "chi2":
            for given in x[:2500], x[:2500].astype(float):
                ours, found = timed(partial(gramsvm.gram, kernel=name, device="cpu"), given, repeats=3)
                theirs, expected = timed(partial(pairwise.pairwise_kernels, metric=name), given)
                assert np.allclose(found, expected, atol=1e-4)
                print(f"  {name} matrix in {given.dtype}: {ours:.3f} s, lead {theirs / ours:.1f}")


def ridge() -> None:
    x, y = regression(16_000, 16)
    train, new = (x[:15_000].astype(float), y[:15_000]), x[15_000:].astype(float)
    for alpha in 1, 0.01:
        ours, model = timed(gramsvm.KernelRidge(alpha, kernel="rbf", device="cpu").fit, *train)
        theirs, peer = timed(kernel_ridge.KernelRidge(alpha, kernel="rbf").fit, *train)
        error = np.abs(model.predict(new) - peer.predict(new)).max()
        assert model.report_["converged"] and error < 1e-3
        products, lead = model.report_["products"], theirs / ours
        print(f"{alpha=}: {ours:.2f} s, {products} products, lead {lead:.1f}, {error=:.0e}")


def large_ridge() -> None:
    x, y = regression(201_000, 16)
    model = gramsvm.KernelRidge(kernel="rbf", gamma=0.02, device="cpu")
    seconds, _ = timed(model.fit, x[1000:], y[1000:])
    assert model.report_["converged"]
    score = model.score(x[:1000], y[:1000])
    print(f"200,000 x 16: {seconds:.0f} s, {model.report_['products']} products, R2 {score:.3f}, {peak()}")


def callable_kernel() -> None:
    x, y = classification(16_000)
    x = x.astype(float)
    model = gramsvm.SVC(kernel=partial(pairwise.rbf_kernel, gamma=0.05), cache_size=200)
    seconds, _ = timed(model.fit, x, y)
    agreement = np.mean(model.predict(x[:2000]) == gramsvm.SVC(gamma=0.05).fit(x, y).predict(x[:2000]))
    assert model.report_["converged"] and agreement > 0.998
    print(f"a callable on 16,000 rows, with a cache of 200 MB: {seconds:.1f} s, {peak()}")


def landmarks(n_rows: int, n_landmarks: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        x, y = classification(n_rows)
        np.save(Path(folder, "x.npy"), x)
        x = np.load(Path(folder, "x.npy"), mmap_mode="r")
        model = gramsvm.SVC(n_landmarks=n_landmarks, gamma=0.02, device="cpu")
        seconds, _ = timed(model.fit, x, y)
    assert model.report_["converged"], model.report_
    accuracy = model.score(*classification(50_000))
    passes = model.report_["kernel_values"] / (n_rows * n_landmarks)
    print(f"{n_rows:,} by {n_landmarks:,}: {seconds:.0f} s, {passes:.0f} passes, {accuracy}, {peak()}")


JOBS: dict[str, Callable[[], None]] = {
    "kernels": kernels,
    "ridge": ridge,
    "large-ridge": large_ridge,
    "callable": callable_kernel,
    "landmarks": partial(landmarks, 1_000_000, 2000),
    "landmarks-10m": partial(landmarks, 10_000_000, 5000),
}

if __name__ == "__main__":
    if len(sys.argv) == 2:
        JOBS[sys.argv[1]]()
    else:
        for job in sys.argv[1:] or list(JOBS)[:-1]:
            subprocess.run([sys.executable, __file__, job], check=True)
