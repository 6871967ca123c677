//! Fitting.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::convert::{self, Matrix, PyTargets};
use crate::interrupt;
use crate::model::Model;
use crate::settings::Settings;

#[pyfunction]
pub fn fit(
    py: Python<'_>,
    settings: Settings<'_>,
    x: Matrix<'_>,
    y: Option<PyTargets<'_>>,
    weights: Option<PyReadonlyArray1<'_, f64>>,
    report: Option<&Bound<'_, PyAny>>,
) -> PyResult<Model> {
    let (mut params, samples, targets, weights) =
        (settings.params()?, x.samples(py)?, convert::targets(y)?, convert::weights(weights));
    let work = |observer| {
        params.progress = Some(observer);
        params.fit(&samples, &targets, weights.as_deref())
    };
    interrupt::run(py, report, work).map(Model::from)
}
