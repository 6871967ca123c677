"""Dask arrays and data frames as input. Nothing here imports Dask unless the caller has."""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

Method = TypeVar("Method", bound=Callable[..., Any])


def is_collection(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "ndim")


def client_of(X: Any) -> Any:
    """The distributed Client that would compute X, or None."""
    if not is_collection(X) or "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client

    # Under a Client, the scheduler is its method ``get``.
    client = getattr(get_scheduler(collections=[X]), "__self__", None)
    return client if isinstance(client, Client) else None


def computed(*values: Any) -> tuple[Any, ...]:
    """The values, with any Dask collections computed."""
    if not any(is_collection(value) for value in values):
        return values
    import dask

    # Dask warns against computing a series together with an array.
    values = tuple(value.compute() if hasattr(value, "to_dask_array") else value for value in values)
    return tuple(dask.compute(*values, traverse=False))


def header(X: Any) -> Any:
    """An array or a data frame with the columns of X, and no rows."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but has the shape {X.shape}")
    if hasattr(X, "columns"):
        return X._meta
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes() first")
    return np.empty((0, X.shape[1]))


def join_columns(chunks: list[Any]) -> Any:
    """One block of whole rows, from the chunks that lie side by side."""
    # The sparse package's arrays convert as SciPy's do.
    chunks = [chunk.tocsr() if hasattr(chunk, "tocsr") else chunk for chunk in chunks]
    if len(chunks) == 1:
        return chunks[0]
    if any(sparse.issparse(chunk) for chunk in chunks):
        return sparse.hstack([sparse.csr_matrix(chunk) for chunk in chunks], format="csr")
    return np.hstack(chunks)


def check_finite(block: Any, first_row: int, counted_from: str = "0") -> None:
    """The library checks this too, but cannot tell where the block lies in X."""
    if np.isfinite(block.data if sparse.issparse(block) else block).all():
        return
    entries = sparse.coo_matrix(block)
    first = np.flatnonzero(~np.isfinite(entries.data))[0]
    value = "NaN" if np.isnan(entries.data[first]) else entries.data[first]
    raise ValueError(
        f"the samples hold {value} at row {first_row + entries.row[first]}, column {entries.col[first]} "
        f"(counted from {counted_from}), but every value must be finite"
    )


def lazy(method: Method) -> Method:
    """Makes an estimator's method of X give a Dask array, block by block, if X is a Dask collection."""

    @functools.wraps(method)
    def wrapper(self: Any, X: Any) -> Any:
        return _map_blocks(self, method.__name__, X) if is_collection(X) else method(self, X)

    return cast(Method, wrapper)


def _map_blocks(estimator: Any, method: str, X: Any) -> Any:
    import dask
    import dask.array as da

    check_is_fitted(estimator)
    columns = header(X)
    if not (estimator._encodes or estimator._takes_any_width or callable(estimator.kernel)):
        validate_data(estimator, columns, reset=False, skip_check_array=True)
    no_rows = estimator._empty_result(method)
    # The copy keeps the model that the estimator has now. It is one task, so each worker gets it once.
    predictor = dask.delayed(_Predictor(copy.copy(estimator), method, no_rows), traverse=False)
    if hasattr(X, "columns"):
        frames = [predictor.predict(partition) for partition in X.to_delayed()]
        shape = (np.nan, *no_rows.shape[1:])
        return da.concatenate([da.from_delayed(frame, shape, meta=no_rows) for frame in frames])

    # After a block of unknown size, the first rows are NaN.
    first_rows = da.from_array(np.cumsum((0, *X.chunks[0][:-1])), chunks=1)
    new_axes = {"k": no_rows.shape[1]} if no_rows.ndim == 2 else {}
    axes = "i" + "".join(new_axes)
    return da.blockwise(
        *(_predict_chunks, axes, X, "ij", first_rows, "i", predictor, None),
        new_axes=new_axes,
        adjust_chunks={"i": X.chunks[0]},
        align_arrays=False,
        meta=no_rows,
        token=method,
    )


class _Predictor:
    def __init__(self, estimator: Any, method: str, no_rows: Any) -> None:
        self.estimator = estimator
        self.method = method
        self.no_rows = no_rows

    def predict(self, block: Any) -> Any:
        return getattr(self.estimator, self.method)(block) if block.shape[0] else self.no_rows


def _predict_chunks(chunks: list[Any], first_rows: Any, predictor: _Predictor) -> Any:
    block = join_columns(chunks)
    (first_row,) = first_rows
    if block.dtype.kind == "f" and np.isnan(first_row):
        check_finite(block, 0, counted_from="0 in its block")
    elif block.dtype.kind == "f":
        check_finite(block, int(first_row))
    return predictor.predict(block)
