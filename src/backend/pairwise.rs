//! Kernels that are no formula of a dot product, computed one value at a time in float64.

use std::sync::Arc;

use super::{Expansion, RowSubset};
use crate::data::Samples;
use crate::error::{Error, Result};
use crate::kernel::KernelFunction;
use crate::numeric::simd::Real;
use crate::threads;

/// A custom kernel sees dense rows, and these take 128 MiB each.
const MAX_CUSTOM_FEATURES: usize = 1 << 24;

pub(crate) enum Pairwise {
    /// A column's index is a feature of the row.
    Precomputed,
    /// With the centre, all zeros, that gives rows their width.
    Custom(Arc<dyn KernelFunction>, Vec<f64>),
    /// RBF from differences, for tight clusters so far apart that even float64 dot products cancel to noise.
    Rbf { gamma: f64 },
}

impl Pairwise {
    pub fn custom(function: Arc<dyn KernelFunction>, columns: &Samples<'_>) -> Result<Self> {
        match columns.n_features() {
            width @ ..=MAX_CUSTOM_FEATURES => Ok(Self::Custom(function, vec![0.0; width])),
            width => Err(Error::TooLarge(format!(
                "a custom kernel takes at most {MAX_CUSTOM_FEATURES} features, not {width}"
            ))),
        }
    }

    /// See [`Rounding`](crate::matrix::Rounding). The diagonal bounds the other values only if the kernel is
    /// positive semi-definite, so a precomputed row is searched whole, and a custom one at a few more columns.
    pub fn scale(&self, samples: &Samples<'_>, row: usize) -> f64 {
        let mut largest = 0.0f64;
        // This keeps a NaN, which `max` would drop.
        let mut offer = |value: f64| {
            largest = if value.abs() <= largest || largest.is_nan() { largest } else { value.abs() }
        };
        match self {
            Self::Precomputed => samples.row(row).for_each(|_, value| offer(value)),
            Self::Custom(..) => {
                let columns = [0, 1, 2, 3]
                    .map(|quarter| ((row + quarter * samples.n_rows() / 4) % samples.n_rows()) as u32);
                self.for_each(samples, row, samples, &columns, |_, value| offer(value));
            }
            Self::Rbf { .. } => offer(1.0),
        }
        largest.sqrt()
    }

    pub fn block<T: Real>(
        &self,
        rows: RowSubset<'_>,
        columns: RowSubset<'_>,
        out: &mut [T],
        stride: usize,
        work: f64,
    ) {
        threads::for_each_until_cancelled(out.chunks_mut(stride).zip(rows.indices), work, |(out, &row)| {
            let store = |at: usize, value| out[at] = T::of(value);
            self.for_each(
                &rows.operand.samples,
                row as usize,
                &columns.operand.samples,
                columns.indices,
                store,
            );
        });
    }

    pub fn product(
        &self,
        rows: RowSubset<'_>,
        columns: &Samples<'_>,
        expansion: &Expansion,
        out: &mut [f64],
        work: f64,
    ) {
        threads::for_each_until_cancelled(
            out.chunks_mut(expansion.n_outputs).zip(rows.indices),
            work,
            |(out, &row)| {
                for part in &expansion.parts {
                    self.for_each(
                        &rows.operand.samples,
                        row as usize,
                        columns,
                        &part.columns,
                        |at, value| {
                            for (index, &output) in part.outputs.iter().enumerate() {
                                out[output] += part.coefficients[index * part.columns.len() + at] * value;
                            }
                        },
                    );
                }
            },
        );
    }

    /// Visits the kernel value of one row at each of the columns, with its position among them.
    pub fn for_each(
        &self,
        rows: &Samples<'_>,
        row: usize,
        samples: &Samples<'_>,
        columns: &[u32],
        mut visit: impl FnMut(usize, f64),
    ) {
        let (row, columns) = (rows.row(row), columns.iter().map(|&column| column as usize).enumerate());
        match self {
            Self::Precomputed => columns.for_each(|(at, column)| visit(at, row.get(column))),
            Self::Rbf { gamma } => columns.for_each(|(at, column)| {
                visit(at, (-gamma * row.squared_distance(samples.row(column))).exp())
            }),
            Self::Custom(function, origin) => {
                let (mut x, mut y) = (origin.clone(), origin.clone());
                row.centred_into(origin, &mut x);
                for (at, column) in columns {
                    samples.row(column).centred_into(origin, &mut y);
                    visit(at, function.value(&x, &y));
                }
            }
        }
    }
}
