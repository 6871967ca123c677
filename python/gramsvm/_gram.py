"""Kernel matrices, and the devices that compute them."""

import json
from typing import Any

import numpy as np
from sklearn.utils import check_array

from gramsvm import _convert, _native
from gramsvm._convert import Adapters, Array, Settings, array_rules


def _arguments(X: Any, Y: Any, settings: Settings) -> tuple[Settings, Any, Any]:
    x = _convert.matrix(check_array(X, input_name="X", **array_rules(X)))
    y = x if Y is None else _convert.matrix(check_array(Y, input_name="Y", **array_rules(Y)))
    gamma = "auto" if settings["gamma"] is None else settings["gamma"]
    return settings | {"gamma": gamma, "n_threads": _convert.threads(settings["n_threads"])}, x, y


def _n_rows(matrix: Any) -> int:
    """The rows of what ``_convert.matrix`` gave: an array, or a tuple that starts with a shape."""
    shape = matrix.shape if isinstance(matrix, np.ndarray) else matrix[0]
    return int(shape[0])


def gram(
    X: Any,
    Y: Any = None,
    kernel: str = "rbf",
    gamma: str | float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    device: str = "auto",
    *,
    adapter: Adapters | None = None,
    device_memory: float | None = None,
    n_threads: int | None = None,
) -> Array:
    """The kernel matrix of shape (len(X), len(Y)). Y defaults to X.

    The default gamma is "auto": 1 / n_features, as in scikit-learn's pairwise kernels. "scale" comes from
    X and Y together, so it differs from one pair of sets to the next.

    A dense X of float32 or a narrower type gives float32, and anything else float64.
    ``device="gpu"`` computes in float32
    either way. The other parameters are those of ``gramsvm.SVC``.
    """
    settings, x, y = _arguments(X, Y, locals())
    shape = _n_rows(x), _n_rows(y)
    matrix = np.empty(shape, x.dtype if isinstance(x, np.ndarray) else np.float64)
    _native.gram(settings, x, y, matrix)
    return matrix


def gram_product(
    X: Any,
    Y: Any,
    coef: Any,
    kernel: str = "rbf",
    gamma: str | float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    device: str = "auto",
    *,
    adapter: Adapters | None = None,
    device_memory: float | None = None,
    n_threads: int | None = None,
) -> Array:
    """``gram(X, Y) @ coef``, without storing the matrix. ``coef`` has the shape (len(Y),) or (len(Y), k)."""
    return _native.gram_product(*_arguments(X, Y, locals()), np.asarray(coef, np.float64))


def devices() -> list[dict[str, Any]]:
    """The CPU, then each GPU adapter, the preferred one first, with the ``index`` that ``adapter`` takes."""
    cpu, adapters = json.loads(_native.devices())
    return [{"device": "cpu", "name": "cpu"} | cpu, *({"device": "gpu"} | adapter for adapter in adapters)]
