"""Kernel matrices, and the devices that compute them."""

import json
from typing import Any

import numpy as np
from sklearn.utils import check_array

from gramsvm import _convert, _native
from gramsvm._callable import KernelFunction, NumberedKernel
from gramsvm._convert import Adapters, Array, Settings, array_rules


def arguments(X: Any, Y: Any, settings: Settings) -> tuple[Settings, Any, Any]:
    """What the native module takes."""
    settings = settings | {"n_threads": _convert.threads(settings["n_threads"])}
    if callable(settings["kernel"]):
        kernel = NumberedKernel(settings["kernel"], X, None if Y is X else Y)
        return settings | {"kernel": kernel}, kernel.x, kernel.y
    x = _convert.matrix(check_array(X, input_name="X", **array_rules(X)))
    y = x if Y is None else _convert.matrix(check_array(Y, input_name="Y", **array_rules(Y)))
    gamma = "auto" if settings["gamma"] is None else settings["gamma"]
    return settings | {"gamma": gamma}, x, y


def layout(x: Any, y: Any) -> tuple[tuple[int, int], Any]:
    """The kernel matrix's shape and type. Each argument is an array, or a tuple that starts with a shape."""
    n_rows, n_columns = (int((each.shape if isinstance(each, np.ndarray) else each[0])[0]) for each in (x, y))
    return (n_rows, n_columns), x.dtype if isinstance(x, np.ndarray) else np.dtype(np.float64)


def _check_output(out: Any, shape: tuple[int, int], inputs: tuple[Any, ...]) -> None:
    is_float = isinstance(out, np.ndarray) and out.dtype in (np.float32, np.float64)
    if not is_float or out.shape != shape or not out.flags.carray:
        raise ValueError(f"out must be a writable, C-ordered float32 or float64 array of the shape {shape}")
    if any(isinstance(each, np.ndarray) and np.may_share_memory(each, out) for each in inputs):
        raise ValueError("out must not share memory with X or Y")


def gram(
    X: Any,
    Y: Any = None,
    kernel: str | KernelFunction = "rbf",
    gamma: str | float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    device: str = "auto",
    *,
    adapter: Adapters | None = None,
    device_memory: float | None = None,
    n_threads: int | None = None,
    out: Array | None = None,
) -> Array:
    """The kernel matrix of shape (len(X), len(Y)). Y defaults to X.

    The default gamma is "auto": 1 / n_features, or 1 for "chi2", as in scikit-learn's pairwise kernels.
    "scale" comes from X and Y together, so it differs from one pair of sets to the next.

    A dense X of float32 or a narrower type gives float32, and anything else float64.
    ``device="gpu"`` computes in float32 either way. ``out`` is an array of either type to fill and return,
    which may be memory-mapped. The other parameters are those of ``gramsvm.SVC``.
    """
    settings, x, y = arguments(X, Y, locals())
    shape, dtype = layout(x, y)
    if out is None:
        out = np.empty(shape, dtype)
    else:
        _check_output(out, shape, (x, y))
    _native.gram(settings, x, y, out)
    return out


def gram_product(
    X: Any,
    Y: Any,
    coef: Any,
    kernel: str | KernelFunction = "rbf",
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
    return _native.gram_product(*arguments(X, Y, locals()), np.asarray(coef, np.float64))


def devices() -> list[dict[str, Any]]:
    """The CPU, then each GPU adapter, the preferred one first, with the ``index`` that ``adapter`` takes."""
    cpu, adapters = json.loads(_native.devices())
    return [{"device": "cpu", "name": "cpu"} | cpu, *({"device": "gpu"} | adapter for adapter in adapters)]
