//! Warns of a model that is optimal and yet useless.

use super::Subproblems;
use crate::data::{Label, Samples};
use crate::error::{Error, Result};
use crate::kernel::{Gamma, Kernel};
use crate::model::Model;
use crate::solver::Status;

/// The rows whose nearest neighbour is looked for. With fewer rows than this, a model is a toy and gets no warning.
const PROBES: usize = 16;
/// A kernel value below this is as good as zero.
const NEGLIGIBLE_KERNEL_VALUE: f64 = 1e-3;
/// A linear model with more weights than this takes far longer over its first prediction than over its fit.
const MOST_WEIGHTS: usize = 1 << 24;

/// The warning for an RBF kernel under which nearly every row is like no other.
pub(crate) fn nearly_identity(kernel: &Kernel, samples: &Samples<'_>) -> Option<String> {
    let Kernel::Rbf { gamma: Gamma::Value(gamma) } = *kernel else { return None };
    let n_rows = samples.n_rows();
    if n_rows < PROBES {
        return None;
    }
    let reach = -NEGLIGIBLE_KERNEL_VALUE.ln() / gamma;
    let has_neighbour = |&row: &usize| {
        let mut others = (row + 1..n_rows).chain(0..row);
        others.any(|other| samples.row(row).squared_distance(samples.row(other)) <= reach)
    };
    let mut with_neighbour = (0..PROBES).map(|probe| probe * n_rows / PROBES).filter(has_neighbour);
    with_neighbour.nth(1).is_none().then(|| {
        format!(
            "the kernel matrix is nearly the identity: at gamma {gamma}, hardly any row is like another, so the model \
             only memorises its training rows; scale the features, or lower gamma"
        )
    })
}

/// Warns if a classifier gives every training row one class. `samples` are those rows, as the model takes them.
pub(crate) fn check_for_one_class(
    model: &mut Model,
    subproblems: &Subproblems,
    samples: &Samples<'_>,
) -> Result<()> {
    if !could_give_one_class(model, subproblems) {
        return Ok(());
    }
    let label = match only_prediction(model, subproblems, samples) {
        Ok(Some(label)) => label,
        Ok(None) | Err(Error::Overflow { .. }) => return Ok(()),
        Err(error) => return Err(error),
    };
    let parameter = if model.task().has_c() { "raise C" } else { "change nu" };
    let warning = format!(
        "the model gives every training row the class {label}, so it has learnt nothing; scale the features, \
         {parameter}, try another gamma or kernel, or with uneven classes use balanced class weights"
    );
    log::warn!("{warning}");
    model.report.warnings.push(warning);
    Ok(())
}

/// A quick test that spares most fits a prediction. A row that is given a wrong class is a support vector.
fn could_give_one_class(model: &Model, subproblems: &Subproblems) -> bool {
    let n_classes = subproblems.members.iter().filter(|rows| !rows.is_empty()).count();
    let is_dear = matches!(model.kernel(), Kernel::Linear)
        && !model.support_vectors().is_sparse()
        && model.machines().len() * model.n_features() > MOST_WEIGHTS;
    if n_classes < 2 || model.report().status > Status::Stalled || is_dear {
        return false;
    }
    let partly_right =
        subproblems.members.iter().zip(model.n_support()).filter(|&(rows, &count)| count < rows.len());
    model.has_probabilities() || model.is_approximate() || partly_right.count() <= 1
}

/// The class that every training row is given, if there is one. A few rows of each class usually show that there is not.
fn only_prediction(model: &Model, subproblems: &Subproblems, samples: &Samples<'_>) -> Result<Option<Label>> {
    const BATCH: usize = 4096;
    let mut rows: Vec<(usize, u32)> =
        subproblems.members.iter().flat_map(|rows| rows.iter().copied().enumerate()).collect();
    rows.sort_unstable();
    let (first, rest) = rows.split_at(rows.len().min(24));
    let mut only = None;
    for batch in std::iter::once(first).chain(rest.chunks(BATCH)) {
        let batch: Vec<usize> = batch.iter().map(|&(_, row)| row as usize).collect();
        let predicted = model.predict(&samples.select(&batch))?;
        if predicted.to_labels()?.iter().any(|label| only.get_or_insert_with(|| label.clone()) != label) {
            return Ok(None);
        }
    }
    Ok(only)
}
