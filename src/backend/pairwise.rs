//! Kernels that are no formula of a dot product, computed one value at a time in float64.

use std::sync::Arc;

use super::{Expansion, Side};
use crate::data::Samples;
use crate::error::{Error, Result};
use crate::kernel::KernelFunction;
use crate::simd::Real;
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

    /// See [`Rounding`](crate::matrix::Rounding).
    pub fn scale(&self, samples: &Samples<'_>, row: usize) -> f64 {
        let mut diagonal = 1.0;
        match self {
            Self::Precomputed if row < samples.n_features() => diagonal = samples.row(row).get(row),
            Self::Custom(..) => {
                self.for_each(samples, row, samples, &[row as u32], |_, value| diagonal = value)
            }
            _ => {}
        }
        diagonal.abs().sqrt()
    }

    pub fn block<T: Real>(&self, rows: Side<'_>, columns: Side<'_>, out: &mut [T], stride: usize, work: f64) {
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
        rows: Side<'_>,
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

    fn for_each(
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
            Self::Rbf { gamma } => {
                columns.for_each(|(at, column)| visit(at, (-gamma * row.distance(samples.row(column))).exp()))
            }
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
