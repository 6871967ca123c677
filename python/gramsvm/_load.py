"""Opens a model file as an estimator."""

import json
import math
import os

import numpy as np

from gramsvm import _native
from gramsvm._base import BaseSVM
from gramsvm._classifiers import SVC, BaseSVC, NuSVC
from gramsvm._one_class import OneClassSVM
from gramsvm._regressors import SVR, NuSVR

ESTIMATORS: list[type[BaseSVM]] = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def load(path: str | os.PathLike[str]) -> BaseSVM:
    """Read a model that ``save`` or the ``gramsvm`` command wrote, as a fitted estimator.

    If the command scaled the features, the model takes raw ones and scales them itself;
    ``support_vectors_`` and ``coef_`` then refer to the scaled features.
    """
    model = _native.load(path)
    facts = model.describe()
    described = json.loads(facts["json"])
    params, kernel = described["params"], described["kernel"]
    class_weight = params["class_weight"]
    params |= kernel | {
        "kernel": kernel["name"],
        "C": math.inf if params["c"] is None else params["c"],
        "max_iter": -1 if params["max_iterations"] is None else params["max_iterations"],
        "time_limit": None,
        "cache_size": params["cache_bytes"] / 2**20 or 1,
        "class_weight": dict(class_weight["given"]) if isinstance(class_weight, dict) else {"balanced": "balanced"}.get(class_weight),
    }
    estimator = next(kind for kind in ESTIMATORS if kind._task == params["task"])()
    estimator.set_params(**{name: params[name] for name in estimator.get_params() if name in params})
    estimator.n_features_in_ = facts["n_features"]
    if isinstance(estimator, BaseSVC):
        estimator.classes_ = np.array(facts["classes"])
    estimator._adopt(model, facts, facts["is_sparse"])
    return estimator
