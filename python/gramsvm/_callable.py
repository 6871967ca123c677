"""Kernels that are Python functions, which are asked for a block at a time."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from gramsvm import _convert
from gramsvm._convert import Array

KernelFunction = Callable[[Any, Any], Any]

#: Up to this many rows, one call for the whole matrix is quickest. It then takes 32 MB.
MOST_ROWS_FOR_WHOLE_MATRIX = 2048
#: A prediction asks for about this many values at a time.
BAND_VALUES = 1 << 20


def n_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _indexable(X: Any) -> Any:
    return X.tocsr() if sparse.issparse(X) else X


def values(function: KernelFunction, X: Any, Y: Any) -> Array:
    """The function's matrix, checked."""
    matrix = np.asarray(_convert.dense(function(X, Y)), np.float64)
    if matrix.shape != (n_rows(X), n_rows(Y)):
        raise ValueError(
            f"the kernel function returned the shape {matrix.shape} for {n_rows(X)} and {n_rows(Y)} samples"
        )
    if not np.isfinite(matrix).all():
        raise ValueError("the kernel function returned NaN or infinity")
    return matrix


def bands(function: KernelFunction, X: Any, Y: Any, columns: Array) -> Iterator[Array]:
    """The matrix of X and these rows of Y, some rows at a time. With no columns it has one, of zeros."""
    if n_rows(X) == 0:
        raise ValueError("X has no samples")
    if len(columns) == 0:
        yield np.zeros((n_rows(X), 1))
        return
    X, vectors = _indexable(X), _safe_indexing(_indexable(Y), columns)
    height = max(BAND_VALUES // len(columns), 1)
    for first in range(0, n_rows(X), height):
        yield values(function, _safe_indexing(X, slice(first, first + height)), vectors)


class NumberedKernel:
    """The function as the native module calls it: with the numbers of samples, from 0 in X and -1 in Y."""

    def __init__(self, function: KernelFunction, X: Any, Y: Any = None) -> None:
        self._function = function
        self._X, self._Y = _indexable(X), _indexable(Y)
        # The library's threads take turns, so the function need not be thread-safe.
        self._lock = threading.RLock()
        #: What the native module takes in place of X and Y.
        self.x = np.arange(n_rows(X), dtype=np.float64)[:, None]
        self.y = self.x if Y is None else -1 - np.arange(n_rows(Y), dtype=np.float64)[:, None]

    def __call__(self, rows: Array, columns: Array) -> Array:
        with self._lock:
            return values(self._function, self._select(rows), self._select(columns))

    def _select(self, numbers: Array) -> Any:
        return _safe_indexing(self._X, numbers) if numbers[0] >= 0 else _safe_indexing(self._Y, -1 - numbers)
