//! Fitting: at once, over a grid, and batch by batch.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gramsvm::{Search, Split};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::convert::{self, Array, Matrix, PyTargets, raise};
use crate::interrupt;
use crate::model::Model;
use crate::settings::Settings;

/// Samples, targets and weights.
#[derive(FromPyObject)]
pub struct Data<'py>(Matrix<'py>, Option<PyTargets<'py>>, Option<Array<'py, f64>>);

/// A function that hears of the progress.
type Report = Option<Py<PyAny>>;

#[pyfunction]
pub fn fit(
    py: Python<'_>,
    settings: Settings<'_>,
    data: Data<'_>,
    report: Report,
    earlier: Option<&Model>,
) -> PyResult<Model> {
    let (mut params, samples, targets, weights) =
        (settings.params()?, data.0.samples(py)?, convert::targets(data.1)?, convert::weights(data.2));
    let earlier = earlier.map(|model| model.get(None));
    let mut model = interrupt::run_reporting(py, report, |observer| {
        params.progress = observer;
        params.fit_from(earlier.as_deref(), &samples, &targets, weights.as_deref())
    })?;
    model.set_schema(settings.schema()?);
    Ok(model.into())
}

/// For each candidate, its trial on each split, as JSON.
#[pyfunction]
pub fn search(
    py: Python<'_>,
    candidates: Vec<Settings<'_>>,
    data: Data<'_>,
    splits: Vec<[Array<'_, usize>; 2]>,
    metric: &str,
    report: Report,
) -> PyResult<String> {
    let (samples, targets, weights) =
        (data.0.samples(py)?, convert::targets(data.1)?, convert::weights(data.2));
    let splits = splits
        .iter()
        .map(|[train, test]| Split { train: train.as_array().to_vec(), test: test.as_array().to_vec() })
        .collect();
    let mut search = Search::new(candidates.iter().map(Settings::params).collect::<PyResult<_>>()?, splits);
    search.metric = metric.parse().map_err(raise)?;
    let trials = interrupt::run_reporting(py, report, |observer| {
        search.candidates.iter_mut().take(1).for_each(|first| first.progress = observer.clone());
        search.trials(&samples, &targets, weights.as_deref())
    })?;
    Ok(serde_json::json!(trials).to_string())
}

#[pyclass(frozen, module = "gramsvm._native")]
pub struct Learner(Mutex<gramsvm::Learner>);

impl Learner {
    /// Call it without the GIL, since another thread may hold the lock for a whole fit.
    fn lock(&self) -> MutexGuard<'_, gramsvm::Learner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Learner {
    /// From a checkpoint's bytes, or else empty.
    #[new]
    fn new(bytes: Option<&[u8]>) -> PyResult<Self> {
        let learner = bytes.map_or_else(
            || Ok(gramsvm::Learner::new(gramsvm::Params::default())),
            gramsvm::Learner::from_bytes,
        );
        Ok(Self(Mutex::new(learner.map_err(raise)?)))
    }

    fn partial_fit(
        &self,
        py: Python<'_>,
        settings: Settings<'_>,
        data: Data<'_>,
        report: Report,
    ) -> PyResult<Model> {
        let (mut params, samples, targets, weights) =
            (settings.params()?, data.0.samples(py)?, convert::targets(data.1)?, convert::weights(data.2));
        let (max_rows, schema) = (settings.count("max_rows")?, settings.schema()?);
        interrupt::run_reporting(py, report, |observer| {
            let mut learner = self.lock();
            // A checkpoint of the command's keeps its columns.
            let schema = learner.model().map_or(schema, |model| model.schema().cloned());
            params.progress = observer;
            (learner.params, learner.max_rows) = (params, max_rows);
            let mut model = learner.partial_fit(&samples, &targets, weights.as_deref())?.clone();
            model.set_schema(schema.clone());
            learner.set_schema(schema);
            Ok(model.into())
        })
    }

    /// The model, the rows held, and the most that may be.
    fn state(&self, py: Python<'_>) -> (Option<Model>, usize, Option<usize>) {
        py.detach(|| {
            let learner = self.lock();
            (learner.model().cloned().map(Model::from), learner.n_rows(), learner.max_rows)
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.lock().save_checkpoint(path)).map_err(raise)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &py.detach(|| self.lock().to_bytes()).map_err(raise)?),))
    }
}
