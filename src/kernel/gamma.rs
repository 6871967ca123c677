//! The kernel's scale, and the rules that take it from samples.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::reduction::Reduction;
use crate::data::{Row, Samples};
use crate::error::{Error, Result};
use crate::numeric::simd::{Real, sum_over, vectorised};

/// The kernel's scale: a number, or one of scikit-learn's two rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gamma {
    /// `1 / (features × the variance of all values)`, over the training rows. As in scikit-learn, sample weights
    /// do not weigh that variance, but rows of weight zero are left out. A [`Gram`](crate::Gram) has no training
    /// rows, and takes it as [`Gamma::Auto`].
    ///
    /// In place of the variance, the Laplacian kernel has the standard deviation, and chi-squared the variance over
    /// the mean. Neither may exceed the mean absolute value, which is what sparse rows differ by.
    #[default]
    Scale,
    /// `1 / features`, and for chi-squared 1, as in scikit-learn's pairwise kernels.
    Auto,
    /// This number, which must be finite and not negative.
    #[serde(untagged)]
    Value(f64),
}

impl From<f64> for Gamma {
    fn from(value: f64) -> Self {
        Self::Value(value)
    }
}

impl FromStr for Gamma {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "scale" => Ok(Self::Scale),
            "auto" => Ok(Self::Auto),
            _ => text
                .parse()
                .map(Self::Value)
                .map_err(|_| Error::parameter("gamma", text, "a number, scale or auto")),
        }
    }
}

impl fmt::Display for Gamma {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scale => f.write_str("scale"),
            Self::Auto => f.write_str("auto"),
            Self::Value(value) => value.fmt(f),
        }
    }
}

impl Gamma {
    /// The number for samples of this width. `moments` is called only for [`Gamma::Scale`].
    pub(super) fn resolve(
        self,
        reduction: Reduction,
        n_features: usize,
        moments: impl FnOnce() -> Result<ValueMoments>,
    ) -> Result<f64> {
        match self {
            Self::Value(gamma) => Ok(gamma),
            Self::Auto if reduction == Reduction::ChiSquared => Ok(1.0),
            Self::Auto => Ok(1.0 / n_features as f64),
            Self::Scale => {
                let total_spread = n_features as f64 * moments()?.spread(reduction);
                if total_spread == 0.0 {
                    Ok(1.0)
                } else if total_spread.is_normal() {
                    Ok(1.0 / total_spread)
                } else {
                    Err(Error::Data(
                        "the variance of the samples is beyond float64; scale the features".into(),
                    ))
                }
            }
        }
    }
}

/// The moments of all the values of some samples together, zeros included.
#[derive(Serialize, Deserialize)]
pub(crate) struct ValueMoments {
    n_rows: usize,
    mean: f64,
    mean_magnitude: f64,
    variance: f64,
}

impl ValueMoments {
    /// Rows of weight zero do not count. It takes two passes, so that an offset costs no digits.
    pub fn of(sets: &[&Samples<'_>], n_features: usize, weights: Option<&[f64]>) -> Self {
        let n_rows: usize = sets.iter().map(|samples| counted_rows(samples, weights).count()).sum();
        let n_values = (n_rows as f64 * n_features as f64).max(1.0);
        let mean = sum_of_terms(sets, n_features, weights, |value| value) / n_values;
        let mean_magnitude = sum_of_terms(sets, n_features, weights, f64::abs) / n_values;
        let variance =
            sum_of_terms(sets, n_features, weights, |value| (value - mean) * (value - mean)) / n_values;
        Self { n_rows, mean, mean_magnitude, variance }
    }

    /// About half of what one feature adds to the distance between two samples.
    fn spread(&self, reduction: Reduction) -> f64 {
        match reduction {
            Reduction::Euclidean => self.variance,
            Reduction::Manhattan | Reduction::Minimum => self.variance.sqrt().min(self.mean_magnitude),
            Reduction::ChiSquared => (self.variance / self.mean_magnitude).min(self.mean_magnitude),
        }
    }

    /// The moments of all the parts' rows together, by the law of total variance.
    pub fn merged(parts: &[Self]) -> Self {
        let n_rows: usize = parts.iter().map(|part| part.n_rows).sum();
        let average = |term: &dyn Fn(&Self) -> f64| {
            parts.iter().map(|part| part.n_rows as f64 * term(part)).sum::<f64>() / n_rows.max(1) as f64
        };
        let mean = average(&|part| part.mean);
        let variance = average(&|part| part.variance + (part.mean - mean).powi(2));
        Self { n_rows, mean, mean_magnitude: average(&|part| part.mean_magnitude), variance }
    }
}

#[inline(always)]
fn counted_rows<'a>(samples: &'a Samples<'_>, weights: Option<&[f64]>) -> impl Iterator<Item = Row<'a>> {
    let is_counted = move |&row: &usize| weights.is_none_or(|weights| weights[row] > 0.0);
    (0..samples.n_rows()).filter(is_counted).map(|row| samples.row(row))
}

/// The sum of `term` over the first `n_features` values of each counted row, stored or not.
fn sum_of_terms(
    sets: &[&Samples<'_>],
    n_features: usize,
    weights: Option<&[f64]>,
    term: impl Fn(f64) -> f64,
) -> f64 {
    let of_set = |samples: &&Samples<'_>| {
        vectorised(
            #[inline(always)]
            || {
                let mut total = 0.0;
                for row in counted_rows(samples, weights) {
                    let (mut sum, n_stored) = match row {
                        Row::Single(values) => {
                            (sum_over(values, values, |value, _| term(value.wide())), values.len())
                        }
                        Row::Double(values) | Row::Sparse(_, values) => {
                            (sum_over(values, values, |value, _| term(value)), values.len())
                        }
                    };
                    if n_stored < n_features {
                        sum += (n_features - n_stored) as f64 * term(0.0);
                    }
                    total += sum;
                }
                total
            },
        )
    };
    sets.iter().map(of_set).sum()
}
