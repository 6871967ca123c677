//! Kernel matrices, and the devices that compute them.

use gramsvm::{Gram, Nystroem, Samples};
use numpy::ndarray::{Ix2, IxDyn};
use numpy::{IntoPyArray, PyReadwriteArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::convert::{Array, Matrix, raise};
use crate::interrupt;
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
    fn fill<T: gramsvm::Element + numpy::Element>(
        gram: &Gram,
        x: &Samples<'_>,
        y: &Samples<'_>,
        mut out: PyReadwriteArray2<'_, T>,
    ) -> PyResult<()> {
        let py = out.py();
        let out = out.as_array_mut();
        interrupt::run(py, || gram.compute_into(x, y, out).map(drop))
    }
    let x = x.samples(py)?;
    let y = y.samples(py)?;
    let gram = gram_for(py, &settings, &[&x, &y])?;
    match out {
        Output::Single(out) => fill(&gram, &x, &y, out),
        Output::Double(out) => fill(&gram, &x, &y, out),
    }
}

/// `scale` gamma comes from these samples.
pub fn gram_for(py: Python<'_>, settings: &Settings<'_>, sets: &[&Samples<'_>]) -> PyResult<Gram> {
    let kernel = settings.kernel()?;
    let kernel = py.detach(|| kernel.fitted_to(sets)).map_err(raise)?;
    Ok(Gram::new(kernel).device(settings.compute()?))
}

#[pyfunction]
pub fn gram_product(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    y: Matrix<'_>,
    coefficients: Array<'_, f64, IxDyn>,
) -> PyResult<Py<PyAny>> {
    let rows = x.samples(py)?;
    let y = y.samples(py)?;
    let gram = gram_for(py, &settings, &[&rows, &y])?;
    let coefficients = coefficients.as_array();
    // The result has the element type of `x`, which `Samples` does not carry.
    if let Matrix::Single(x) = &x {
        let x = x.as_array();
        return interrupt::run(py, || gram.product(x, &y, &coefficients))?.into_pyarray(py).into_py_any(py);
    }
    interrupt::run(py, || gram.product(&rows, &y, &coefficients))?.into_pyarray(py).into_py_any(py)
}

/// The CPU and the adapters, as JSON.
#[pyfunction]
pub fn devices(py: Python<'_>) -> String {
    py.detach(|| serde_json::json!([gramsvm::hardware::cpu(), gramsvm::hardware::adapters()]).to_string())
}

/// Gamma as a number, and the Nyström projection for these landmark rows.
#[pyfunction]
pub fn nystroem(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    rows: Vec<usize>,
) -> PyResult<Py<PyAny>> {
    let kernel = settings.kernel()?;
    let compute = settings.compute()?;
    let samples = x.samples(py)?;
    let map = interrupt::run(py, || Nystroem::with_landmarks(&kernel, &samples, rows, compute))?;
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
    let kernel = settings.kernel()?;
    let landmarks = landmarks.samples(py)?;
    let projection = projection.as_array();
    let compute = settings.compute()?;
    // The result has the element type of `x`, which `Samples` does not carry.
    if let Matrix::Single(x) = &x {
        let x = x.as_array();
        let transform = || Nystroem::transform_by_parts(&kernel, &landmarks, projection, compute, x);
        return interrupt::run(py, transform)?.into_pyarray(py).into_py_any(py);
    }
    let x = x.samples(py)?;
    let transform = || Nystroem::transform_by_parts(&kernel, &landmarks, projection, compute, &x);
    interrupt::run(py, transform)?.into_pyarray(py).into_py_any(py)
}
