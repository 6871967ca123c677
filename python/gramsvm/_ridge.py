"""KernelRidge."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsvm import _callable, _convert
from gramsvm._convert import Adapters, Array, Settings, array_rules
from gramsvm._gram import gram_product
from gramsvm._operator import KernelOperator


@dataclass(eq=False, repr=False)
class KernelRidge(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Kernel ridge regression, in place of ``sklearn.kernel_ridge.KernelRidge``. It holds no large matrix.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The ridge, not negative.
    kernel : str or callable, default="linear"
        Any name that ``gramsvm.SVC`` takes. As in scikit-learn, a callable takes two single samples.
    gamma : float, default=None
        None is 1 / n_features, or 1 for "chi2".
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, default=None
        More arguments for a callable.
    tol : float, default=1e-5
        The relative residual to reach, in float64.
    cache_size, device, adapter, device_memory, n_threads
        As in ``gramsvm.KernelOperator``.

    Attributes
    ----------
    dual_coef_ : array of shape (n_samples,) or (n_samples, n_targets)
    X_fit_ : array or sparse matrix
    report_ : dict
        The device, the work done, the worst residual and whether the fit converged.
    """

    alpha: Any = 1
    _: KW_ONLY
    kernel: Any = "linear"
    gamma: float | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None
    tol: float = 1e-5
    cache_size: float | None = None
    device: str = "auto"
    adapter: Adapters | None = None
    device_memory: float | None = None
    n_threads: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target or several. A sample's weight divides its ridge."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **self._array_rules(X))
        targets = np.asarray(_convert.dense(y), np.float64).reshape(X.shape[0], -1)
        alphas = np.ravel(self.alpha).astype(np.float64)
        if len(alphas) not in (1, targets.shape[1]) or not np.all((alphas >= 0) & (alphas < np.inf)):
            raise ValueError(
                f"alpha is {self.alpha}, but must be one number from 0 up, or one for each target"
            )
        alphas = np.broadcast_to(alphas, targets.shape[1])

        operator = self._operator(X)
        coefficients = np.empty_like(targets)
        reports = []
        for alpha in np.unique(alphas):
            columns = alphas == alpha
            coefficients[:, columns] = operator.solve(targets[:, columns], alpha, self.tol, sample_weight)
            reports.append(operator.report_)
        worst = max(reports, key=lambda report: report["residual"])
        self.report_ = operator.usage | worst | {"products": sum(report["products"] for report in reports)}
        self.dual_coef_ = coefficients.reshape(y.shape)
        self.X_fit_ = X
        return self

    def predict(self, X: Any) -> Array:
        """The values, of the shape (n_samples,) or (n_samples, n_targets), computed in float64."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **self._array_rules(X) | {"dtype": np.float64})
        if self.kernel == "precomputed":
            return np.asarray(X @ self.dual_coef_)
        settings = self._settings()
        if callable(settings["kernel"]):
            bands = _callable.bands(settings["kernel"], X, self.X_fit_, np.arange(len(self.dual_coef_)))
            return np.concatenate([band @ self.dual_coef_ for band in bands])
        return gram_product(X, self.X_fit_, self.dual_coef_, **settings)

    def _array_rules(self, X: Any) -> dict[str, Any]:
        """The library checks only the values that it is given."""
        is_checked_later = self.kernel != "precomputed" and not callable(self._settings()["kernel"])
        return array_rules(X) | {"ensure_all_finite": not is_checked_later}

    def _operator(self, X: Any) -> KernelOperator:
        settings: Settings = self._settings() | {"cache_size": self.cache_size}
        if self.kernel != "precomputed":
            return KernelOperator(X, **settings)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel must be square, but is {X.shape[0]} by {X.shape[1]}")
        settings["kernel"] = lambda rows, columns: X[np.ix_(rows, columns)]
        return KernelOperator(np.arange(X.shape[0]), **settings)

    def _settings(self) -> Settings:
        """The kernel and the hardware. scikit-learn computes the kernels that only it has."""
        kernel = self.kernel
        if callable(kernel):
            kernel = partial(pairwise_kernels, metric=kernel, **(self.kernel_params or {}))
        elif kernel == "additive_chi2" or (kernel in ("poly", "polynomial") and self.degree % 1):
            shape = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            kernel = partial(pairwise_kernels, metric=kernel, filter_params=True, **shape)
        names = "gamma", "coef0", "device", "adapter", "device_memory", "n_threads"
        return {name: getattr(self, name) for name in names} | {"kernel": kernel, "degree": int(self.degree)}
