//! A fitted model.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gramsvm::{Compute, Samples, Targets};
use numpy::{IntoPyArray, PyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use serde_json::json;

use crate::convert::{Matrix, PyLabel, csr_arguments, raise};
use crate::interrupt;
use crate::settings::Settings;

#[pyclass(frozen, module = "gramsvm._native")]
pub struct Model(Mutex<Arc<gramsvm::Model>>);

impl From<gramsvm::Model> for Model {
    fn from(model: gramsvm::Model) -> Self {
        Self(Mutex::new(Arc::new(model)))
    }
}

type PyScores<'py> = PyResult<Bound<'py, PyArray2<f64>>>;

impl Model {
    pub fn get(&self) -> Arc<gramsvm::Model> {
        self.lock().clone()
    }

    /// The model on this hardware. Calls that are under way keep the hardware that they have.
    fn get_on(&self, compute: Compute) -> Arc<gramsvm::Model> {
        let mut model = self.lock();
        if compute != model.params().compute {
            Arc::make_mut(&mut model).set_compute(compute);
        }
        model.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Arc<gramsvm::Model>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls a method that predicts, on the hardware that `settings` names.
    fn apply<R: Send>(
        &self,
        py: Python<'_>,
        x: Matrix<'_>,
        settings: Settings<'_>,
        call: impl FnOnce(&gramsvm::Model, &Samples<'_>) -> gramsvm::Result<R> + Send,
    ) -> PyResult<R> {
        let model = self.get_on(settings.compute()?);
        let samples = x.samples(py)?;
        interrupt::run(py, || call(&model, &samples))
    }
}

/// The parts of a model that are not arrays.
fn to_json(model: &gramsvm::Model) -> String {
    let mut report = json!(model.report());
    report["converged"] = json!(model.report().converged());
    report["seconds"] = json!(model.report().seconds);
    report["approximate"] = json!(model.is_approximate());
    report["serial_seconds"] = json!(model.report().serial_seconds);
    let all = json!({
        "report": report,
        "params": model.params(),
        "kernel": model.params().kernel,
        "fitted_kernel": model.kernel(),
        "schema": model.schema(),
    });
    all.to_string()
}

#[pymethods]
impl Model {
    /// Positions among the classes, or values.
    fn predict(&self, py: Python<'_>, x: Matrix<'_>, settings: Settings<'_>) -> PyResult<Py<PyAny>> {
        match self.apply(py, x, settings, |model, samples| model.predict(samples))? {
            Targets::Labels(labels) => labels.codes().to_vec().into_pyarray(py).into_py_any(py),
            Targets::Values(values) => values.into_pyarray(py).into_py_any(py),
            Targets::None => Ok(py.None()),
        }
    }

    fn decision_function<'py>(
        &self,
        py: Python<'py>,
        x: Matrix<'_>,
        settings: Settings<'_>,
    ) -> PyScores<'py> {
        Ok(self.apply(py, x, settings, |model, samples| model.decision_function(samples))?.into_pyarray(py))
    }

    fn class_scores<'py>(&self, py: Python<'py>, x: Matrix<'_>, settings: Settings<'_>) -> PyScores<'py> {
        Ok(self.apply(py, x, settings, |model, samples| model.class_scores(samples))?.into_pyarray(py))
    }

    fn predict_proba<'py>(&self, py: Python<'py>, x: Matrix<'_>, settings: Settings<'_>) -> PyScores<'py> {
        Ok(self.apply(py, x, settings, |model, samples| model.predict_proba(samples))?.into_pyarray(py))
    }

    /// The small arrays, and the rest as JSON.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let model = self.get();
        let all = PyDict::new(py);
        all.set_item("json", to_json(&model))?;
        // JSON has no way to write these where they are not finite.
        let numbers = PyDict::new(py);
        numbers.set_item("kkt_gap", model.report().kkt_gap)?;
        numbers.set_item("primal_objective", model.report().primal_objective)?;
        numbers.set_item("dual_objective", model.report().dual_objective)?;
        all.set_item("report_numbers", numbers)?;
        all.set_item("n_features", model.n_features())?;
        all.set_item("classes", model.labels().iter().cloned().map(PyLabel::from).collect::<Vec<_>>())?;
        all.set_item("class_weight", model.class_weights().to_vec().into_pyarray(py))?;
        all.set_item("support", model.support().to_vec().into_pyarray(py))?;
        all.set_item("n_support", model.n_support().to_vec().into_pyarray(py))?;
        all.set_item("dual_coef", model.dual_coefficients().into_pyarray(py))?;
        all.set_item("intercept", model.intercept().into_pyarray(py))?;
        let iterations: Vec<u64> = model.machines().iter().map(|machine| machine.iterations).collect();
        all.set_item("iterations", iterations.into_pyarray(py))?;
        let sigmoids = model.machines().iter().filter_map(|machine| machine.sigmoid);
        all.set_item(
            "sigmoids",
            sigmoids.map(|sigmoid| (sigmoid.slope, sigmoid.offset)).collect::<Vec<_>>(),
        )?;
        all.set_item("feature_names", model.schema().and_then(|schema| schema.feature_names()))?;
        all.set_item("takes_any_width", model.takes_any_width())?;
        all.set_item("is_sparse", model.support_vectors().is_sparse())?;
        Ok(all)
    }

    fn support_vectors(&self, py: Python<'_>, sparse: bool) -> PyResult<Py<PyAny>> {
        let model = self.get();
        if sparse {
            csr_arguments(py, model.support_vectors().to_sparse())
        } else {
            model.support_vectors().to_dense().into_pyarray(py).into_py_any(py)
        }
    }

    /// The model that takes the kernel values at the support vectors alone. It has one column if there are none.
    fn at_support(&self) -> PyResult<Self> {
        let model = Arc::unwrap_or_clone(self.get());
        let n_vectors = model.support().len();
        model.into_precomputed(n_vectors.max(1), (0..n_vectors).collect()).map(Self::from).map_err(raise)
    }

    /// Whether every row, once scaled, is one of the support vectors.
    fn are_support_vectors(&self, py: Python<'_>, x: Matrix<'_>) -> PyResult<bool> {
        let samples = x.samples(py)?;
        let found = py.detach(|| self.get().is_support_vector(&samples)).map_err(raise)?;
        Ok(!found.contains(&false))
    }

    /// The features of CSV text, read as the command read the model's training table.
    fn encode(&self, py: Python<'_>, text: &[u8]) -> PyResult<Py<PyAny>> {
        let model = self.get();
        let mut reader = gramsvm::io::Reader::for_model(&model);
        reader.header = Some(true);
        reader.decimal = Some(gramsvm::io::Decimal::Point);
        let data = py.detach(|| reader.read_from(text, "the data frame, as CSV")).map_err(raise)?;
        csr_arguments(py, data.samples.to_sparse())
    }

    fn weights(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.get().sparse_weights().map(|weights| csr_arguments(py, weights)).transpose()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.get().save(path)).map_err(raise)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let bytes = py.detach(|| self.get().to_bytes()).map_err(raise)?;
        Ok((py.import("gramsvm._native")?.getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }
}

#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<Model> {
    py.detach(|| gramsvm::Model::load(path)).map(Model::from).map_err(raise)
}

#[pyfunction]
pub fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Model> {
    py.detach(|| gramsvm::Model::from_bytes(bytes)).map(Model::from).map_err(raise)
}
