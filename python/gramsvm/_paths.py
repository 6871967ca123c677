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
class CrossValidation:
    """What all the fits of a search share. The estimator has checked the data, and so knows their classes."""

    estimator: BaseSVM
    data: tuple[Any, Any, Array | None]
    splits: list[list[Array]]
    metric: str

    def run(self, candidates: Candidates, n_jobs: int | None, verbose: int) -> Trials:
        backend, _ = joblib.parallel.get_active_backend()
        # Dask is optional, so its backend is known by name.
        if type(backend).__name__ == "DaskDistributedBackend":
            return self.run_on_cluster(candidates, n_jobs, verbose)
        return self.run_locally(candidates, list(range(len(self.splits))), verbose)

    def settings(self, candidates: Candidates) -> list[Settings]:
        return [copy.copy(self.estimator).set_params(**each)._settings() for each in candidates]

    def run_locally(self, candidates: Candidates, folds: list[int], verbose: int = 0) -> Trials:
        # The settings are made here, so that they follow this process's limit on threads.
        settings = self.settings(candidates)
        splits = [self.splits[fold] for fold in folds]
        on_progress = show_progress if verbose else None
        trials: Trials = json.loads(_native.search(settings, self.data, splits, self.metric, on_progress))
        return trials

    def run_on_cluster(self, candidates: Candidates, n_jobs: int | None, verbose: int) -> Trials:
        """Send each path to a worker. A path is a list of candidates, each warm-started from the one before.

        Where workers outnumber the paths, each path's folds are divided among them too.
        """
        paths = _native.paths(self.settings(candidates))
        workers_per_path = min(math.ceil(joblib.effective_n_jobs(n_jobs) / len(paths)), len(self.splits))
        assignments = list(product(paths, np.array_split(range(len(self.splits)), workers_per_path)))
        results = joblib.Parallel(n_jobs, verbose=verbose, batch_size=1, pre_dispatch="all")(
            joblib.delayed(CrossValidation.run_locally)(
                self, [candidates[index] for index in path], folds.tolist()
            )
            for path, folds in assignments
        )
        trials: Trials = [[] for _ in candidates]
        for (path, _), path_trials in zip(assignments, results, strict=True):
            for index, candidate_trials in zip(path, path_trials, strict=True):
                trials[index] += candidate_trials
        return trials

    def __sizeof__(self) -> int:
        """joblib sends a large argument to the cluster once, and not with each task."""
        samples = self.data[0]
        # A sparse matrix is a tuple of its shape and its arrays.
        sample_arrays = samples[1:] if isinstance(samples, tuple) else [samples]
        return sum(array.nbytes for arrays in (sample_arrays, *self.splits) for array in arrays)
