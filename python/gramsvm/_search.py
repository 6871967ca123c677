"""GridSearchCV."""

import time
import warnings
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import model_selection
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring

from gramsvm import _dask
from gramsvm._convert import Array
from gramsvm._load import ESTIMATORS
from gramsvm._paths import Candidates, CrossValidation, Trials


class GridSearchCV(model_selection.GridSearchCV):
    """scikit-learn's grid search, in which each fit starts from a neighbouring one.

    It has the arguments, splits and results of ``sklearn.model_selection.GridSearchCV``. The quicker way
    serves the default score, "accuracy", "balanced_accuracy", "f1", "f1_macro", "roc_auc", "r2" and
    "neg_root_mean_squared_error". Anything else, such as a Pipeline, a subclass, callbacks, fit parameters
    or training scores, takes scikit-learn's own loop.

    It uses all cores whatever ``n_jobs`` is. With Dask as joblib's backend, it sends its paths of
    fits to the cluster.
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best."""
        candidates = list(model_selection.ParameterGrid(self.param_grid))
        has_fit_params = bool(set(params) - {"groups"})
        is_local = not _dask.client_of(X)
        is_native = is_local and y is not None and not has_fit_params and self._can_run_natively(candidates)
        metric = self._native_metric(y) if is_native else None
        if metric is None:
            super().fit(X, y, **params)
            return self

        cv = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        # Indexing turns masks and negative indices into plain row numbers.
        all_rows = np.arange(len(y), dtype=np.uintp)
        splits = [[all_rows[rows] for rows in split] for split in cv.split(X, y, **params)]
        try:
            if metric == "r2" and any(len(test) < 2 for _, test in splits):
                raise ValueError("R^2 is not defined for one row")
            estimator = clone(self.estimator)
            _, data = estimator._training_data(X, y, None)
            trials = CrossValidation(estimator, data, splits, metric).run(
                candidates, self.n_jobs, self.verbose
            )
        except (TypeError, ValueError):
            # A candidate or a split that is not valid: scikit-learn's loop applies error_score to it.
            return self._fit_with_scikit_learn(X, y, splits)
        self.n_splits_ = len(splits)
        self.multimetric_ = False
        self.scorer_ = check_scoring(self.estimator, self.scoring)
        self.cv_results_ = self._results(candidates, trials, -1 if metric == "rmse" else 1)
        if callable(self.refit):
            self.best_index_ = self.refit(self.cv_results_)
        else:
            self.best_index_ = self.cv_results_["rank_test_score"].argmin()
            self.best_score_ = self.cv_results_["mean_test_score"][self.best_index_]
        self.best_params_ = candidates[self.best_index_]
        if self.refit:
            started = time.perf_counter()
            self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
            self.refit_time_ = time.perf_counter() - started
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _fit_with_scikit_learn(self, X: Any, y: Any, splits: list[list[Array]]) -> Self:
        """The splits are those that ``cv`` has given already, since a generator gives them only once."""
        given: Any = self.cv
        self.cv: Any = [[rows.astype(np.intp) for rows in split] for split in splits]
        try:
            super().fit(X, y)
        finally:
            self.cv = given
        return self

    def _can_run_natively(self, candidates: Candidates) -> bool:
        # The library calls no Python: neither a subclass's methods nor callbacks.
        if (
            type(self) is not GridSearchCV
            or type(self.estimator) not in ESTIMATORS
            or hasattr(self, "_skl_callbacks")
            or callable(self.estimator.kernel)
            or self.return_train_score
            or not isinstance(self.scoring, str | None)
        ):
            return False
        base = self.estimator.get_params()
        for candidate in candidates:
            params = base | candidate
            if (
                callable(params["kernel"])
                or params.get("break_ties")
                or params["time_limit"] is not None
                or set(params) - set(base)
            ):
                return False
        return True

    def _native_metric(self, y: Any) -> str | None:
        """The library's name for the score, if it has one that means the same for these targets."""
        if is_regressor(self.estimator):
            return {"r2": "r2", "neg_root_mean_squared_error": "rmse"}.get(self.scoring or "r2")
        if not is_classifier(self.estimator):
            return None
        classes = np.unique(y).tolist()
        names = {"accuracy": "accuracy", "balanced_accuracy": "balanced-accuracy"}
        if len(classes) > 2:
            names["f1_macro"] = "f1"
        else:
            names["roc_auc"] = "roc-auc"
            # scikit-learn's F1 is that of the class 1, and the library's that of the second class.
            if classes[1:] == [1]:
                names["f1"] = "f1"
        return names.get(self.scoring or "accuracy")

    def _results(self, candidates: Candidates, trials: Trials, sign: int) -> dict[str, Any]:
        """``cv_results_``, as scikit-learn lays it out. ``sign`` makes a higher score a better one."""

        def table(key: str) -> Array:
            return np.array([[trial[key] for trial in row] for row in trials], dtype=float)

        scores = sign * table("score")
        failures = [trial["failure"] for row in trials for trial in row if trial["failure"]]
        if failures and (self.error_score == "raise" or len(failures) == scores.size):
            raise ValueError(failures[0])
        if failures:
            scores[np.isnan(scores)] = self.error_score
            warnings.warn(
                f"{len(failures)} of {scores.size} fits failed: {failures[0]}", FitFailedWarning, stacklevel=3
            )
        stopped = sum(trial["status"] not in ("converged", "failed") for row in trials for trial in row)
        if stopped:
            warnings.warn(
                f"{stopped} of {scores.size} fits stopped before they converged",
                ConvergenceWarning,
                stacklevel=3,
            )

        results: dict[str, Any] = {}
        for name, values in ("fit_time", table("fit_seconds")), ("score_time", table("score_seconds")):
            results |= {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}
        for name in sorted({name for candidate in candidates for name in candidate}):
            given = [candidate.get(name, 0) for candidate in candidates]
            is_absent = [name not in candidate for candidate in candidates]
            dtype = None if all(isinstance(value, int | float) for value in given) else object
            results[f"param_{name}"] = np.ma.MaskedArray(given, is_absent, dtype)
        results["params"] = candidates
        results |= {f"split{index}_test_score": column for index, column in enumerate(scores.T)}
        means = scores.mean(axis=1)
        ranks = rankdata(np.nan_to_num(-means, nan=np.inf), method="min").astype(np.int32)
        return results | {
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
