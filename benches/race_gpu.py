"""Races gramsvm against PyTorch on the fused RBF product, and against cuML and ThunderSVM on a fit.

    python benches/race_gpu.py [--rows N] [--fit-rows N] [--adapter WHICH]

A rival that is not installed is left out, and named. Without a hardware GPU, everything runs on the CPU at
small sizes. Every answer is checked. A time is the best of a few runs, after one that is not timed.
"""

import argparse
import importlib
import importlib.util
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

import gramsvm

Array = NDArray[Any]

FEATURES = 16, 54, 128, 784
FIT_FEATURES = 54
#: PyTorch holds so many kernel values at once, and its better time counts. The first number fits a large
#: card's cache, and the second needs few launches.
BAND_VALUES = 1 << 23, 1 << 28
#: A sum may be this far from float64's, as a share of the largest.
AGREEMENT = 1e-3
#: The share of test rows on which a rival's labels must be ours.
SAME_LABELS = 0.99
#: The modules that have an SVC with scikit-learn's parameters.
FIT_RIVALS = {"cuML": "cuml.svm", "ThunderSVM": "thundersvm"}


def is_installed(name: str, module: str) -> bool:
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        print(f"{name} is not installed, so it is left out")
        return False
    return True


def best_time(job: Callable[[], Any]) -> tuple[float, Any]:
    """The best of up to three runs, within about a second, and the last one's result."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        started = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - started)
    return min(times), result


def uniform(shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed).random(shape, np.float32) * 2 - 1


class Torch:
    """The product in PyTorch's float32, with TF32 off."""

    def __init__(self, on_gpu: bool) -> None:
        self.torch = importlib.import_module("torch")
        self.torch.set_float32_matmul_precision("highest")
        self.device = self.torch.device("cpu")
        if on_gpu:
            self.device = self.torch.accelerator.current_accelerator(check_available=True) or self.device

    def upload(self, arrays: tuple[Array, ...]) -> list[Any]:
        return [self.torch.from_numpy(array).to(self.device) for array in arrays]

    def product(self, x: Any, y: Any, coef: Any, band_values: int) -> Any:
        """The norms are two more features of the matrix product, which saves passes over the values."""
        torch = self.torch
        gamma = 1 / x.shape[1]
        x_norms = -gamma * x.square().sum(1, keepdim=True)
        y_norms = -gamma * y.square().sum(1, keepdim=True)
        # The fastest matrix products want rows of whole vectors.
        n_zeros = -(x.shape[1] + 2) % 8
        left = torch.cat([2 * gamma * x, x_norms, torch.ones_like(x_norms), x.new_zeros(len(x), n_zeros)], 1)
        right = torch.cat([y, torch.ones_like(y_norms), y_norms, y.new_zeros(len(y), n_zeros)], 1)
        bands = left.split(max(band_values // len(y), 1))
        sums = torch.cat([(band @ right.T).exp_() @ coef for band in bands])
        # Reading one value waits for the device.
        sums[-1].item()
        return sums

    def times(self, arrays: tuple[Array, ...]) -> tuple[float, float, Array]:
        """The time with the copies, the time with the data on the device, and the sums."""
        resident = self.upload(arrays)
        self.product(*(tensor[:1000] for tensor in resident), BAND_VALUES[0])
        by_band = {band: best_time(partial(self.product, *resident, band))[0] for band in BAND_VALUES}
        band = min(by_band, key=by_band.__getitem__)
        with_copies, sums = best_time(lambda: self.product(*self.upload(arrays), band).cpu().numpy())
        return with_copies, by_band[band], sums


def check_sums(name: str, sums: Array, x: Array, y: Array, coef: Array) -> None:
    rows = np.linspace(0, len(x) - 1, 8).astype(int)
    exact = np.exp(-cdist(x[rows], y, "sqeuclidean") / x.shape[1]) @ coef
    error = np.abs(sums[rows] - exact).max() / np.abs(exact).max()
    if not (error <= AGREEMENT and np.isfinite(sums).all()):
        raise SystemExit(f"{name}'s sums are not all finite, or are off by {error:.1e} of the largest")


def race_products(n_rows: int, hardware: dict[str, Any]) -> None:
    torch = Torch(hardware["device"] == "gpu") if is_installed("PyTorch", "torch") else None
    print("\nK(X, Y) @ coef in float32. gramsvm's seconds include its copies.")
    heading = "features     rows  gramsvm  TFLOP/s"
    if torch:
        print(f"PyTorch {torch.torch.__version__} runs on {torch.device}. A lead is its time over gramsvm's.")
        heading += "  PyTorch   lead  without copies   lead"
    print(heading)
    for n_features in FEATURES:
        # Wider data have fewer rows, so that each race takes about as long.
        size = round(n_rows * min(1, math.sqrt(200 / n_features)) / 128) * 128 or n_rows
        arrays = uniform((size, n_features), 1), uniform((size, n_features), 2), uniform((size,), 3)
        ours = partial(gramsvm.gram_product, *arrays, **hardware)
        ours()
        seconds, sums = best_time(ours)
        check_sums("gramsvm", sums, *arrays)
        line = f"{n_features:8} {size:8} {seconds:8.4f} {2e-12 * size**2 * n_features / seconds:8.2f}"
        if torch:
            with_copies, on_device, sums = torch.times(arrays)
            check_sums("PyTorch", sums, *arrays)
            line += f" {with_copies:8.4f} {with_copies / seconds:6.2f}"
            line += f" {on_device:15.4f} {on_device / seconds:6.2f}"
        print(line, flush=True)


def race_fits(n_rows: int, hardware: dict[str, Any]) -> None:
    print(f"\nAn RBF SVC of {n_rows} x {FIT_FEATURES}, with C = 1 and tol = 0.001")
    x = uniform((n_rows, FIT_FEATURES), 4)
    test = uniform((2000, FIT_FEATURES), 5)
    labels = (x[:, 0] + x[:, 1] * x[:, 2] > 0).astype(np.int32)
    estimators = {"gramsvm": partial(gramsvm.SVC, **hardware)}
    for name, module in FIT_RIVALS.items():
        if is_installed(name, module):
            estimators[name] = importlib.import_module(module).SVC

    print("library      seconds  support vectors  same labels")
    our_labels = None
    for name, estimator in estimators.items():
        model = estimator(kernel="rbf", gamma=1 / FIT_FEATURES, C=1.0, tol=1e-3)
        model.fit(x[:1000], labels[:1000])
        seconds, _ = best_time(partial(model.fit, x, labels))
        predicted = np.asarray(model.predict(test))
        if our_labels is None:
            our_labels = predicted
            if not model.report_["converged"]:
                raise SystemExit("gramsvm's fit did not converge")
        same = np.mean(predicted == our_labels)
        print(f"{name:11} {seconds:8.3f} {len(model.support_):16} {same:12.2%}", flush=True)
        if same < SAME_LABELS:
            raise SystemExit(f"{name} and gramsvm disagree")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--rows", type=int, help="of X and of Y (default: 200000 on a GPU, and otherwise 8000)"
    )
    parser.add_argument("--fit-rows", type=int, help="(default: 100000 on a GPU, and otherwise 8000)")
    parser.add_argument("--adapter", help="gramsvm's GPUs (default: the best, if it is hardware)")
    options = parser.parse_args()

    cards = [device for device in gramsvm.devices()[1:] if device["kind"] != "software"]
    on_gpu = bool(cards or options.adapter)
    hardware = {"device": "gpu", "adapter": options.adapter} if on_gpu else {"device": "cpu"}
    print("gramsvm runs on", gramsvm.SVC(**hardware).fit([[0], [1]], [0, 1]).report_["device"])
    race_products(options.rows or (200_000 if cards else 8000), hardware)
    race_fits(options.fit_rows or (100_000 if cards else 8000), hardware)


if __name__ == "__main__":
    main()
