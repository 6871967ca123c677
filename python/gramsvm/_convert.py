"""Puts arguments into the forms that the native module takes."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Settings = dict[str, Any]
Adapters = int | str | Sequence[int | str]


def array_rules(X: Any) -> dict[str, Any]:
    """For scikit-learn's ``check_array``. The library checks the values itself."""
    dtype = np.float32 if _fits_float32(X) else np.float64
    return {"dtype": dtype, "accept_sparse": "csr", "ensure_all_finite": False}


def _fits_float32(X: Any) -> bool:
    """Whether float32 holds every value of X's types exactly, as it does those of uint8 and float16."""
    if hasattr(X, "dtypes"):
        dtypes = list(X.dtypes)
    elif hasattr(X, "dtype"):
        # A tensor's type is not NumPy's, but its array's is.
        dtypes = [X.dtype if isinstance(X.dtype, np.dtype) else np.asarray(X).dtype]
    else:
        return False
    return all(isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32) for dtype in dtypes)


def is_plain_matrix(X: Any) -> bool:
    """Whether scikit-learn's checks would pass X as it is. They take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float64, np.float32) and X.size > 0


def are_plain_targets(y: Any, n_rows: int) -> bool:
    """The same for y."""
    is_vector = type(y) is np.ndarray and y.shape == (n_rows,) and y.dtype.kind in "iubf"
    return is_vector and bool(np.isfinite(y).all())


def matrix(X: Any) -> Any:
    """A checked dense array as it is, or the parts of a checked CSR matrix."""
    if isinstance(X, np.ndarray):
        return X
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index = np.promote_types(X.indptr.dtype, X.indices.dtype)
    parts = (X.indptr, index), (X.indices[: X.nnz], index), (X.data[: X.nnz], np.float64)
    return X.shape, *(np.ascontiguousarray(part, dtype) for part, dtype in parts)


def dense(X: Any) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def labels(classes: Any) -> Array:
    """Classes as an array. Left to itself, NumPy rounds a list of integers to floats if some need uint64."""
    array = np.asarray(classes)
    is_rounded = array.dtype.kind == "f" and all(type(label) is int and label >= 0 for label in classes)
    return np.array(classes, np.uint64) if is_rounded else array


def weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.asarray(sample_weight, np.float64)
    if given.ndim > 1:
        raise ValueError(f"sample_weight has the shape {given.shape}, but must have one dimension")
    return given if given.ndim == 1 else np.full(n_rows, given)


def threads(n_threads: int | None) -> int | None:
    """joblib and Dask limit their workers through OMP_NUM_THREADS."""
    if n_threads is not None or "RAYON_NUM_THREADS" in os.environ:
        return n_threads
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if not limit.isdecimal() or (limit == "1" and _is_limit_left_by_dask()):
        return None
    return int(limit) or None


def _is_limit_left_by_dask() -> bool:
    """To start its workers, a LocalCluster sets OMP_NUM_THREADS=1 in its own process, and never unsets it."""
    # It sets this variable at the same time, which hardly anything else does.
    has_started_workers = "distributed" in sys.modules and "MALLOC_TRIM_THRESHOLD_" in os.environ
    return has_started_workers and multiprocessing.parent_process() is None and not _started_with_limit()


@functools.cache
def _started_with_limit() -> bool:
    import psutil  # distributed depends on it

    return "OMP_NUM_THREADS" in psutil.Process().environ()
