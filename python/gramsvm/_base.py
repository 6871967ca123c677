"""What all five estimators share."""

import json
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from gramsvm import _callable, _convert, _dask, _native
from gramsvm._convert import Adapters, Array, Settings, array_rules

SHARED_DOC = """
    kernel : str or callable, default="rbf"
        One of "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "cosine", "intersection", "tanimoto",
        "matern32", "matern52" and "precomputed". A callable takes two sets of samples and returns their
        kernel matrix. It is asked for a block at a time.
    degree : int, default=3
        The degree of "poly", from 0 to 1000.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's scale, not negative. "scale" is 1 / (n_features * X.var()); "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant term of "poly" and "sigmoid".
    scale : {"none", "standard", "range"}, default="none"
        How the model scales features, and in regression the target, to which C and epsilon then refer.
        It takes and predicts raw values; ``support_vectors_`` and ``coef_`` refer to the scaled features.
    tol : float, default=1e-3
        The KKT gap to reach in float64, and the error that scores may have.
    shrinking : bool, default=True
        Has no effect: the solver shrinks where that pays, and the answer is the same.
    cache_size : float, default=None
        The most megabytes of cached kernel values, over all threads. None allows an eighth of the memory.
    verbose : bool, default=False
        Whether to print progress.
    max_iter : int, default=-1
        The most solver steps for each machine, or -1 for no limit.
    time_limit : float, default=None
        The most seconds for a fit.
    warm_start : bool, default=False
        Whether ``fit`` starts from the last solution. That saves time after a small change.
    n_landmarks : int, default=None
        Approximate the kernel by this many landmarks, up to 20,000, so that time is linear in the rows.
    max_rows : int, default=None
        The most rows that ``partial_fit`` keeps between batches: those nearest a margin.
    solver : {"decomposition", "clarabel"}, default="decomposition"
        The method for the dual QP. "clarabel" takes at most 4,000 variables.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where kernel values are computed. "auto" follows the environment variable GRAMSVM_DEVICE of the
        process that does the work, and otherwise takes a GPU only for large jobs.
    adapter : int, str or list, default=None
        The GPUs to use: an index from ``gramsvm.devices()``, part of a name, a list of those, or "all".
        None follows GRAMSVM_ADAPTER.
    device_memory : float, default=None
        The most megabytes to hold on each GPU. None suits the card.
    n_threads : int, default=None
        CPU threads. None follows RAYON_NUM_THREADS, then OMP_NUM_THREADS, and is otherwise all cores.

    Attributes
    ----------
    report_ : dict
        The device, the work done, both objectives, the KKT gap and whether the fit converged.
        The other attributes are those of the class of the same name in ``sklearn.svm``.
    """

NEEDS_LOCAL_ROWS = (
    "needs the rows in this process, but X is on a Dask cluster; pass X.compute() to fetch them"
)

#: Attributes that only save time.
UNPICKLED = "_first_batch", "_at_support"


