"""OneClassSVM."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from gramsvm import _dask, _native
from gramsvm._base import SHARED_DOC, BaseSVM
from gramsvm._convert import Array


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(OutlierMixin, BaseSVM):
    __doc__ = f"""Novelty detection, in place of ``sklearn.svm.OneClassSVM``.

    Parameters
    ----------
    nu : float, default=0.5
        The most training outliers and the fewest support vectors, as a share in (0, 1].{SHARED_DOC}"""

    _task = "one-class"
    nu: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn where the samples lie. ``y`` is ignored."""
        return super().fit(X, None, sample_weight)

    @available_if(BaseSVM._can_learn_in_batches)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch, and continue to the model of all the rows so far. "scale" gamma stays the first's."""
        return self._partial_fit(X, None, sample_weight)

    @_dask.lazy
    def decision_function(self, X: Any) -> Array:
        """A score for each sample, negative for an outlier."""
        return self._scores(X).ravel()

    @_dask.lazy
    def score_samples(self, X: Any) -> Array:
        """The scores before ``offset_`` is taken off."""
        return np.asarray(self.decision_function(X) + self.offset_)

    @_dask.lazy
    def predict(self, X: Any) -> Array:
        """1 for each inlier, and -1 for each outlier."""
        return 2 * self._predictions(X).astype(np.intp) - 1

    def _empty_result(self, method: str) -> Array:
        return np.empty(0, np.intp if method == "predict" else np.float64)

    def _set_fitted_attributes(self, model: _native.Model, facts: dict[str, Any], is_sparse: bool) -> None:
        super()._set_fitted_attributes(model, facts, is_sparse)
        self.offset_: Array = -self.intercept_
