"""Doubles the rows, features, density and classes in turn, and flags each step whose time outgrows its work.

    python benches/sweep.py [SWEEP...]

Each fit is timed three ways: by the crate's own clock, through Python, and through the command, from a file.
A time that falls is flagged too, since the smaller job then took a poor path. Any flag makes the status 1.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import gramsvm

#: A step may exceed its work by this factor, which allows for noise and for data that outgrow a cache.
SLACK = 1.6
#: The classes differ in this many dimensions, so more features make the problem no easier and no harder.
N_LATENT = 8


@dataclass(frozen=True)
class Job:
    kernel: str = "rbf"
    rows: int = 4000
    features: int = 32
    density: float = 1.0
    classes: int = 2


@dataclass(frozen=True)
class Sweep:
    first: Job
    doubled: str
    n_steps: int
    #: The factor by which a step multiplies the arithmetic.
    work: int


SWEEPS = {
    "rows": Sweep(Job(rows=32), "rows", 11, work=4),
    "wide-rows": Sweep(Job(rows=64, features=512), "rows", 8, work=4),
    "linear-rows": Sweep(Job("linear", rows=128), "rows", 11, work=4),
    "features": Sweep(Job(features=8), "features", 8, work=2),
    "linear-features": Sweep(Job("linear", features=8), "features", 8, work=4),
    "density": Sweep(Job(features=1024, density=1 / 128), "density", 7, work=2),
    "linear-words": Sweep(Job("linear", rows=8000, features=256, density=1 / 64), "features", 6, work=2),
    "classes": Sweep(Job(rows=4096), "classes", 8, work=4),
    "linear-classes": Sweep(Job("linear", rows=4096), "classes", 8, work=4),
}


def data(job: Job) -> tuple[Any, Any]:
    """Overlapping classes, whose rows have a mean squared norm of about 1."""
    random = np.random.default_rng(0)
    y = np.arange(job.rows) % job.classes
    centres = random.normal(size=(job.classes, N_LATENT))
    latent = 1.5 * centres[y] / np.linalg.norm(centres[y], axis=1, keepdims=True)
    latent += random.normal(size=latent.shape)
    x = latent @ random.normal(size=(N_LATENT, job.features)) + random.normal(size=(job.rows, job.features))
    x *= random.random(x.shape) < job.density
    x /= np.sqrt((x**2).sum() / job.rows)
    return (sparse.csr_matrix(x) if job.density < 1 else x), y


def best_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.3:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(job: Job, folder: Path) -> dict[str, float]:
    x, y = data(job)
    model = gramsvm.SVC(kernel=job.kernel, gamma=1.0, device="cpu")
    reports: list[dict[str, Any]] = []
    in_python = best_seconds(lambda: reports.append(model.fit(x, y).report_))
    assert all(report["converged"] for report in reports)

    if sparse.issparse(x):
        path = folder / "data.txt"
        dump_svmlight_file(x, y, str(path), zero_based=False)
    else:
        path = folder / "data.npy"
        np.save(path, np.column_stack([x, y]))
    command = ["gramsvm", "train", str(path), "-o", str(folder / "model"), "--task", "svc", "--device", "cpu"]
    command += ["--kernel", job.kernel, "--scale", "none"] + ["--gamma", "1"] * (job.kernel == "rbf")
    in_command = best_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    assert np.mean(gramsvm.load(folder / "model").predict(x[:200]) == model.predict(x[:200])) >= 0.98
    return {"Rust": min(report["seconds"] for report in reports), "Python": in_python, "command": in_command}


def run(name: str, folder: Path) -> int:
    """Returns the number of flagged steps."""
    sweep = SWEEPS[name]
    print(f"{name}: from {sweep.first}")
    n_flagged = 0
    before: dict[str, float] = {}
    for step in range(sweep.n_steps + 1):
        size = getattr(sweep.first, sweep.doubled) * 2**step
        times = measure(replace(sweep.first, **{sweep.doubled: size}), folder)
        ratios = {way: times[way] / seconds for way, seconds in before.items()}
        flagged = [way for way, ratio in ratios.items() if not 1 / SLACK <= ratio <= SLACK * sweep.work]
        cells = [f"{way} {seconds:8.4f} s x{ratios.get(way, 1):4.1f}" for way, seconds in times.items()]
        print(
            f"{size:10g}", *cells, f"JUMP in {', '.join(flagged)}" if flagged else "", sep="   ", flush=True
        )
        n_flagged += bool(flagged)
        before = times
    return n_flagged


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help=f"some of {', '.join(SWEEPS)}")
    with tempfile.TemporaryDirectory() as scratch:
        n_flagged = sum(run(name, Path(scratch)) for name in parser.parse_args().sweeps or SWEEPS)
    print(f"{n_flagged} steps flagged")
    sys.exit(n_flagged > 0)
