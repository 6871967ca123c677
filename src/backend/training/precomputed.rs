//! A kernel matrix that the user gives for training.

use super::direct::DirectMatrix;
use crate::data::{Row, Samples};
use crate::error::{Error, Result};
use crate::matrix::{KernelMatrix, KernelRows, Rounding};
use crate::numeric::simd::{Precision, Real, Values, vectorised};
use crate::threads;
use crate::tuning::cpu::{MIRROR_COST, ROWS_PER_PASS_TASK, STREAM_COST, SYMMETRY_TILE};

/// `|Kᵢⱼ - Kⱼᵢ|` may be this share of `|Kᵢⱼ| + |Kᵢᵢ| + |Kⱼⱼ|`, which passes float32 and printed values.
const SYMMETRY_TOLERANCE: f64 = 1e-4;
/// A matrix that is symmetric to within so many float64 roundoffs may be read either way.
pub const MOST_ASYMMETRY_TO_TRANSPOSE: f64 = 1e3;

/// The matrix must be square and symmetric. Returns the greatest `|Kᵢⱼ - Kⱼᵢ| / (scale(i) scale(j))`, in float64 roundoffs.
pub fn check(matrix: &Samples<'_>, rounding: &[Rounding]) -> Result<f64> {
    let size = matrix.n_rows();
    let width = matrix.n_features();
    if width != size {
        return Err(Error::Data(format!(
            "a precomputed kernel must be a square matrix, but is {size} by {width}"
        )));
    }
    let check = SymmetryCheck {
        diagonal: (0..size).map(|row| matrix.row(row).get(row).abs()).collect(),
        inverse_scales: rounding.iter().map(|row| row.scale.max(f64::MIN_POSITIVE.sqrt()).recip()).collect(),
    };
    let work = MIRROR_COST * (size as f64).powi(2);
    let by_band =
        threads::map((0..size).step_by(SYMMETRY_TILE), work, |first_row| check.band(matrix, first_row));
    let asymmetry = by_band
        .into_iter()
        .try_fold(0.0, |greatest, of_band| of_band.map(|of_band| of_band.max(greatest)))?;
    Ok(asymmetry / Precision::Double.roundoff())
}

struct SymmetryCheck {
    diagonal: Vec<f64>,
    inverse_scales: Vec<f64>,
}

impl SymmetryCheck {
    /// Compares a band of rows with its mirror image, as far as the diagonal.
    fn band(&self, matrix: &Samples<'_>, first_row: usize) -> Result<f64> {
        let rows = first_row..matrix.n_rows().min(first_row + SYMMETRY_TILE);
        let origin = [0.0; SYMMETRY_TILE];
        let mut mirror_image = [origin; SYMMETRY_TILE];
        let mut values = origin;
        let mut asymmetry = 0.0f64;
        for first_column in (0..rows.end).step_by(SYMMETRY_TILE) {
            let columns = first_column..rows.end.min(first_column + SYMMETRY_TILE);
            for (column, out) in columns.clone().zip(&mut mirror_image) {
                copy_from(matrix.row(column), first_row, &mut out[..rows.len()]);
            }
            for row in rows.clone() {
                copy_from(matrix.row(row), first_column, &mut values[..columns.len()]);
                for ((column, &value), mirrored) in columns.clone().zip(&values).zip(&mirror_image) {
                    let mirrored = mirrored[row - first_row];
                    let difference = (value - mirrored).abs();
                    if difference
                        > SYMMETRY_TOLERANCE * (value.abs() + self.diagonal[row] + self.diagonal[column])
                    {
                        return Err(Error::Data(format!(
                            "a precomputed kernel must be symmetric, but holds {value} at row {row}, column {column} \
                             (counted from 0) and {mirrored} opposite"
                        )));
                    }
                    let relative = difference * self.inverse_scales[row] * self.inverse_scales[column];
                    if relative > asymmetry {
                        asymmetry = relative;
                    }
                }
            }
        }
        Ok(asymmetry)
    }
}

/// Fills `out` with a row's values from the column `first` on.
fn copy_from(row: Row<'_>, first: usize, out: &mut [f64]) {
    match row {
        Row::Single(values) => {
            out.iter_mut().zip(&values[first..]).for_each(|(out, value)| *out = value.wide())
        }
        Row::Double(values) => out.copy_from_slice(&values[first..][..out.len()]),
        Row::Sparse(..) => (first..).zip(out).for_each(|(column, out)| *out = row.get(column)),
    }
}

/// A dense matrix whose products read each column as a row, where its values are neighbours in memory.
pub struct PrecomputedMatrix<'a, T> {
    pub direct: DirectMatrix<'a>,
    pub values: &'a [T],
    /// What [`check`] gave.
    pub asymmetry: f64,
}

impl<T: Real> KernelMatrix for PrecomputedMatrix<'_, T> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.direct.block(samples, out, stride)
    }

    fn at_columns<'m>(&'m self, columns: &'m [u32]) -> Option<Box<dyn KernelRows + 'm>> {
        self.direct.at_columns(columns)
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        if rows.len() < columns.len() {
            return self.direct.product(rows, columns, coefficients, precision);
        }
        self.direct.record_values(rows.len(), columns.len(), precision);
        let size = self.values.len().isqrt();
        let mut sums = vec![0.0; rows.len()];
        let tasks = sums.chunks_mut(ROWS_PER_PASS_TASK).zip(rows.chunks(ROWS_PER_PASS_TASK));
        threads::for_each(tasks, STREAM_COST * (rows.len() * columns.len()) as f64, |(sums, rows)| {
            vectorised(
                #[inline(always)]
                || {
                    for (&column, coefficient) in columns.iter().zip(coefficients) {
                        let values = &self.values[column as usize * size..][..size];
                        sums.iter_mut()
                            .zip(rows)
                            .for_each(|(sum, &row)| *sum += coefficient * values[row as usize].wide());
                    }
                },
            );
        });
        Ok(sums)
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        self.direct.precise_product(rows, columns, coefficients)
    }

    /// No GPU computes these products.
    fn distrust_device(&mut self) -> Result<()> {
        Ok(())
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.direct.lowest_safe_precision()
    }

    fn rounding(&self, sample: u32) -> Rounding {
        let rounding = self.direct.rounding(sample);
        Rounding { worst_error: rounding.worst_error + self.asymmetry * rounding.scale, ..rounding }
    }

    fn cost(&self) -> f64 {
        self.direct.cost()
    }
}
