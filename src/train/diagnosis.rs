//! Warns of a model that is optimal and yet useless.

use super::targets::TrainingTargets;
use crate::data::{Label, Samples};
use crate::error::{Error, Result};
use crate::kernel::{Gamma, Kernel};
use crate::model::Model;
use crate::solver::Status;
use crate::tuning::prediction::{DIAGNOSIS_BATCH_ROWS, FIRST_DIAGNOSIS_ROWS};

/// A neighbour is looked for near this many rows. A model of fewer rows is a toy, and gets no warning.
const PROBES: usize = 16;
/// A kernel value below this is as good as zero.
const NEGLIGIBLE_KERNEL_VALUE: f64 = 1e-3;

/// The warning for an RBF kernel under which nearly every row is like no other.
///
/// `count_near(row, squared_radius, limit)` counts the rows near one, itself included, and stops at the limit.
pub(super) fn identity_kernel_warning(
    kernel: &Kernel,
    n_rows: usize,
    count_near: impl Fn(usize, f64, usize) -> Result<usize>,
) -> Result<Option<String>> {
    let Kernel::Rbf { gamma: Gamma::Value(gamma) } = *kernel else { return Ok(None) };
    if n_rows < PROBES {
        return Ok(None);
    }
    // exp(-γ d²) ≥ k where d² ≤ -ln(k) / γ.
    let squared_radius = -NEGLIGIBLE_KERNEL_VALUE.ln() / gamma;
    let mut n_with_neighbour = 0;
    for probe in 0..PROBES {
        let has_neighbour = count_near(probe * n_rows / PROBES, squared_radius, 2)? == 2;
        n_with_neighbour += usize::from(has_neighbour);
        if n_with_neighbour == 2 {
            return Ok(None);
        }
    }
    Ok(Some(format!(
        "the kernel matrix is nearly the identity: at gamma {gamma}, hardly any row is like another, so the model \
         only memorises its training rows; scale the features, or lower gamma"
    )))
}

/// The warning for a classifier that gives every training row one class. It tries at most `max_rows`, which `select`
/// gives as the model takes them.
pub(super) fn constant_prediction_warning(
    model: &Model,
    targets: &TrainingTargets,
    max_rows: usize,
    select: impl Fn(&[usize]) -> Result<Samples<'static>>,
) -> Result<Option<String>> {
    if !is_worth_predicting(model, targets) {
        return Ok(None);
    }
    let mut rows = rows_with_classes_in_turn(targets);
    let which_rows = if rows.len() > max_rows {
        format!("all {max_rows} training rows that it was tried on")
    } else {
        "every training row".into()
    };
    rows.truncate(max_rows);
    let label = match constant_prediction(model, &rows, select) {
        Ok(Some(label)) => label,
        Ok(None) | Err(Error::Overflow { .. }) => return Ok(None),
        Err(error) => return Err(error),
    };
    let remedy = if model.task().has_c() { "raise C" } else { "change nu" };
    Ok(Some(format!(
        "the model gives {which_rows} the class {label}, so it has learnt nothing; scale the features, \
         {remedy}, try another gamma or kernel, or with uneven classes use balanced class weights"
    )))
}

/// A quick test that spares most fits a prediction.
fn is_worth_predicting(model: &Model, targets: &TrainingTargets) -> bool {
    let stopped_early = model.report().status > Status::Stalled;
    if targets.weighted_classes().len() < 2 || stopped_early {
        return false;
    }
    if model.has_probabilities() || model.is_approximate() {
        return true;
    }
    // A row that is no support vector is predicted rightly, so two classes with such rows are both predicted.
    let classes = targets.rows_by_class.iter().zip(model.n_support());
    classes.filter(|&(rows, &n_support)| n_support < rows.len()).count() <= 1
}

/// The rows that have weight. The classes take turns, because a few rows of each usually get different predictions.
fn rows_with_classes_in_turn(targets: &TrainingTargets) -> Vec<usize> {
    let mut interleaved: Vec<(usize, u32)> =
        targets.rows_by_class.iter().flat_map(|rows| rows.iter().copied().enumerate()).collect();
    interleaved.sort_unstable();
    interleaved.into_iter().map(|(_, row)| row as usize).collect()
}

/// The class that all these rows are given, if there is one.
fn constant_prediction(
    model: &Model,
    rows: &[usize],
    select: impl Fn(&[usize]) -> Result<Samples<'static>>,
) -> Result<Option<Label>> {
    let (first_batch, rest) = rows.split_at(rows.len().min(FIRST_DIAGNOSIS_ROWS));

    let mut constant = None;
    for batch in std::iter::once(first_batch).chain(rest.chunks(DIAGNOSIS_BATCH_ROWS)) {
        let predicted = model.predict(&select(batch)?)?;
        for label in predicted.to_labels()?.iter() {
            if constant.get_or_insert_with(|| label.clone()) != label {
                return Ok(None);
            }
        }
    }
    Ok(constant)
}
