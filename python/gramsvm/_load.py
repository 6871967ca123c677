"""Opens a model file as an estimator."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from gramsvm import _convert, _native
from gramsvm._base import BaseSVM
from gramsvm._classifiers import SVC, BaseSVC, NuSVC
from gramsvm._one_class import OneClassSVM
from gramsvm._regressors import SVR, NuSVR, RidgeModel

ESTIMATORS: list[type[BaseSVM]] = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, RidgeModel]


def load(path: str | os.PathLike[str]) -> BaseSVM:
    """Read a model that ``save``, the ``gramsvm`` command or LIBSVM wrote, as a fitted estimator.

    The command's scaling becomes the parameter ``scale``. If it read a table with a header,
    the model takes a data frame with the same columns.
    """
    return _estimator(_native.load(path))


def load_checkpoint(path: str | os.PathLike[str]) -> BaseSVM:
    """Read what ``save_checkpoint`` or the command's ``--checkpoint`` wrote, for ``partial_fit``."""
    learner = _native.Learner(Path(path).read_bytes())
    model, _, max_rows = learner.state()
    estimator = _estimator(model)
    estimator._learner = learner
    estimator.max_rows = max_rows
    return estimator


def _class_weight(stored: Any) -> dict[Any, float] | str | None:
    if isinstance(stored, dict):
        return dict(stored["given"])
    return "balanced" if stored == "balanced" else None


def _estimator(model: _native.Model) -> BaseSVM:
    facts = model.describe()
    described = json.loads(facts["json"])
    params = described["params"]
    kernel = described["kernel"]
    params |= kernel | {
        "kernel": kernel["name"],
        "C": math.inf if params["c"] is None else params["c"],
        "max_iter": -1 if params["max_iterations"] is None else params["max_iterations"],
        "time_limit": None,
        "cache_size": (params["cache_bytes"] / 2**20 or 1) if "cache_bytes" in params else None,
        "class_weight": _class_weight(params["class_weight"]),
    }
    estimator = next(kind for kind in ESTIMATORS if kind._task == params["task"])()
    estimator.set_params(**{name: params[name] for name in estimator.get_params() if name in params})
    estimator.n_features_in_ = facts["n_features"]
    if facts["feature_names"] is not None:
        # The command may have encoded text and filled gaps, so a data frame goes through its reader too.
        roles = [column["role"] for column in described["schema"]["table"]]
        if all(role == {"number": {"fill": None}} for role in roles):
            estimator.feature_names_in_ = np.array(facts["feature_names"], dtype=object)
        else:
            estimator._encodes = True
    estimator._takes_any_width = facts["takes_any_width"]
    if isinstance(estimator, BaseSVC):
        estimator.classes_ = _convert.labels(facts["classes"])
    estimator._set_fitted_attributes(model, facts, facts["is_sparse"])
    return estimator
