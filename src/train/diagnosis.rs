//! Warns of a model that is optimal and yet useless.

use super::targets::TrainingTargets;
use crate::data::{Label, Samples};
use crate::error::{Error, Result};
use crate::kernel::{Gamma, Kernel};
use crate::model::Model;
use crate::solver::Status;
use crate::tuning::prediction::{DIAGNOSIS_BATCH_ROWS, FIRST_DIAGNOSIS_ROWS, MOST_WEIGHTS_TO_DIAGNOSE};

/// A neighbour is looked for near this many rows. A model of fewer rows is a toy, and gets no warning.
const PROBES: usize = 16;
/// A kernel value below this is as good as zero.
const NEGLIGIBLE_KERNEL_VALUE: f64 = 1e-3;

/// The warning for an RBF kernel under which nearly every row is like no other.
pub(super) fn identity_kernel_warning(kernel: &Kernel, samples: &Samples<'_>) -> Option<String> {
    let Kernel::Rbf { gamma: Gamma::Value(gamma) } = *kernel else { return None };
    let n_rows = samples.n_rows();
    if n_rows < PROBES {
        return None;
    }
    // exp(-γ d²) ≥ k where d² ≤ -ln(k) / γ.
    let squared_radius = -NEGLIGIBLE_KERNEL_VALUE.ln() / gamma;
    let has_neighbour = |&row: &usize| {
        let mut others = (row + 1..n_rows).chain(0..row);
        others.any(|other| samples.row(row).squared_distance(samples.row(other)) <= squared_radius)
    };
    let probes = (0..PROBES).map(|probe| probe * n_rows / PROBES);
    if probes.filter(has_neighbour).take(2).count() == 2 {
        return None;
    }
    Some(format!(
        "the kernel matrix is nearly the identity: at gamma {gamma}, hardly any row is like another, so the model \
         only memorises its training rows; scale the features, or lower gamma"
    ))
}

/// The warning for a classifier that gives every training row one class. `samples` are those rows, as the
/// model takes them.
pub(super) fn constant_prediction_warning(
    model: &Model,
    targets: &TrainingTargets,
    samples: &Samples<'_>,
) -> Result<Option<String>> {
    if !is_worth_predicting(model, targets) {
        return Ok(None);
    }
    let label = match constant_prediction(model, targets, samples) {
        Ok(Some(label)) => label,
        Ok(None) | Err(Error::Overflow { .. }) => return Ok(None),
        Err(error) => return Err(error),
    };
    let remedy = if model.task().has_c() { "raise C" } else { "change nu" };
    Ok(Some(format!(
        "the model gives every training row the class {label}, so it has learnt nothing; scale the features, \
         {remedy}, try another gamma or kernel, or with uneven classes use balanced class weights"
    )))
}

/// A quick test that spares most fits a prediction.
fn is_worth_predicting(model: &Model, targets: &TrainingTargets) -> bool {
    let is_too_slow = matches!(model.kernel(), Kernel::Linear)
        && !model.support_vectors().is_sparse()
        && model.machines().len() * model.n_features() > MOST_WEIGHTS_TO_DIAGNOSE;
    let stopped_early = model.report().status > Status::Stalled;
    if targets.weighted_classes().len() < 2 || stopped_early || is_too_slow {
        return false;
    }
    if model.has_probabilities() || model.is_approximate() {
        return true;
    }
    // A row that is no support vector is predicted rightly, so two classes with such rows are both predicted.
    let classes = targets.rows_by_class.iter().zip(model.n_support());
    classes.filter(|&(rows, &n_support)| n_support < rows.len()).count() <= 1
}

/// The class that every training row is given, if there is one. The classes take turns, because a few rows of
/// each usually show that there is not.
fn constant_prediction(
    model: &Model,
    targets: &TrainingTargets,
    samples: &Samples<'_>,
) -> Result<Option<Label>> {
    let mut interleaved: Vec<(usize, u32)> =
        targets.rows_by_class.iter().flat_map(|rows| rows.iter().copied().enumerate()).collect();
    interleaved.sort_unstable();
    let rows: Vec<usize> = interleaved.into_iter().map(|(_, row)| row as usize).collect();
    let (first_batch, rest) = rows.split_at(rows.len().min(FIRST_DIAGNOSIS_ROWS));

    let mut constant = None;
    for batch in std::iter::once(first_batch).chain(rest.chunks(DIAGNOSIS_BATCH_ROWS)) {
        let predicted = model.predict(&samples.select(batch))?;
        for label in predicted.to_labels()?.iter() {
            if constant.get_or_insert_with(|| label.clone()) != label {
                return Ok(None);
            }
        }
    }
    Ok(constant)
}
