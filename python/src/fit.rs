//! Fitting: at once, over a grid, and batch by batch.

use std::path::PathBuf;

use gramsvm::{Kernel, Search, Split};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::convert::{Array, Data, PyData, raise};
use crate::interrupt;
use crate::model::Model;
use crate::settings::Settings;

/// A function that hears of the progress.
pub type OnProgress = Option<Py<PyAny>>;

#[pyfunction]
pub fn fit(
    py: Python<'_>,
    settings: Settings<'_>,
    data: PyData<'_>,
    on_progress: OnProgress,
    earlier: Option<&Model>,
) -> PyResult<Model> {
    let mut params = settings.params()?;
    let Data { samples, targets, weights } = data.convert(py)?;
    let earlier = earlier.map(|model| model.get());
    let mut model = interrupt::run_reporting(py, on_progress, |observer| {
        params.progress = observer;
        params.fit_from(earlier.as_deref(), &samples, &targets, weights.as_deref())
    })?;
    if matches!(model.kernel(), Kernel::Custom(_)) {
        let support = model.support().to_vec();
        model = model.into_precomputed(samples.n_rows(), support).map_err(raise)?;
    }
    model.set_schema(settings.schema()?);
    Ok(model.into())
}

/// The candidates of each path, along which each fit starts from the one before.
#[pyfunction]
pub fn paths(candidates: Vec<Settings<'_>>) -> PyResult<Vec<Vec<usize>>> {
    let candidates = candidates.iter().map(Settings::params).collect::<PyResult<_>>()?;
    Ok(Search::new(candidates, Vec::new()).paths())
}

/// For each candidate, its trial on each split, as JSON.
#[pyfunction]
pub fn search(
    py: Python<'_>,
    candidates: Vec<Settings<'_>>,
    data: PyData<'_>,
    splits: Vec<[Array<'_, usize>; 2]>,
    metric: &str,
    on_progress: OnProgress,
) -> PyResult<String> {
    let Data { samples, targets, weights } = data.convert(py)?;
    let splits = splits
        .iter()
        .map(|[train, test]| Split { train: train.as_array().to_vec(), test: test.as_array().to_vec() })
        .collect();
    let candidates = candidates.iter().map(Settings::params).collect::<PyResult<_>>()?;
    let mut search = Search::new(candidates, splits);
    search.metric = metric.parse().map_err(raise)?;
    let trials = interrupt::run_reporting(py, on_progress, |observer| {
        // A search reports to the observer of its first candidate.
        if let Some(first) = search.candidates.first_mut() {
            first.progress = observer;
        }
        search.trials(&samples, &targets, weights.as_deref())
    })?;
    Ok(serde_json::json!(trials).to_string())
}

/// A learner is immutable, so that Python takes on a batch in one step or not at all.
#[pyclass(frozen, module = "gramsvm._native")]
pub struct Learner(gramsvm::Learner);

#[pymethods]
impl Learner {
    /// From a checkpoint's bytes, or else empty.
    #[new]
    fn new(bytes: Option<&[u8]>) -> PyResult<Self> {
        match bytes {
            Some(bytes) => gramsvm::Learner::from_bytes(bytes).map(Self).map_err(raise),
            None => Ok(Self(gramsvm::Learner::new(gramsvm::Params::default()))),
        }
    }

    /// A learner that has seen this batch too, and its model.
    fn with_batch(
        &self,
        py: Python<'_>,
        settings: Settings<'_>,
        data: PyData<'_>,
        on_progress: OnProgress,
    ) -> PyResult<(Self, Model)> {
        let params = settings.params()?;
        let Data { samples, targets, weights } = data.convert(py)?;
        let max_rows = settings.count("max_rows")?;
        // A checkpoint of the command's keeps its columns.
        let schema = match self.0.model() {
            Some(model) => model.schema().cloned(),
            None => settings.schema()?,
        };
        interrupt::run_reporting(py, on_progress, |observer| {
            let mut learner = self.0.clone();
            learner.params = params;
            learner.params.progress = observer;
            learner.max_rows = max_rows;
            let mut model = learner.partial_fit(&samples, &targets, weights.as_deref())?.clone();
            model.set_schema(schema.clone());
            learner.set_schema(schema);
            Ok((Self(learner), model.into()))
        })
    }

    /// The model, the rows held, and the most that may be.
    fn state(&self) -> (Option<Model>, usize, Option<usize>) {
        (self.0.model().cloned().map(Model::from), self.0.n_rows(), self.0.max_rows)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save_checkpoint(path)).map_err(raise)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let bytes = py.detach(|| self.0.to_bytes()).map_err(raise)?;
        Ok((PyBytes::new(py, &bytes),))
    }
}
