"""The regressors that are models of the library."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from gramsvm import _dask
from gramsvm._base import SHARED_DOC, BaseSVM
from gramsvm._convert import Array


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSVR(RegressorMixin, BaseSVM):
    C: float = 1.0

    @available_if(BaseSVM._can_learn_in_batches)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch, and continue to the model of all the rows so far. "scale" gamma stays the first's."""
        return self._partial_fit(X, y, sample_weight)

    @_dask.lazy
    def predict(self, X: Any) -> Array:
        """The value of each sample."""
        return self._predictions(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of the predictions, R^2."""
        y, predicted, sample_weight = _dask.computed(y, self.predict(X), sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(BaseSVR):
    __doc__ = f"""Epsilon-support vector regression, in place of ``sklearn.svm.SVR``.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors, positive and finite.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.{SHARED_DOC}"""

    _task = "svr"
    epsilon: float = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(BaseSVR):
    __doc__ = f"""Nu-support vector regression, in place of ``sklearn.svm.NuSVR``.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors, positive and finite.
    nu : float, default=0.5
        The most samples outside the tube and the fewest support vectors, as a share in (0, 1].{SHARED_DOC}"""

    _task = "nu-svr"
    nu: float = 0.5


@dataclass(kw_only=True, eq=False, repr=False)
class RidgeModel(BaseSVR):
    __doc__ = f"""What ``gramsvm.load`` gives for the task ridge: kernel ridge with one target.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the ridge.{SHARED_DOC}"""

    _task = "ridge"
    tol: float = 1e-5
