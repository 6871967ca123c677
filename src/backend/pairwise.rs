//! Kernels that are no formula of a dot product, computed in float64 without the micro-kernels.

use super::custom::CustomKernel;
use super::expansion::Expansion;
use super::prepared::RowSubset;
use crate::data::Samples;
use crate::error::Result;
use crate::kernel::Formula;
use crate::numeric::simd::Real;
use crate::threads;
use crate::tuning::cpu::{COPY_COST, PAIRWISE_COST, PRECOMPUTED_COST};

pub(crate) enum Pairwise {
    /// A column's index is a feature of the row.
    Precomputed,
    Custom(CustomKernel),
    /// A distance from differences, for tight clusters so far apart that even float64 dot products cancel to noise.
    Differences(Formula),
}

impl Pairwise {
    /// The cost of one value.
    pub fn cost(&self) -> f64 {
        if matches!(self, Self::Precomputed) { PRECOMPUTED_COST } else { PAIRWISE_COST }
    }

    /// Each row's [`Rounding::scale`](crate::matrix::Rounding), `√(maxⱼ |K(row, j)|)`.
    ///
    /// The diagonal bounds the other values only if the kernel is positive semi-definite. So a precomputed row is
    /// searched whole, and a custom one around the diagonal and at three more columns.
    pub fn scales(&self, samples: &Samples<'_>) -> Result<Vec<f64>> {
        let n_rows = samples.n_rows();
        let work = COPY_COST * samples.non_zeros() as f64;
        let kernel = match self {
            Self::Differences(_) => return Ok(vec![1.0; n_rows]),
            Self::Precomputed => {
                return Ok(threads::map(0..n_rows, work, |row| samples.row(row).largest_magnitude().sqrt()));
            }
            Self::Custom(kernel) => kernel,
        };
        let height = kernel.rows_per_block();
        let mut largest = vec![0.0f64; n_rows];
        threads::try_for_each(
            largest.chunks_mut(height).zip((0..).step_by(height)),
            work,
            |(largest, first)| {
                let rows = (first..first + largest.len()).map(|row| row as u32);
                let others = [1, 2, 3].map(|quarter| ((first + quarter * n_rows / 4) % n_rows) as u32);
                let columns: Vec<u32> = rows.chain(others).collect();
                kernel.for_each_value(
                    (samples, &columns[..largest.len()]),
                    (samples, &columns),
                    |row, _, value| {
                        // This keeps a NaN, which `max` would drop.
                        if value.abs() > largest[row] || value.is_nan() {
                            largest[row] = value.abs();
                        }
                    },
                )
            },
        )?;
        Ok(largest.into_iter().map(f64::sqrt).collect())
    }

    /// Writes `K(rows, columns)`, with rows `stride` apart.
    pub fn block<T: Real>(
        &self,
        rows: RowSubset<'_>,
        columns: RowSubset<'_>,
        out: &mut [T],
        stride: usize,
        work: f64,
    ) -> Result<()> {
        let height = self.rows_per_task(rows.len(), columns.len());
        let tasks = out.chunks_mut(height * stride).zip(rows.indices.chunks(height));
        threads::try_for_each(tasks, work, |(out, indices)| {
            let store = |row: usize, column: usize, value: f64| out[row * stride + column] = T::of(value);
            self.for_each_value(
                (&rows.prepared.samples, indices),
                (&columns.prepared.samples, columns.indices),
                store,
            )
        })
    }

    /// Adds the product to `out`, which has the expansion's outputs for each row.
    pub fn product(
        &self,
        rows: RowSubset<'_>,
        columns: &Samples<'_>,
        expansion: &Expansion,
        out: &mut [f64],
        work: f64,
    ) -> Result<()> {
        let n_outputs = expansion.n_outputs;
        let height = self.rows_per_task(rows.len(), expansion.n_columns());
        let tasks = out.chunks_mut(height * n_outputs).zip(rows.indices.chunks(height));
        threads::try_for_each(tasks, work, |(out, indices)| {
            for part in &expansion.parts {
                let add = |row: usize, column: usize, value: f64| {
                    for (index, &output) in part.outputs.iter().enumerate() {
                        out[row * n_outputs + output] +=
                            part.coefficients[index * part.columns.len() + column] * value;
                    }
                };
                self.for_each_value((&rows.prepared.samples, indices), (columns, &part.columns), add)?;
            }
            Ok(())
        })
    }

    /// Visits each value, with the positions of its row and its column. Both are given as indices into their samples.
    pub fn for_each_value(
        &self,
        (row_samples, rows): (&Samples<'_>, &[u32]),
        (column_samples, columns): (&Samples<'_>, &[u32]),
        mut visit: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let formula = match self {
            Self::Custom(kernel) => {
                return kernel.for_each_value((row_samples, rows), (column_samples, columns), visit);
            }
            Self::Differences(formula) => Some(formula),
            Self::Precomputed => None,
        };
        for (row_position, &row) in rows.iter().enumerate() {
            let row = row_samples.row(row as usize);
            for (column_position, &column) in columns.iter().enumerate() {
                let value = match formula {
                    Some(formula) => formula.value(row, column_samples.row(column as usize)),
                    None => row.get(column as usize),
                };
                visit(row_position, column_position, value);
            }
        }
        Ok(())
    }

    fn rows_per_task(&self, n_rows: usize, n_columns: usize) -> usize {
        if let Self::Custom(kernel) = self { kernel.rows_per_task(n_rows, n_columns) } else { 1 }
    }
}
