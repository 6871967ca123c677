"""SVC and NuSVC."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from gramsvm import _convert, _dask, _native
from gramsvm._base import SHARED_DOC, BaseSVM
from gramsvm._convert import Array, Settings

CLASSIFIER_DOC = """
    probability : bool, default=False
        Whether to learn probabilities. They are rates, which class weights do not shift. ``predict`` then
        gives the class with the highest class weight times probability. The scores do not change.
    class_weight : dict or "balanced", default=None
        A factor on each class's sample weights.
    multi_class : {"ovo", "ovr", "crammer_singer"}, default="ovo"
        Whether there is a machine for each pair of classes, for each class against the rest, or
        (in SVC) one joint problem for all classes.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether "ovo" machines give a score for each class, or for each pair.
    break_ties : bool, default=False
        Whether tied votes go to the class with the highest score, and not to the first.
    random_state : int, RandomState or None, default=None
        Seeds the folds for probabilities, and the landmarks. None is a fixed seed."""


def _has_probabilities(estimator: "BaseSVC") -> bool:
    if estimator.probability in (False, "deprecated"):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


def _union(lists: list[Array]) -> Array:
    """The classes of all the lists, ascending."""
    # This also refuses a mix of numbers and text.
    classes = np.asarray(unique_labels(*lists))
    if classes.dtype.kind == "f" and all(each.dtype.kind in "iu" for each in lists):
        return _convert.labels(sorted({label for each in lists for label in each.tolist()}))
    return classes


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSVC(ClassifierMixin, BaseSVM):
    probability: bool = False
    class_weight: dict[Any, float] | str | None = None
    multi_class: str = "ovo"
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    @_dask.lazy
    def decision_function(self, X: Any) -> Array:
        """Scores of shape (n_samples,) for two classes, and otherwise as ``decision_function_shape`` says."""
        if len(getattr(self, "classes_", ())) <= 2:
            return self._scores(X).ravel()
        if self.decision_function_shape == "ovr":
            return self._apply(_native.Model.class_scores, X)
        scores = self._scores(X)
        scores *= self._sign
        return scores

    @_dask.lazy
    def predict(self, X: Any) -> Array:
        """The class of each sample."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        has_pair_scores = getattr(self, "_sign", 1) < 0
        if self.break_ties and has_pair_scores and not self.probA_.size:
            codes = self._apply(_native.Model.class_scores, X).argmax(axis=1)
        else:
            codes = self._predictions(X)
        return np.asarray(self.classes_[codes])

    @available_if(_has_probabilities)
    @_dask.lazy
    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (n_samples, n_classes)."""
        return self._apply(_native.Model.predict_proba, X)

    @available_if(_has_probabilities)
    @_dask.lazy
    def predict_log_proba(self, X: Any) -> Array:
        """Their logarithms."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    @available_if(lambda self: self._can_learn_in_batches() and self.multi_class != "crammer_singer")
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch, and continue to the model of all the rows so far.

        ``classes`` may name some yet to come.
        "scale" gamma and "balanced" weights stay those of the first batch.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the samples that are predicted rightly."""
        y, predicted, sample_weight = _dask.computed(y, self.predict(X), sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _empty_result(self, method: str) -> Array:
        n_classes = len(self.classes_)
        if method == "predict":
            return self.classes_[:0]
        if method == "decision_function" and n_classes == 2:
            return np.empty(0)
        has_machine_columns = method == "decision_function" and self.decision_function_shape == "ovo"
        return np.empty((0, len(self.intercept_) if has_machine_columns else n_classes))

    def _targets(self, y: Any, is_first: bool, classes: Any) -> Any:
        # scikit-learn's check is slow, and whole numbers always pass it.
        if y.dtype.kind not in "iub" and not (y.dtype.kind == "f" and np.array_equal(y, y.round())):
            check_classification_targets(y)
        known = [np.unique(y)]
        if classes is not None:
            known.append(_convert.labels(classes))
        if not is_first:
            known.append(self.classes_)
        self.classes_: Array = known[0] if len(known) == 1 else _union(known)
        # Mixing uint64 with signed integers, NumPy would compare them as floats.
        if self.classes_.dtype == np.uint64:
            y = y.astype(np.uint64)
        return self.classes_.tolist(), np.searchsorted(self.classes_, y).astype(np.uint32)

    def _settings(self) -> Settings:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(
                f"decision_function_shape is {self.decision_function_shape!r}, but must be ovr or ovo"
            )
        settings = super()._settings()
        if settings["probability"] == "deprecated":  # scikit-learn's default, which its get_params hands on
            settings["probability"] = False
        if self.random_state is not None:
            settings["seed"] = check_random_state(self.random_state).randint(2**31 - 1)
        if isinstance(self.class_weight, dict):
            # As in scikit-learn, spare keys are fine once every class has one: a fold may lack a class.
            weights = self.class_weight
            classes = self.classes_.tolist()
            keys = classes if all(label in weights for label in classes) else list(weights)
            settings["class_weight"] = [(label, weights[label]) for label in keys]
        return settings

    def _set_fitted_attributes(self, model: _native.Model, facts: dict[str, Any], is_sparse: bool) -> None:
        super()._set_fitted_attributes(model, facts, is_sparse)
        self.class_weight_: Array = facts["class_weight"]
        self.n_iter_ = facts["iterations"].clip(max=2**31 - 1).astype(np.int32)
        slopes, offsets = np.reshape(facts["sigmoids"], (-1, 2)).T
        self.probA_: Array = -slopes
        self.probB_: Array = offsets


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(BaseSVC):
    __doc__ = f"""Support vector classification, in place of ``sklearn.svm.SVC``.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on margin errors, positive. Infinity is a hard margin.{CLASSIFIER_DOC}{SHARED_DOC}"""

    _task = "svc"
    C: float = 1.0


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(BaseSVC):
    __doc__ = f"""Nu-support vector classification, in place of ``sklearn.svm.NuSVC``.

    Parameters
    ----------
    nu : float, default=0.5
        The most margin errors and the fewest support vectors, in (0, 1].{CLASSIFIER_DOC}{SHARED_DOC}"""

    _task = "nu-svc"
    nu: float = 0.5
