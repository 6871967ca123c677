"""Times the jobs on which an SVM library tends to fall off a cliff, against the fastest peer installed.

    python benches/cliffs.py [JOB...]

Every answer is compared with scikit-learn's. A lead is the peer's time over gramsvm's.
"""

import argparse
import importlib
import importlib.util
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import kernel_approximation, svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import rbf_kernel

import gramsvm

RANDOM = np.random.default_rng(0)
SVC = partial(gramsvm.SVC, device="cpu")


def seconds(call: Callable[..., Any], *arguments: Any) -> float:
    """The best of the runs that fit into about half a second."""
    times: list[float] = []
    while sum(times) < 0.5:
        started = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def show(job: str, ours: float, other: float, against: str = "lead") -> None:
    print(f"{job:58} {ours:9.4f} s  {against} {other / ours:6.2f}", flush=True)


def blobs(n_rows: int, n_features: int, n_classes: int = 2, spread: float = 1.0) -> tuple[Any, Any]:
    y = np.arange(n_rows) % n_classes
    centres = spread * RANDOM.normal(size=(n_classes, n_features)) / np.sqrt(n_features)
    return (centres[y] + RANDOM.normal(size=(n_rows, n_features))).astype(np.float32), y


def race(job: str, x: Any, y: Any, with_onedal: bool = False, **settings: Any) -> None:
    ours = SVC(**settings)
    peer = svm.SVC(**settings, cache_size=2000)
    fit_seconds = seconds(ours.fit, x, y)
    peer_seconds = seconds(peer.fit, x, y)
    if with_onedal and importlib.util.find_spec("sklearnex"):
        onedal = importlib.import_module("sklearnex.svm").SVC(**settings)
        peer_seconds = min(peer_seconds, seconds(onedal.fit, x, y))
    show(f"{job}: fit", fit_seconds, peer_seconds)

    def first_prediction(model: Any) -> tuple[float, Any]:
        started = time.perf_counter()
        labels = model.predict(x[:200])
        return time.perf_counter() - started, labels

    (our_seconds, our_labels), (peer_seconds, peer_labels) = first_prediction(ours), first_prediction(peer)
    assert ours.report_["converged"] and np.mean(our_labels == peer_labels) >= 0.98
    if len(ours.classes_) > 2:
        show(f"{job}: first prediction", our_seconds, peer_seconds)


def classes() -> None:
    for n_classes, per_class, n_features in (300, 5, 20), (300, 10, 128), (300, 10, 768), (1000, 5, 20):
        x, y = blobs(n_classes * per_class, n_features, n_classes, spread=6)
        for kernel in "rbf", "linear":
            race(f"{n_classes} classes of {per_class} x {n_features}, {kernel}", x, y, kernel=kernel)


def outlier() -> None:
    clean, y = blobs(20_000, 20)
    coded = clean.copy()
    coded[7, 3] = 99_999
    models = [SVC(gamma=0.05), SVC(gamma=0.05)]
    clean_fit, coded_fit = (seconds(model.fit, x, y) for model, x in zip(models, (clean, coded), strict=True))
    show("one cell of 99,999: fit", coded_fit, clean_fit, "clean over it")
    times = [seconds(model.predict, x) for model, x in zip(models, (clean, coded), strict=True)]
    show("one cell of 99,999: predict", times[1], times[0], "clean over it")
    assert np.mean(models[0].predict(clean) == models[1].predict(clean)) > 0.99


def precomputed() -> None:
    x, y = blobs(8000, 20)
    race("a precomputed 8,000 x 8,000 matrix", rbf_kernel(x.astype(float)), y, kernel="precomputed")
    race("a callable on 8,000 rows", x.astype(float), y, kernel=rbf_kernel)


def text() -> None:
    n_rows, n_tokens = 20_000, 100
    for n_words in 1000, 4900, 5100, 50_000:
        words = (n_words ** RANDOM.random(n_rows * n_tokens)).astype(int)
        starts = np.arange(0, len(words) + 1, n_tokens)
        counts = sparse.csr_matrix((np.ones(len(words)), words, starts), (n_rows, n_words))
        counts.sum_duplicates()
        x = TfidfTransformer().fit_transform(counts)
        scores = x @ RANDOM.normal(size=n_words)
        y = scores + 0.3 * scores.std() * RANDOM.normal(size=n_rows) > np.median(scores)
        ours, peer = SVC(kernel="linear"), svm.LinearSVC(loss="hinge", max_iter=10_000)
        show(f"linear on tf-idf of {n_words} words", seconds(ours.fit, x, y), seconds(peer.fit, x, y))
        assert ours.report_["converged"] and np.mean(ours.predict(x) == peer.predict(x)) > 0.99


def small() -> None:
    for n_rows in 200, 1000:
        race(f"{n_rows} rows of 20 features", *blobs(n_rows, 20), with_onedal=True)


def dtypes() -> None:
    x, y = blobs(6000, 256, spread=3)
    pixels = (128 + 30 * x).clip(0, 255).astype(np.uint8)
    for given in pixels, x.astype(np.float16):
        single = given.astype(np.float32)
        for name, call in ("fit", lambda x: SVC().fit(x, y)), ("gram", partial(gramsvm.gram, device="cpu")):
            show(f"{given.dtype}: {name}", seconds(call, given), seconds(call, single), "float32 over it")
        assert np.array_equal(SVC().fit(given, y).support_, SVC().fit(single, y).support_)


def csv() -> None:
    pandas = importlib.import_module("pandas")
    x, y = blobs(20_000, 50)
    frame = pandas.DataFrame(x.astype(float).round(6)).add_prefix("x").assign(y=y)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_text(frame.to_csv(index=False) + 20 * frame.to_csv(index=False, header=False))
        head = Path(folder, "head.csv")
        frame[:20].to_csv(head, index=False)
        command = partial(subprocess.run, check=True, capture_output=True, text=True)
        model = Path(folder, "linear.model")
        command(["gramsvm", "train", head, "--kernel", "linear", "--scale", "none", "-o", model])
        # Scoring a linear model takes a small part of the time.
        evaluate = partial(command, ["gramsvm", "evaluate", model, path])
        assert str(21 * len(frame)) in evaluate().stdout.replace(",", "")
        show(
            f"reading {path.stat().st_size / 1e6:.0f} MB of CSV",
            seconds(evaluate),
            seconds(pandas.read_csv, path),
        )


def nystroem() -> None:
    x = blobs(5000, 20)[0].astype(float)
    ours = gramsvm.Nystroem(n_components=1000, gamma=0.05, device="cpu").fit(x)
    peer = kernel_approximation.Nystroem(n_components=1000, gamma=0.05).fit(x)
    show("Nystroem.transform of one row", seconds(ours.transform, x[:1]), seconds(peer.transform, x[:1]))
    assert abs(np.sum(ours.transform(x[:1]) ** 2) - np.sum(peer.transform(x[:1]) ** 2)) < 0.3


def time_limit() -> None:
    x, y = blobs(1_100_000, 20, spread=1.5)
    test = x[1_000_000:], y[1_000_000:]
    limited = SVC(time_limit=8).fit(x[:1_000_000], y[:1_000_000]).score(*test)
    of_sample = SVC().fit(x[:50_000], y[:50_000]).score(*test)
    print(f"a million rows in 8 s score {limited:.4f}, and a sample of 50,000 {of_sample:.4f}")


JOBS = {
    job.__name__: job
    for job in (classes, outlier, precomputed, text, small, dtypes, csv, nystroem, time_limit)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"some of {', '.join(JOBS)}")
    for name in parser.parse_args().jobs or JOBS:
        JOBS[name]()
