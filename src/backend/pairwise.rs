//! Kernels that are no formula of a dot product, computed one value at a time in float64.

use std::sync::Arc;

use super::expansion::Expansion;
use super::prepared::RowSubset;
use crate::data::{Row, Samples};
use crate::error::{Error, Result};
use crate::kernel::KernelFunction;
use crate::numeric::simd::Real;
use crate::threads;
use crate::tuning::cpu::{PAIRWISE_COST, PRECOMPUTED_COST};

/// A custom kernel sees dense rows, and these take 128 MiB each.
const MAX_CUSTOM_FEATURES: usize = 1 << 24;

pub(crate) enum Pairwise {
    /// A column's index is a feature of the row.
    Precomputed,
    /// `origin` is all zeros, and as long as the dense rows that the function sees.
    Custom { function: Arc<dyn KernelFunction>, origin: Vec<f64> },
    /// RBF from differences, for tight clusters so far apart that even float64 dot products cancel to noise.
    Rbf { gamma: f64 },
}

impl Pairwise {
    pub fn custom(function: Arc<dyn KernelFunction>, columns: &Samples<'_>) -> Result<Self> {
        let n_features = columns.n_features();
        if n_features > MAX_CUSTOM_FEATURES {
            return Err(Error::TooLarge(format!(
                "a custom kernel takes at most {MAX_CUSTOM_FEATURES} features, not {n_features}"
            )));
        }
        Ok(Self::Custom { function, origin: vec![0.0; n_features] })
    }

    /// The cost of one value.
    pub fn cost(&self) -> f64 {
        if matches!(self, Self::Precomputed) { PRECOMPUTED_COST } else { PAIRWISE_COST }
    }

    /// A row's [`Rounding::scale`](crate::matrix::Rounding), `√(maxⱼ |K(row, j)|)`.
    ///
    /// The diagonal bounds the other values only if the kernel is positive semi-definite. So a precomputed row is
    /// searched whole, and a custom one at the diagonal and three more columns.
    pub fn scale(&self, samples: &Samples<'_>, row: usize) -> f64 {
        let mut largest = 0.0f64;
        // This keeps a NaN, which `max` would drop.
        let mut include = |value: f64| {
            largest = if value.abs() <= largest || largest.is_nan() { largest } else { value.abs() }
        };
        match self {
            Self::Precomputed => include(samples.row(row).largest_magnitude()),
            Self::Custom { .. } => {
                let n_rows = samples.n_rows();
                let columns = [0, 1, 2, 3].map(|quarter| ((row + quarter * n_rows / 4) % n_rows) as u32);
                self.for_each_value(samples.row(row), samples, &columns, |_, value| include(value));
            }
            Self::Rbf { .. } => include(1.0),
        }
        largest.sqrt()
    }

    /// Writes `K(rows, columns)`, with rows `stride` apart.
    pub fn block<T: Real>(
        &self,
        rows: RowSubset<'_>,
        columns: RowSubset<'_>,
        out: &mut [T],
        stride: usize,
        work: f64,
    ) {
        threads::for_each_until_cancelled(out.chunks_mut(stride).zip(rows.indices), work, |(out, &row)| {
            let row = rows.prepared.samples.row(row as usize);
            let store = |position: usize, value: f64| out[position] = T::of(value);
            self.for_each_value(row, &columns.prepared.samples, columns.indices, store);
        });
    }

    /// Adds the product to `out`, which has the expansion's outputs for each row.
    pub fn product(
        &self,
        rows: RowSubset<'_>,
        columns: &Samples<'_>,
        expansion: &Expansion,
        out: &mut [f64],
        work: f64,
    ) {
        let by_row = out.chunks_mut(expansion.n_outputs).zip(rows.indices);
        threads::for_each_until_cancelled(by_row, work, |(out, &row)| {
            let row = rows.prepared.samples.row(row as usize);
            for part in &expansion.parts {
                self.for_each_value(row, columns, &part.columns, |position, value| {
                    for (index, &output) in part.outputs.iter().enumerate() {
                        out[output] += part.coefficients[index * part.columns.len() + position] * value;
                    }
                });
            }
        });
    }

    /// Visits the kernel value of `row` at each of `columns`, which are indices into `samples`, with its position.
    pub fn for_each_value(
        &self,
        row: Row<'_>,
        samples: &Samples<'_>,
        columns: &[u32],
        mut visit: impl FnMut(usize, f64),
    ) {
        let columns = columns.iter().map(|&column| column as usize).enumerate();
        match self {
            Self::Precomputed => {
                for (position, column) in columns {
                    visit(position, row.get(column));
                }
            }
            Self::Rbf { gamma } => {
                for (position, column) in columns {
                    visit(position, (-gamma * row.squared_distance(samples.row(column))).exp());
                }
            }
            Self::Custom { function, origin } => {
                let mut x = origin.clone();
                let mut y = origin.clone();
                row.centred_into(origin, &mut x);
                for (position, column) in columns {
                    samples.row(column).centred_into(origin, &mut y);
                    visit(position, function.value(&x, &y));
                }
            }
        }
    }
}
