//! One fit, from the caller's data to a model.

use super::machines::{self, FinalStates};
use super::trainer::Trainer;
use super::{diagnosis, warm_start};
use crate::data::{Samples, Targets};
use crate::error::Result;
use crate::formulation::Example;
use crate::model::Model;
use crate::params::Params;
use crate::solver::Monitor;

/// Fits a model, starting from the coefficients of an `earlier` one if there is one.
pub(crate) fn fit(
    params: &Params,
    samples: &Samples<'_>,
    targets: &Targets,
    weights: Option<&[f64]>,
    earlier: Option<&Model>,
) -> Result<Model> {
    let weights = params.weights_or(weights)?;
    let params = &params.without_weights();
    let monitor = Monitor::new(params.time_limit, params.progress.clone());

    let trainer = Trainer::new(params, samples.view(), targets, weights, &monitor)?;
    let targets = &trainer.subproblems.targets;
    targets.require_two_classes()?;

    monitor.expect(machines::count_problems(&trainer.subproblems, params));
    let start = |machine, examples: &[Example]| warm_start::from_model(earlier?, machine, params, examples);
    let (parts, _) = machines::train(&trainer, params, &monitor, FinalStates::Discard, start)?;
    let mut model = Model::new(parts)?;

    if let Some(warning) = diagnosis::constant_prediction_warning(&model, targets, samples)? {
        model.warn(warning);
    }
    if let Some(warning) = targets.regression_warning() {
        model.warn(warning);
    }
    Ok(model)
}
