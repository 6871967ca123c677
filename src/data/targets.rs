//! What is to be learnt about each sample, and how much each one counts.

use std::borrow::Cow;

use super::labels::Labels;
use crate::error::{Error, Result};

/// The targets of a fit, or the predictions of a model.
#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    /// A class for each sample.
    Labels(Labels),
    /// A number for each sample.
    Values(Vec<f64>),
    /// Nothing, as in novelty detection.
    None,
}

impl Targets {
    /// The targets of these rows, in this order.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn select(&self, rows: &[usize]) -> Self {
        match self {
            Self::Labels(labels) => Self::Labels(labels.select(rows)),
            Self::Values(values) => Self::Values(rows.iter().map(|&row| values[row]).collect()),
            Self::None => Self::None,
        }
    }

    /// Whether the targets look like measurements, not classes: numbers with many values, each of them rare,
    /// or with decimals and more than a few values.
    pub fn is_continuous(&self) -> bool {
        let Ok(mut values) = self.to_values().map(Cow::into_owned) else { return false };
        let rows = values.len();
        let has_decimals = values.iter().any(|value| value.fract() != 0.0);
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        let are_rare = |rows_per_value: usize| rows < rows_per_value * values.len();
        match values.len() {
            ..=2 => false,
            3..=10 => (has_decimals && are_rare(3)) || values.len() == rows,
            11..=20 => has_decimals || are_rare(2),
            21..=100 => has_decimals || are_rare(5),
            count => has_decimals || are_rare(20) || count > 1000,
        }
    }

    /// The targets as classes. Each distinct number is one.
    pub fn to_labels(&self) -> Result<Cow<'_, Labels>> {
        match self {
            Self::Labels(labels) => Ok(Cow::Borrowed(labels)),
            Self::Values(values) => Labels::new(values).map(Cow::Owned),
            Self::None => {
                Err(Error::Data("classification needs a label for each row, and there are none".into()))
            }
        }
    }

    /// The targets as finite numbers.
    pub fn to_values(&self) -> Result<Cow<'_, [f64]>> {
        let not_a_number = |row, value: &dyn std::fmt::Display| {
            Error::Data(format!(
                "the target of row {row} (counted from 0) is {value}, but regression needs a finite number"
            ))
        };
        match self {
            Self::Labels(labels) => labels
                .iter()
                .enumerate()
                .map(|(row, label)| label.as_number().ok_or_else(|| not_a_number(row, label)))
                .collect(),
            Self::Values(values) => match values.iter().position(|value| !value.is_finite()) {
                Some(row) => Err(not_a_number(row, &values[row])),
                None => Ok(Cow::Borrowed(values)),
            },
            Self::None => {
                Err(Error::Data("regression needs a target for each row, and there are none".into()))
            }
        }
    }

    /// Like [`Self::select`], but classes stay even if none of the rows has them.
    pub(crate) fn select_with_classes(&self, rows: &[usize]) -> Self {
        match self {
            Self::Labels(labels) => Self::Labels(labels.select_with_classes(rows)),
            _ => self.select(rows),
        }
    }

    /// These targets and then the others, which must be of the same kind.
    pub(crate) fn chain(&self, other: &Self) -> Result<Self> {
        Ok(match self {
            Self::Labels(labels) => Self::Labels(labels.chain(&*other.to_labels()?)),
            Self::Values(values) => Self::Values([&values[..], &other.to_values()?].concat()),
            Self::None => Self::None,
        })
    }

    pub(crate) fn check_len(&self, n_rows: usize) -> Result<()> {
        match self {
            Self::Labels(labels) => check_len("labels", labels.codes().len(), n_rows),
            Self::Values(values) => check_len("targets", values.len(), n_rows),
            Self::None => Ok(()),
        }
    }
}

fn check_len(what: &str, len: usize, n_rows: usize) -> Result<()> {
    if len == n_rows {
        Ok(())
    } else {
        Err(Error::Data(format!("there are {n_rows} samples but {len} {what}")))
    }
}

/// A weight for each row: finite, not negative, and not all zero. The default is 1.
pub(crate) fn checked_weights(weights: Option<&[f64]>, n_rows: usize) -> Result<Vec<f64>> {
    let Some(weights) = weights else { return Ok(vec![1.0; n_rows]) };
    check_len("weights", weights.len(), n_rows)?;
    if let Some(row) = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
        let weight = weights[row];
        return Err(Error::Data(format!(
            "the weight of row {row} (counted from 0) is {weight}, but must be finite and not negative"
        )));
    }
    if weights.iter().all(|&weight| weight == 0.0) {
        return Err(Error::Data("all sample weights are zero, but at least one must be positive".into()));
    }
    Ok(weights.to_vec())
}
