//! Kernel matrices, and the devices that compute them.

use gramsvm::{Gram, Nystroem, Samples};
use numpy::ndarray::{Ix2, IxDyn};
use numpy::{IntoPyArray, PyReadwriteArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::convert::{Array, Matrix, raise};
use crate::settings::Settings;

#[derive(FromPyObject)]
pub enum Output<'py> {
    Single(PyReadwriteArray2<'py, f32>),
    Double(PyReadwriteArray2<'py, f64>),
}

/// NumPy allocates the result, because it asks for huge pages, which are much quicker to fill.
#[pyfunction]
pub fn gram(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    y: Matrix<'_>,
    out: Output<'_>,
) -> PyResult<()> {
    let (gram, x, y) =
        (Gram::new(settings.kernel()?).device(settings.compute()?), x.samples(py)?, y.samples(py)?);
    fn fill<T: gramsvm::Element + numpy::Element>(
        gram: &Gram,
        [x, y]: [&Samples<'_>; 2],
        mut out: PyReadwriteArray2<'_, T>,
    ) -> gramsvm::Result<()> {
        let (py, out) = (out.py(), out.as_array_mut());
        py.detach(|| gram.compute_into(x, y, out).map(drop))
    }
    match out {
        Output::Single(out) => fill(&gram, [&x, &y], out),
        Output::Double(out) => fill(&gram, [&x, &y], out),
    }
    .map_err(raise)
}

#[pyfunction]
pub fn gram_product(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    y: Matrix<'_>,
    coefficients: Array<'_, f64, IxDyn>,
) -> PyResult<Py<PyAny>> {
    let (gram, y, coefficients) =
        (Gram::new(settings.kernel()?).device(settings.compute()?), y.samples(py)?, coefficients.as_array());
    if let Matrix::Single(x) = &x {
        let x = x.as_array();
        return py
            .detach(|| gram.product(x, &y, &coefficients))
            .map_err(raise)?
            .into_pyarray(py)
            .into_py_any(py);
    }
    let x = x.samples(py)?;
    py.detach(|| gram.product(&x, &y, &coefficients)).map_err(raise)?.into_pyarray(py).into_py_any(py)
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
    let map = py.detach(|| Nystroem::with_landmarks(&kernel, &samples, rows, compute)).map_err(raise)?;
    let gamma = if let Some(gramsvm::Gamma::Value(gamma)) = map.kernel().gamma() { gamma } else { 0.0 };
    (gamma, map.projection().clone().into_pyarray(py)).into_py_any(py)
}

/// The features of `x`, for what `nystroem` gave.
#[pyfunction]
pub fn nystroem_features(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    landmarks: Matrix<'_>,
    projection: Array<'_, f64, Ix2>,
) -> PyResult<Py<PyAny>> {
    let map =
        Nystroem::from_parts(&settings.kernel()?, &landmarks.samples(py)?, projection.as_array().to_owned());
    let map = map.map_err(raise)?.device(settings.compute()?);
    if let Matrix::Single(x) = &x {
        let x = x.as_array();
        return py.detach(|| map.transform(x)).map_err(raise)?.into_pyarray(py).into_py_any(py);
    }
    let x = x.samples(py)?;
    py.detach(|| map.transform(&x)).map_err(raise)?.into_pyarray(py).into_py_any(py)
}
