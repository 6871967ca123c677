//! Fitting: at once, over a grid, and batch by batch.

use std::path::PathBuf;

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

/// It never changes, so that Python takes on a batch in one step or not at all.
#[pyclass(frozen, module = "gramsvm._native")]
pub struct Learner(gramsvm::Learner);

#[pymethods]
impl Learner {
    /// From a checkpoint's bytes, or else empty.
    #[new]
    fn new(bytes: Option<&[u8]>) -> PyResult<Self> {
        let learner = bytes.map_or_else(
            || Ok(gramsvm::Learner::new(gramsvm::Params::default())),
            gramsvm::Learner::from_bytes,
        );
        learner.map(Self).map_err(raise)
    }

    /// A learner that has seen this batch too, and its model.
    fn with_batch(
        &self,
        py: Python<'_>,
        settings: Settings<'_>,
        data: Data<'_>,
        report: Report,
    ) -> PyResult<(Self, Model)> {
        let params = settings.params()?;
        let samples = data.0.samples(py)?;
        let targets = convert::targets(data.1)?;
        let weights = convert::weights(data.2);
        let max_rows = settings.count("max_rows")?;
        // A checkpoint of the command's keeps its columns.
        let schema = self.0.model().map_or_else(|| settings.schema(), |model| Ok(model.schema().cloned()))?;
        interrupt::run_reporting(py, report, |observer| {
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
        Ok((PyBytes::new(py, &py.detach(|| self.0.to_bytes()).map_err(raise)?),))
    }
}
