"""KernelOperator."""

import json
import warnings
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.exceptions import ConvergenceWarning

from gramsvm import _convert, _gram, _native
from gramsvm._callable import KernelFunction
from gramsvm._convert import Adapters, Array


class KernelOperator(LinearOperator):
    """The kernel matrix of X and Y as a SciPy ``LinearOperator``, which never needs the memory of the matrix.

    Its samples are copied and prepared once, and stay on the device. The parameters and the type of its
    products are those of ``gramsvm.gram``. ``cache_size`` is the most megabytes in which ``solve`` may store
    a matrix whose values are dear, and by default an eighth of the memory.

    Attributes
    ----------
    report_ : dict
        After ``solve``: its ``status``, whether it ``converged``, its ``residual`` and its ``products``.
    """

    def __init__(
        self,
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
        cache_size: float | None = None,
    ) -> None:
        settings, x, y = _gram.arguments(X, Y, locals())
        self._operator = _native.Operator(settings, x, y)
        shape, dtype = _gram.layout(x, y)
        super().__init__(dtype, shape)

    @property
    def usage(self) -> dict[str, Any]:
        """The device, and all the work so far."""
        return dict(json.loads(self._operator.usage()))

    def solve(self, b: Any, ridge: float = 1.0, tol: float = 1e-5, sample_weight: Any = None) -> Array:
        """The float64 solution of ``(K + ridge I) c = b``, for b of the shape (n,) or (n, k).

        Each column's residual, computed in float64, is at most ``tol`` times its norm. Otherwise there is a
        ConvergenceWarning. A row's weight divides its ridge.
        """
        if np.iscomplexobj(b):
            raise ValueError("b must be real")
        weights = _convert.weights(sample_weight, self.shape[0])
        solution, status, residual, products = self._operator.solve(
            np.asarray(b, np.float64), weights, ridge, tol
        )
        converged = status == "converged"
        self.report_: dict[str, Any] = {
            "status": status,
            "converged": converged,
            "residual": residual,
            "products": products,
        }
        if not converged:
            text = f"the solve stalled at a relative residual of {residual:.3g}; raise the ridge or tol"
            warnings.warn(text, ConvergenceWarning, stacklevel=2)
        return solution

    def _product(self, coefficients: Any, is_transposed: bool) -> Any:
        if np.iscomplexobj(coefficients):
            real, imaginary = (
                self._product(part, is_transposed) for part in (coefficients.real, coefficients.imag)
            )
            return real + 1j * imaginary
        return self._operator.product(np.asarray(_convert.dense(coefficients), np.float64), is_transposed)

    def _matmat(self, coefficients: Any) -> Any:
        return self._product(coefficients, False)

    def _rmatmat(self, coefficients: Any) -> Any:
        return self._product(coefficients, True)

    _matvec = _matmat
    _rmatvec = _rmatmat
