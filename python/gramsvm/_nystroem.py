"""Nystroem."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gramsvm import _convert, _native
from gramsvm._convert import Array, Settings, array_rules


@dataclass(eq=False, repr=False)
class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features that approximate a kernel, in place of ``sklearn.kernel_approximation.Nystroem``.

    The same ``random_state`` picks the same landmarks as there. The features then differ by a rotation,
    which makes ``normalization_`` triangular but for the order of its columns.

    Parameters
    ----------
    kernel : str, default="rbf"
        Any formula that ``gramsvm.SVC`` names.
    gamma : float, "scale" or "auto", default=None
        None is "auto": 1 / n_features.
    coef0 : float, default=None
        None is 1.
    degree : int, default=None
        None is 3.
    n_components : int, default=100
        The landmarks, and so the features: at most 20,000, and no more than the rows.
    random_state : int, RandomState or None, default=None
        None is 0.
    device : {"auto", "cpu", "gpu"}, default="auto"
    n_threads : int, default=None
    """

    kernel: str = "rbf"
    gamma: float | str | None = None
    coef0: float | None = None
    degree: int | None = None
    n_components: int = 100
    random_state: Any = None
    device: str = "auto"
    n_threads: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the landmarks. ``y`` is ignored."""
        X = validate_data(self, X, **array_rules(X))
        random = check_random_state(0 if self.random_state is None else self.random_state)
        rows = random.permutation(X.shape[0])[: max(self.n_components, 0)]
        gamma = "auto" if self.gamma is None else self.gamma
        self._gamma, self.normalization_ = _native.nystroem(
            self._settings(gamma), _convert.matrix(X), rows.tolist()
        )
        self.component_indices_ = rows
        self.components_ = X[rows]
        self._n_features_out = len(rows)
        return self

    def transform(self, X: Any) -> Array:
        """The features, of shape (n_samples, n_components). Dense float32 or narrower gives float32."""
        check_is_fitted(self)
        x = _convert.matrix(validate_data(self, X, reset=False, **array_rules(X)))
        landmarks = _convert.matrix(self.components_)
        return _native.nystroem_features(self._settings(self._gamma), x, landmarks, self.normalization_)

    def _settings(self, gamma: float | str) -> Settings:
        coef0 = 1.0 if self.coef0 is None else self.coef0
        return {
            **self.get_params(),
            "gamma": gamma,
            "coef0": coef0,
            "n_threads": _convert.threads(self.n_threads),
        }
