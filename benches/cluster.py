"""Times one fit on Dask workers of one thread each, against one process with as many threads.

python benches/cluster.py [--rows 200000] [--features 50] [--workers 2] [--repeats 3] [--direct]
"""

import argparse
import time
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import gramsvm


def generate(n_rows: int, n_features: int, n_blocks: int) -> tuple[Any, Any]:
    """Two overlapping clouds, one after the other, so that most blocks hold one class."""
    chunk = -(-n_rows // n_blocks)
    y = da.arange(n_rows, chunks=chunk) >= n_rows // 2
    noise = da.random.default_rng(0).normal(size=(n_rows, n_features), chunks=(chunk, -1))
    return (noise + y[:, None] * 3 / np.sqrt(n_features)).astype(np.float32), y


def timed_fit(name: str, model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    report = model.fit(X, y).report_
    seconds = time.perf_counter() - start
    assert report["converged"], report
    rounds = report["rounds"]
    megabytes = (report["bytes_uploaded"] + report["bytes_downloaded"]) / 1e6
    print(
        f"{name:8} {seconds:6.2f} s, {rounds} rounds, {report['kernel_values']:.3g} kernel values, "
        f"{report['waits'] / rounds:.2f} trips and {megabytes / rounds:.2f} MB a round",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--direct", action="store_true", help="send messages past the scheduler")
    options = parser.parse_args()

    cluster = LocalCluster(n_workers=options.workers, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster, direct_to_workers=options.direct) as client:
        X, y = client.persist(generate(options.rows, options.features, 4 * options.workers))
        wait([X, y])
        local_X, local_y = da.compute(X, y)
        local = gramsvm.SVC(device="cpu", n_threads=options.workers)
        spread = gramsvm.SVC(device="cpu")
        local_seconds, spread_seconds = [], []
        for _ in range(options.repeats):
            local_seconds.append(timed_fit("local", local, local_X, local_y))
            spread_seconds.append(timed_fit("cluster", spread, X, y))

    probes = local_X[:: max(1, options.rows // 2000)]
    difference = np.abs(spread.decision_function(probes) - local.decision_function(probes)).max()
    print(f"{len(spread.support_)} support vectors; the scores differ by at most {difference:.1e}")
    print(f"The cluster takes {min(spread_seconds) / min(local_seconds):.2f} times as long.")


if __name__ == "__main__":
    main()
