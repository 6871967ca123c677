//! A kernel matrix that is prepared once.

use gramsvm::{Float32, KernelOperator};
use numpy::IntoPyArray;
use numpy::ndarray::IxDyn;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Array, Matrix, to_weights};
use crate::gram::gram_for;
use crate::interrupt;
use crate::settings::Settings;

enum ByElement {
    Single(KernelOperator<'static, f32>),
    Double(KernelOperator<'static, f64>),
}

/// Evaluates `$body` with `$operator` of either element type.
macro_rules! with_operator {
    ($this:ident, $operator:ident => $body:expr) => {
        match &$this.0 {
            ByElement::Single($operator) => $body,
            ByElement::Double($operator) => $body,
        }
    };
}

/// It has a copy of the samples, so that later changes to the arrays do not reach it.
#[pyclass(frozen, module = "gramsvm._native")]
pub struct Operator(ByElement);

#[pymethods]
impl Operator {
    #[new]
    fn new(py: Python<'_>, settings: Settings<'_>, x: Matrix<'_>, y: Matrix<'_>) -> PyResult<Self> {
        let rows = x.samples(py)?.into_owned();
        let columns = y.samples(py)?.into_owned();
        let gram = gram_for(py, &settings, &[&rows, &columns])?;
        let bytes = settings.cache_bytes()?;
        let is_single = matches!(x, Matrix::Single(_));
        interrupt::run(py, || {
            Ok(Self(if is_single {
                ByElement::Single(gram.operator(Float32(rows), columns)?.cache_bytes(bytes))
            } else {
                ByElement::Double(gram.operator(rows, columns)?.cache_bytes(bytes))
            }))
        })
    }

    fn product(
        &self,
        py: Python<'_>,
        coefficients: Array<'_, f64, IxDyn>,
        is_transposed: bool,
    ) -> PyResult<Py<PyAny>> {
        let coefficients = coefficients.as_array();
        with_operator!(self, operator => {
            let product =
                || if is_transposed { operator.transposed_product(&coefficients) } else { operator.product(&coefficients) };
            interrupt::run(py, product)?.into_pyarray(py).into_py_any(py)
        })
    }

    /// The coefficients, the status, the residual and the number of products.
    fn solve(
        &self,
        py: Python<'_>,
        targets: Array<'_, f64, IxDyn>,
        weights: Option<Array<'_, f64>>,
        ridge: f64,
        tol: f64,
    ) -> PyResult<Py<PyAny>> {
        let targets = targets.as_array();
        let weights = to_weights(weights.as_ref());
        let solve = || with_operator!(self, operator => operator.solve_weighted(&targets, weights.as_deref(), ridge, tol));
        let found = interrupt::run(py, solve)?;
        (found.coefficients.into_pyarray(py), found.status.to_string(), found.residual, found.n_products)
            .into_py_any(py)
    }

    /// As JSON.
    fn usage(&self) -> String {
        json!(with_operator!(self, operator => operator.usage())).to_string()
    }
}
