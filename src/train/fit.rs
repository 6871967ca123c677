//! One fit, from the caller's data to a model.

use super::machines::{self, FinalStates};
use super::trainer::Trainer;
use super::{diagnosis, time_limit, warm_start};
use crate::backend::cluster::Cluster;
use crate::backend::{Compute, Device};
use crate::data::{Samples, Targets};
use crate::error::Result;
use crate::formulation::Example;
use crate::model::{Model, ModelParts};
use crate::params::Params;
use crate::solver::Monitor;
use crate::tuning::cluster::MOST_ROWS_TO_DIAGNOSE;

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

    let mut trainer = Trainer::new(params, samples.view(), targets, weights, &monitor)?;
    let model = Model::new(solve(&mut trainer, params, &monitor, earlier)?)?;
    diagnose(model, &trainer, usize::MAX, |rows| Ok(samples.select(rows)))
}

/// The same for samples that stay on a cluster's workers.
pub(crate) fn fit_on_cluster(
    params: &Params,
    cluster: &dyn Cluster,
    targets: &Targets,
    weights: Option<&[f64]>,
    earlier: Option<&Model>,
) -> Result<Model> {
    let weights = params.weights_or(weights)?;
    let params = &params.without_weights();
    let monitor = Monitor::new(params.time_limit, params.progress.clone());

    let mut trainer = Trainer::on_cluster(params, cluster, targets, weights)?;
    let mut parts = solve(&mut trainer, params, &monitor, earlier)?;

    // The workers' rows are scaled already, and this machine need not have the workers' device.
    let scaler = parts.scaler.take();
    parts.params.compute = Compute { threads: params.compute.threads, ..Device::Cpu.into() };
    let model =
        diagnose(Model::new(parts)?, &trainer, MOST_ROWS_TO_DIAGNOSE, |rows| trainer.rows.select(rows))?;
    let mut parts = model.into_parts();
    parts.scaler = scaler;
    parts.params.compute = params.compute.clone();
    Ok(Model::new(parts)?)
}

fn solve(
    trainer: &mut Trainer<'_>,
    params: &Params,
    monitor: &Monitor,
    earlier: Option<&Model>,
) -> Result<ModelParts> {
    trainer.subproblems.targets.require_two_classes()?;
    let start = |machine, examples: &[Example]| warm_start::from_model(earlier?, machine, params, examples);
    time_limit::solve_within(trainer, params, monitor, |trainer| {
        monitor.expect(machines::count_problems(&trainer.subproblems, params));
        let (parts, _) = machines::train(trainer, params, monitor, FinalStates::Discard, start)?;
        Ok(parts)
    })
}

/// Adds warnings to the model, which is tried on at most `max_rows`. `select` gives those as the model takes them.
fn diagnose(
    mut model: Model,
    trainer: &Trainer<'_>,
    max_rows: usize,
    select: impl Fn(&[usize]) -> Result<Samples<'static>>,
) -> Result<Model> {
    let targets = &trainer.subproblems.targets;
    if let Some(warning) = diagnosis::constant_prediction_warning(&model, targets, max_rows, select)? {
        model.warn(warning);
    }
    if let Some(warning) = targets.regression_warning() {
        model.warn(warning);
    }
    Ok(model)
}
