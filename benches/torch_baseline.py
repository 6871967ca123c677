"""Times in PyTorch float32 the kernel work that `gramsvm bench` times.

    python benches/torch_baseline.py [ROWS ...]

As there, a time includes the copies to and from the device, and is the best of three runs. PyTorch has no
SVM solver, so there is no fit; a prediction is the product.
"""

import sys
import time
from collections.abc import Callable

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
#: The rows of the kernel matrix that the product holds at once.
BAND = 4096


def kernel(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    gamma = 1 / x.shape[1]
    exponents = torch.addmm(-gamma * y.square().sum(1), x, y.T, alpha=2 * gamma)
    return exponents.sub_(gamma * x.square().sum(1, keepdim=True)).exp_()


def gram(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return kernel(x.to(DEVICE), y.to(DEVICE)).cpu()


def product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    x, y = x.to(DEVICE), y.to(DEVICE)
    return torch.cat([kernel(band, y) @ y[:, 0] for band in x.split(BAND)]).cpu()


def seconds(
    job: Callable[[torch.Tensor, torch.Tensor], torch.Tensor], x: torch.Tensor, y: torch.Tensor
) -> float:
    started = time.perf_counter()
    job(x, y)
    return time.perf_counter() - started


if __name__ == "__main__":
    torch.set_float32_matmul_precision("highest")
    print(DEVICE)
    for rows in map(int, sys.argv[1:] or ["4000", "16000"]):
        for features in 16, 128, 784:
            x, y = torch.rand(2, rows, features) * 2 - 1
            exact = torch.exp(-torch.cdist(x[:9].double(), y.double()).square() / features)
            assert torch.allclose(gram(x[:9], y).double(), exact, atol=1e-4)
            for job, columns in (gram, y[:4000]), (product, y):
                best = min(seconds(job, x, columns) for _ in range(3))
                print(
                    f"{job.__name__:8} {rows:7} {features:4} {best:8.4f} s",
                    f"{2e-9 * rows * len(columns) * features / best:8.1f} GFLOP/s",
                )
