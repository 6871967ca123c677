//! Gathers trained machines into the parts of a model.

use std::sync::Arc;

use super::report;
use super::solve::TrainedMachine;
use super::targets::TrainingTargets;
use super::trainer::Trainer;
use crate::data::{Samples, TargetScale};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::model::{Machine, ModelParts, Report};
use crate::params::Params;

/// `targets` are those that the machines learnt. In a search they are a fold's, and not the trainer's own.
pub(super) fn assemble(
    trainer: &Trainer<'_>,
    targets: &TrainingTargets,
    params: &Params,
    trained: Vec<TrainedMachine>,
) -> Result<ModelParts> {
    let mut report = report::summarise(trainer, params, &trained)?;
    let mut machines: Vec<Machine> = trained.into_iter().map(|trained| trained.machine).collect();
    if let Some(landmarks) = &trainer.landmarks {
        machines.iter_mut().try_for_each(|machine| landmarks.rewrite(machine, &trainer.rows))?;
        report.usage.add(&landmarks.usage);
    }
    if let Some(scale) = targets.scale {
        restore_target_units(scale, &mut machines, &mut report);
    }

    let support_by_class = support_by_class(&machines, targets);
    let support = support_by_class.concat();
    index_by_support(&mut machines, &support, targets.weights.len());
    let vectors = support_vectors(trainer, &support)?;
    report.seconds = trainer.started.elapsed().as_secs_f64();

    Ok(ModelParts {
        params: Params { progress: None, ..params.clone() },
        kernel: trainer.kernel.clone(),
        n_features: vectors.n_features(),
        scaler: trainer.scaler.clone(),
        schema: None,
        target_scale: targets.scale,
        has_implicit_width: false,
        zero_is_novel: false,
        classes: targets.classes.clone(),
        n_support: support_by_class.iter().map(Vec::len).collect(),
        support,
        vectors: Arc::new(vectors),
        machines,
        report,
    })
}

/// The machines learnt `(target - shift) / divisor`, and will now give the target itself.
fn restore_target_units(scale: TargetScale, machines: &mut [Machine], report: &mut Report) {
    let TargetScale { shift, divisor } = scale;
    for machine in machines {
        machine.coefficients.iter_mut().for_each(|coefficient| *coefficient *= divisor);
        machine.intercept = machine.intercept * divisor + shift;
    }
    report.tube = report.tube.map(|tube| tube * divisor);
}

/// Each class's training rows that are support vectors of some machine.
fn support_by_class(machines: &[Machine], targets: &TrainingTargets) -> Vec<Vec<usize>> {
    let mut is_support = vec![false; targets.weights.len()];
    for &row in machines.iter().flat_map(|machine| &machine.vectors) {
        is_support[row as usize] = true;
    }
    let support_among =
        |rows: &Vec<u32>| rows.iter().map(|&row| row as usize).filter(|&row| is_support[row]).collect();
    targets.rows_by_class.iter().map(support_among).collect()
}

/// Replaces the machines' training rows by their positions in `support`.
fn index_by_support(machines: &mut [Machine], support: &[usize], n_rows: usize) {
    let mut position_of_row = vec![0; n_rows];
    for (position, &row) in (0..).zip(support) {
        position_of_row[row] = position;
    }
    for vector in machines.iter_mut().flat_map(|machine| &mut machine.vectors) {
        *vector = position_of_row[*vector as usize];
    }
}

fn support_vectors(trainer: &Trainer<'_>, support: &[usize]) -> Result<Samples<'static>> {
    match (&trainer.landmarks, &trainer.kernel) {
        (Some(landmarks), _) => Ok(landmarks.select(support)),
        (None, Kernel::Precomputed) => trainer.rows.select(&[]),
        (None, _) => trainer.rows.select(support),
    }
}
