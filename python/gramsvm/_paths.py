"""Runs a search's fits: in this process, or path by path on a Dask cluster."""

import copy
import json
import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import joblib
import numpy as np

from gramsvm import _native
from gramsvm._base import BaseSVM, show_progress
from gramsvm._convert import Array, Settings

#: For each candidate, its trial on each split.
Trials = list[list[dict[str, Any]]]
Candidates = list[dict[str, Any]]


@dataclass(eq=False)
class Job:
    """What all the fits of a search share. The estimator has checked the data, and so knows their classes."""

    estimator: BaseSVM
    data: tuple[Any, Any, Array | None]
    splits: list[list[Array]]
    metric: str

    def run(self, candidates: Candidates, n_jobs: int | None, verbose: int) -> Trials:
        if type(joblib.parallel.get_active_backend()[0]).__name__ == "DaskDistributedBackend":
            return self.spread(candidates, n_jobs, verbose)
        return self.walk(candidates, list(range(len(self.splits))), verbose)

    def settings(self, candidates: Candidates) -> list[Settings]:
        return [copy.copy(self.estimator).set_params(**each)._settings() for each in candidates]

    def walk(self, candidates: Candidates, folds: list[int], verbose: int = 0) -> Trials:
        # The settings are made here, so that they follow this process's limit on threads.
        settings = self.settings(candidates)
        splits, report = [self.splits[fold] for fold in folds], show_progress if verbose else None
        trials: Trials = json.loads(_native.search(settings, self.data, splits, self.metric, report))
        return trials

    def spread(self, candidates: Candidates, n_jobs: int | None, verbose: int) -> Trials:
        """A task for each path. Where workers outnumber the paths, each path's folds are shared out too."""
        paths = _native.paths(self.settings(candidates))
        shares = min(math.ceil(joblib.effective_n_jobs(n_jobs) / len(paths)), len(self.splits))
        tasks = list(product(paths, np.array_split(range(len(self.splits)), shares)))
        found = joblib.Parallel(n_jobs, verbose=verbose, batch_size=1, pre_dispatch="all")(
            joblib.delayed(Job.walk)(self, [candidates[index] for index in path], folds.tolist())
            for path, folds in tasks
        )
        trials: Trials = [[] for _ in candidates]
        for (path, _), walked in zip(tasks, found, strict=True):
            for index, some in zip(path, walked, strict=True):
                trials[index] += some
        return trials

    def __sizeof__(self) -> int:
        """joblib sends a large argument to the cluster once, and not with each task."""
        parts = self.data[0][1:] if isinstance(self.data[0], tuple) else [self.data[0]]
        return sum(array.nbytes for arrays in (parts, *self.splits) for array in arrays)
