//! Kernel matrices, and the devices that compute them.

use gramsvm::Gram;
use numpy::{IntoPyArray, PyReadonlyArrayDyn};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::convert::{Matrix, raise};
use crate::settings::Settings;

/// Evaluates `$call` without the GIL, with `$x` as float32 if that is what it holds, so that the result is too.
macro_rules! by_element {
    ($py:ident, $x:ident => $call:expr) => {
        if let Matrix::Single($x) = &$x {
            let $x = $x.as_array();
            $py.detach(|| $call).map_err(raise)?.into_pyarray($py).into_py_any($py)
        } else {
            let $x = &$x.samples($py)?;
            $py.detach(|| $call).map_err(raise)?.into_pyarray($py).into_py_any($py)
        }
    };
}

#[pyfunction]
pub fn gram(py: Python<'_>, settings: Settings<'_>, x: Matrix<'_>, y: Matrix<'_>) -> PyResult<Py<PyAny>> {
    let (gram, y) = (Gram::new(settings.kernel()?).device(settings.compute()?), y.samples(py)?);
    by_element!(py, x => gram.compute(x, &y))
}

#[pyfunction]
pub fn gram_product(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    y: Matrix<'_>,
    coefficients: PyReadonlyArrayDyn<'_, f64>,
) -> PyResult<Py<PyAny>> {
    let (gram, y, coefficients) =
        (Gram::new(settings.kernel()?).device(settings.compute()?), y.samples(py)?, coefficients.as_array());
    by_element!(py, x => gram.product(x, &y, &coefficients))
}

/// The CPU and the adapters, as JSON.
#[pyfunction]
pub fn devices(py: Python<'_>) -> String {
    py.detach(|| serde_json::json!([gramsvm::cpu(), gramsvm::adapters()]).to_string())
}

/// Gamma as a number, and the Nyström projection for these landmark rows.
#[pyfunction]
pub fn nystroem(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    rows: Vec<usize>,
) -> PyResult<Py<PyAny>> {
    let (kernel, compute, samples) = (settings.kernel()?, settings.compute()?, x.samples(py)?);
    let map =
        py.detach(|| gramsvm::Nystroem::with_landmarks(&kernel, &samples, rows, compute)).map_err(raise)?;
    let gamma = if let Some(gramsvm::Gamma::Value(gamma)) = map.kernel().gamma() { gamma } else { 0.0 };
    (gamma, map.projection().clone().into_pyarray(py)).into_py_any(py)
}