def show_progress(done: int, problems: int, iterations: int, kkt_gap: float) -> None:
    print(
        f"[gramsvm] {done} of {problems} problems, {iterations} iterations, KKT gap {kkt_gap:.3g}", flush=True
    )


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSVM(BaseEstimator):
    _task: ClassVar[str]
    # Only a loaded model sets these.
    _encodes = False
    _takes_any_width = False

    kernel: str | Callable[[Any, Any], Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    scale: str = "none"
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float | None = None
    verbose: bool | int = False
    max_iter: int = -1
    time_limit: float | None = None
    warm_start: bool = False
    n_landmarks: int | None = None
    max_rows: int | None = None
    solver: str = "decomposition"
    device: str = "auto"
    adapter: Adapters | None = None
    device_memory: float | None = None
    n_threads: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in UNPICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In pickles from before scale was a parameter, only the model knows it.
        if "scale" not in state and "_model" in state:
            state["scale"] = json.loads(state["_model"].describe()["json"])["params"]["scale"]
        super().__setstate__(state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A sample's weight is a factor on C, and a weight of zero leaves it out.

        A weight of 2 is as good as a second copy, except that "scale" gamma, landmarks and the folds for
        probabilities count the row once.

        Under a distributed Client, the rows of a Dask array or data frame stay on the workers.
        """
        earlier = self.__dict__.pop("_model", None)
        for name in "_learner", "_first_batch", "_encodes", "_takes_any_width":
            self.__dict__.pop(name, None)
        earlier = earlier if self.warm_start else None
        if client := _dask.client_of(X):
            return self._finish(*self._fit_on_cluster(client, X, y, sample_weight, earlier))
        if callable(self.kernel):
            return self._fit_callable(self.kernel, X, y, sample_weight, earlier)
        X, data = self._training_data(X, y, sample_weight)
        model = _native.fit(self._settings(), data, self._on_progress(), earlier)
        # No copy is made, and none is pickled. It is there in case partial_fit follows.
        self._first_batch = X, self._settings(), data
        return self._finish(model, X.shape, sparse.issparse(X))

    def _fit_callable(
        self,
        function: _callable.KernelFunction,
        X: Any,
        y: Any,
        sample_weight: Any,
        earlier: _native.Model | None,
    ) -> Self:
        """The model is that of the precomputed matrix, of which only a small one is ever held."""
        if self.scale != "none":
            raise ValueError(f'scale is {self.scale!r}, but must be "none" with a callable kernel')
        self._X_fit = X
        n_rows = _callable.n_rows(X)
        kernel = _callable.NumberedKernel(function, X)
        is_small = n_rows <= _callable.MOST_ROWS_FOR_WHOLE_MATRIX and self.n_landmarks is None
        _, data = self._training_data(
            _callable.values(function, X, X) if is_small else kernel.x, y, sample_weight
        )
        settings = self._settings() | {"kernel": "precomputed" if is_small else kernel}
        model = _native.fit(settings, data, self._on_progress(), earlier)
        self.n_features_in_ = n_rows
        return self._finish(model, (n_rows, n_rows), False)

    def _fit_on_cluster(
        self, client: Any, X: Any, y: Any, sample_weight: Any, earlier: _native.Model | None
    ) -> tuple[_native.Model, tuple[int, int], bool]:
        """The model, the shape of X, and whether it is sparse."""
        from gramsvm._cluster import ClusterRows  # It needs Dask.

        if callable(self.kernel):
            raise ValueError(f"a callable kernel {NEEDS_LOCAL_ROWS}")
        columns = _dask.header(X)
        with ClusterRows(client) as rows:
            y, sample_weight = rows.compute(X, y, sample_weight)
            is_supervised = self._task != "one-class"
            targets = self._targets(validate_data(self, y=y), True, None) if is_supervised else None
            validate_data(self, columns, y, skip_check_array=True)
            weights = _convert.weights(sample_weight, rows.n_rows)
            owners = rows.start_actors(self._hardware() | {"n_threads": self.n_threads})
            model = _native.fit_on_cluster(
                self._settings(), rows.actors, (owners, targets, weights), self._on_progress(), earlier
            )
        return model, (rows.n_rows, columns.shape[1]), rows.is_sparse

    def _can_learn_in_batches(self) -> bool:
        return self.kernel != "precomputed" and not callable(self.kernel) and self.n_landmarks is None

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if _dask.client_of(X):
            raise ValueError(f"partial_fit {NEEDS_LOCAL_ROWS}")
        is_first = not self.__sklearn_is_fitted__()
        learner = _native.Learner(None) if is_first else self._resume()
        before = dict(self.__dict__)
        try:
            X, data = self._training_data(X, y, sample_weight, is_first, classes)
            learner, model = learner.with_batch(self._settings(), data, self._on_progress())
            self._learner: _native.Learner = learner
            return self._finish(model, X.shape, sparse.issparse(X))
        except BaseException:
            # Whatever interrupts it, Ctrl-C included, the batch can be given again.
            self.__dict__ = before
            raise

    def _resume(self) -> _native.Learner:
        """The learner that ``partial_fit`` continues.

        ``fit`` copies no rows, so after it the learner is made by fitting the caller's arrays again. They may
        have changed since, which the objective or the support vectors then show.
        """
        if hasattr(self, "_learner"):
            return self._learner
        if not hasattr(self, "_first_batch"):
            raise ValueError("this model holds only its support vectors; learning goes on from a checkpoint")
        X, settings, data = self._first_batch
        learner, model = _native.Learner(None).with_batch(settings, data, None)
        objective = model.describe()["report_numbers"]["dual_objective"]
        # A fit that stopped early need not reach the same objective twice.
        is_same = self.fit_status_ or np.isclose(objective, self.report_["dual_objective"], rtol=1e-3)
        if not is_same or not self._model.are_support_vectors(_convert.matrix(X[self.support_])):
            raise ValueError(
                "the training data have changed since fit; start with partial_fit, which copies them"
            )
        self._learner = learner
        del self._first_batch
        return learner

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Write all that ``partial_fit`` needs to go on after ``gramsvm.load_checkpoint``, rows included."""
        check_is_fitted(self)
        self._resume().save(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which ``gramsvm.load`` and the ``gramsvm`` command read."""
        check_is_fitted(self)
        if callable(self.kernel):
            raise ValueError("a model file cannot hold a callable kernel; pickle the estimator instead")
        self._model.save(path)

    @cached_property
    def support_vectors_(self) -> Any:
        """The support vectors, of shape (n_SV, n_features). Empty for a precomputed or callable kernel."""
        check_is_fitted(self)
        if self._kernel_name == "precomputed":
            return np.empty((0, 0))
        vectors = self._model.support_vectors(self._sparse)
        return sparse.csr_matrix(*vectors) if self._sparse else vectors

    @property
    def coef_(self) -> Any:
        """With a linear kernel, each machine's weight vector as a row."""
        check_is_fitted(self)
        if (parts := self._model.weights()) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._sign * sparse.csr_matrix(*parts)
        return weights if self._sparse else weights.toarray()

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, is_first: bool = True, classes: Any = None
    ) -> tuple[Any, tuple[Any, Any, Array | None]]:
        """The checked samples, and then what the native module takes."""
        if self._is_table(X):
            X = self._encode(X)
            targets = None if y is None else self._targets(column_or_1d(y), is_first, classes)
        elif self._task == "one-class":
            X = validate_data(self, X, reset=is_first, **array_rules(X))
            targets = None
        elif is_first and _convert.is_plain_matrix(X) and _convert.are_plain_targets(y, len(X)):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            targets = self._targets(y, is_first, classes)
        else:
            X, y = validate_data(self, X, y, reset=is_first, **array_rules(X))
            targets = self._targets(y, is_first, classes)
        return X, (_convert.matrix(X), targets, _convert.weights(sample_weight, X.shape[0]))

    def _targets(self, y: Any, is_first: bool, classes: Any) -> Any:
        return np.asarray(y, np.float64)

    def _is_table(self, X: Any) -> bool:
        """Whether X is a data frame for a model whose columns the command encoded."""
        return self._encodes and hasattr(X, "to_csv")

    def _encode(self, X: Any) -> Any:
        # The index keeps a row whose cells are all missing from being skipped as empty.
        features = sparse.csr_matrix(*self._model.encode(X.reset_index(drop=True).to_csv().encode()))
        return features if self._sparse else features.toarray()

    def _on_progress(self) -> Callable[[int, int, int, float], None] | None:
        return show_progress if self.verbose else None

    def _hardware(self) -> Settings:
        n_threads = _convert.threads(self.n_threads)
        return {
            "device": self.device,
            "adapter": self.adapter,
            "device_memory": self.device_memory,
            "n_threads": n_threads,
        }

    def _settings(self) -> Settings:
        settings = {field.name: getattr(self, field.name) for field in fields(self)} | self._hardware()
        settings["max_iter"] = None if self.max_iter == -1 else self.max_iter
        names = getattr(self, "feature_names_in_", None)
        return settings | {"task": self._task, "feature_names": None if names is None else list(names)}

    def _finish(self, model: _native.Model, shape: tuple[int, int], is_sparse: bool) -> Self:
        self._set_fitted_attributes(model, model.describe(), is_sparse)
        self.shape_fit_ = shape
        if self.verbose:
            summary = "[gramsvm] {status}: {iterations} iterations on {device}, KKT gap {kkt_gap:.3g}"
            print(summary.format(**self.report_))
        for index, text in enumerate(self.report_["warnings"]):
            is_about_stopping = index == 0 and not self.report_["converged"]
            warnings.warn(text, ConvergenceWarning if is_about_stopping else UserWarning, stacklevel=3)
        return self

    def _set_fitted_attributes(self, model: _native.Model, facts: dict[str, Any], is_sparse: bool) -> None:
        described = json.loads(facts["json"])
        self.__dict__.pop("support_vectors_", None)
        self.__dict__.pop("_at_support", None)
        self._model = model
        self._sparse = is_sparse
        self._kernel_name = described["kernel"]["name"]
        self._gamma = described["fitted_kernel"].get("gamma", 0.0)
        # Above two classes, scikit-learn's pair scores point to the first class, and ours to the second.
        has_pair_scores = len(facts["classes"]) > 2 and described["params"]["multi_class"] == "ovo"
        self._sign = -1.0 if has_pair_scores else 1.0
        self.report_: dict[str, Any] = described["report"] | facts["report_numbers"]
        self.fit_status_ = int(not self.report_["converged"])
        self.support_: Array = facts["support"].astype(np.int32)
        self.n_support_: Array = facts["n_support"].astype(np.int32)
        self.intercept_: Array = self._sign * facts["intercept"]
        dual_coef = self._sign * facts["dual_coef"]
        self.dual_coef_ = sparse.csr_matrix(dual_coef) if is_sparse else dual_coef
        self.n_iter_: Any = self.report_["iterations"]

    @cached_property
    def _at_support(self) -> _native.Model:
        return self._model.at_support()

    def _apply(self, method: Callable[[_native.Model, Any, Settings], Array], X: Any) -> Array:
        """Calls one of the native model's methods that predict."""
        # check_is_fitted is slow, so it is called only to raise its error.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        hardware = self._hardware()
        if callable(self.kernel):
            bands = _callable.bands(self.kernel, X, self._X_fit, self.support_)
            return np.concatenate([method(self._at_support, band, hardware) for band in bands])
        return method(self._model, _convert.matrix(self._checked(X)), hardware)

    def _checked(self, X: Any) -> Any:
        if self._is_table(X):
            return self._encode(X)
        if self._takes_any_width:
            return check_array(X, **array_rules(X))
        is_plain = _convert.is_plain_matrix(X) and X.shape[1] == self.n_features_in_
        if is_plain and not hasattr(self, "feature_names_in_"):
            return X
        return validate_data(self, X, reset=False, **array_rules(X))

    def _empty_result(self, method: str) -> Array:
        """What a method that predicts would give for no rows."""
        return np.empty(0)

    def _scores(self, X: Any) -> Array:
        return self._apply(_native.Model.decision_function, X)

    def _predictions(self, X: Any) -> Array:
        return self._apply(_native.Model.predict, X)
