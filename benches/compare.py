"""Times gramsvm against scikit-learn, and oneDAL if it is installed, on a folder of LIBSVM files.

    python benches/compare.py FOLDER [--c 1] [--gamma scale] [--kernel rbf]

Each NAME.train or NAME.train.gz is fitted as dense float32, and NAME.test beside it is predicted.
A target that is not whole numbers is a regression. Times are the best of up to three runs.
"""

import argparse
import importlib
import importlib.util
import time
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.metrics.pairwise import pairwise_kernels

ENGINES = {
    "gramsvm": ("gramsvm", {"device": "cpu"}),
    "oneDAL": ("sklearnex.svm", {}),
    "LIBSVM": ("sklearn.svm", {"cache_size": 4000}),
}


def best_time(call: Callable[..., Any], *arguments: Any) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 5:
        started = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def kkt_gap(model: Any, x: Any, y: Any, kernel: dict[str, Any]) -> float:
    """The worst machine's gap, from the public attributes, in float64."""
    coef = np.zeros((len(model.dual_coef_), len(y)))
    coef[:, np.asarray(model.support_, int)] = model.dual_coef_

    def gap(rows: Any, values: Any, target: Any, low: Any, high: Any, tube: float) -> float:
        own, used, slack = x[rows].astype(float), values != 0, 1e-9 * model.C
        bands = np.array_split(own, len(own) // 1000 + 1)
        slope = (
            np.concatenate([pairwise_kernels(band, own[used], **kernel) @ values[used] for band in bands])
            - target
        )
        rising, falling = slope + np.where(values < 0, -tube, tube), slope + np.where(values > 0, tube, -tube)
        return float(falling[values > low + slack].max() - rising[values < high - slack].min())

    if not hasattr(model, "classes_"):
        return gap(slice(None), coef[0], y, -model.C, model.C, model.epsilon)
    gaps, codes = [], np.searchsorted(model.classes_, y)
    for first, second in combinations(range(len(model.classes_)), 2):
        rows = np.flatnonzero((codes == first) | (codes == second))
        sign = np.where(codes[rows] == first, 1, -1) * (-1 if len(model.classes_) == 2 else 1)
        values = np.where(codes[rows] == first, coef[second - 1, rows], coef[first, rows])
        gaps.append(gap(rows, values, sign, np.minimum(0, sign * model.C), np.maximum(0, sign * model.C), 0))
    return max(gaps)


def compare(train: Path, args: argparse.Namespace) -> None:
    test = train.with_name(train.name.replace(".train", ".test"))
    x, y, x_test, y_test = load_svmlight_files([train, test if test.exists() else train], dtype=np.float32)
    x, x_test, task = x.toarray(), x_test.toarray(), "SVC" if np.array_equal(y, y.round()) else "SVR"
    gamma = 1 / (x.shape[1] * float(x.var())) if args.gamma == "scale" else float(args.gamma)
    kernel = {"metric": args.kernel, "gamma": gamma, "coef0": 0.0, "filter_params": True}
    for name in args.engines.split(","):
        module, extra = ENGINES[name]
        if importlib.util.find_spec(module.split(".")[0]) is None:
            print(f"{name} is not installed")
            continue
        model = getattr(importlib.import_module(module), task)(
            C=args.c, kernel=args.kernel, gamma=gamma, **extra
        )
        fit, predict = best_time(model.fit, x, y), best_time(model.predict, x_test)
        quality = f"score {model.score(x_test, y_test):.4f}  KKT gap {kkt_gap(model, x, y, kernel):.5f}"
        print(f"{train.name:22} {name:8} fit {fit:8.4f} s  predict {predict:8.4f} s  {quality}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--c", type=float, default=1.0)
    parser.add_argument("--gamma", default="scale")
    parser.add_argument("--kernel", default="rbf", choices=["rbf", "linear", "poly"])
    parser.add_argument("--engines", default=",".join(ENGINES))
    arguments = parser.parse_args()
    for path in sorted(arguments.folder.glob("*.train*")):
        compare(path, arguments)
