//! Compares a few of a GPU's results with the CPU's, for a device that does its work wrongly and reports no error.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::layout::{DOT_RUN, DotProductKernel, Layout};
use super::rounding::Method;
use super::{Expansion, PreparedSamples, RowSubset};
use crate::kernel::Formula;
use crate::numeric::simd::{Precision, vectorised};

/// The values of a block that are checked.
const BLOCK_PROBES: usize = 16;
/// A product has one row checked, and one more for each so many. A fast GPU does some thousands meanwhile.
const ROWS_PER_PROBE: usize = 1 << 14;
/// Covers the smallest RBF value that the shaders give, and underflow.
const LEAST_ALLOWANCE: f64 = 1e-22;

/// The checks of one block or product. The results of outliers are not the GPU's to get right.
pub struct SpotCheck<'a> {
    pub space: &'a DotProductKernel,
    pub rows: RowSubset<'a>,
    pub columns: &'a PreparedSamples<'a>,
    pub seed: u64,
}

impl SpotCheck<'_> {
    /// Checks some values at random, the first zero and any that is not finite.
    pub fn block(&self, columns: &[u32], values: &[f32], stride: usize) -> Result<(), String> {
        let is_single = |row: usize, column: usize| {
            self.rows.operand.methods[self.rows.indices[row] as usize] == Method::Single
                && self.columns.methods[columns[column] as usize] == Method::Single
        };
        let mut first_zero = None;
        let mut first_not_finite = None;
        for (row, values) in values.chunks(stride).take(self.rows.indices.len()).enumerate() {
            let values = &values[..columns.len()];
            let first = |is_suspect: fn(f32) -> bool| {
                let column =
                    (0..values.len()).find(|&column| is_suspect(values[column]) && is_single(row, column));
                column.map(|column| (row, column))
            };
            if first_zero.is_none() && any(values, |value| value == 0.0) {
                first_zero = first(|value| value == 0.0);
            }
            if first_not_finite.is_none() && any(values, |value| !value.is_finite()) {
                first_not_finite = first(|value| !value.is_finite());
            }
        }
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let probes = (0..BLOCK_PROBES)
            .map(|_| (random.random_range(0..self.rows.indices.len()), random.random_range(0..columns.len())))
            .filter(|&(row, column)| is_single(row, column));
        for (row, column) in probes.chain(first_zero).chain(first_not_finite) {
            let (expected, allowance) = self.value(self.rows.indices[row], columns[column]);
            compare(values[row * stride + column].into(), expected, allowance)?;
        }
        Ok(())
    }

    /// Checks some rows at random, the first whose sums are all zero, and any whose sums are not finite.
    pub fn product(&self, expansion: &Expansion, sums: &[f64]) -> Result<(), String> {
        let n_rows = self.rows.indices.len();
        let is_single =
            |row: usize| self.rows.operand.methods[self.rows.indices[row] as usize] == Method::Single;
        let first = |is_suspect: fn(&[f64]) -> bool| {
            let mut by_row = sums.chunks_exact(expansion.n_outputs).enumerate();
            by_row.position(|(row, sums)| is_suspect(sums) && is_single(row))
        };
        let first_zero = first(|sums| sums.iter().all(|&sum| sum == 0.0));
        let first_not_finite = first(|sums| sums.iter().any(|sum| !sum.is_finite()));
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let probes = (0..=n_rows / ROWS_PER_PROBE)
            .map(|_| random.random_range(0..n_rows))
            .filter(|&row| is_single(row));
        for row in probes.chain(first_zero).chain(first_not_finite) {
            let mut expected = vec![0.0; expansion.n_outputs];
            let mut allowances = vec![0.0; expansion.n_outputs];
            for part in &expansion.parts {
                let values: Vec<(f64, f64)> =
                    part.columns.iter().map(|&column| self.value(self.rows.indices[row], column)).collect();
                for (output, coefficients) in part.rows() {
                    for (coefficient, (value, allowance)) in coefficients.iter().zip(&values) {
                        expected[output] += coefficient * value;
                        allowances[output] += coefficient.abs() * allowance + LEAST_ALLOWANCE;
                    }
                }
            }
            for (output, &found) in
                sums[row * expansion.n_outputs..][..expansion.n_outputs].iter().enumerate()
            {
                compare(found, expected[output], allowances[output])?;
            }
        }
        Ok(())
    }

    /// A kernel value in float64, and how far an honest float32 one can be from it.
    fn value(&self, row: u32, column: u32) -> (f64, f64) {
        let x = self.rows.operand.samples.row(row as usize);
        let y = self.columns.samples.row(column as usize);
        let of_row = self.rows.operand.rounding[row as usize];
        let of_column = self.columns.rounding[column as usize];
        let (value, error) = match self.space.formula {
            Formula::Rbf { gamma } => {
                let value = (-gamma * x.squared_distance(y)).exp();
                (value, (of_row.error + of_column.error) * value)
            }
            Formula::Polynomial { gamma, degree, coef0 } => {
                ((gamma * x.dot_row(y) + coef0).powi(degree as i32), of_row.error * of_column.scale)
            }
            Formula::Sigmoid { gamma, coef0 } => {
                ((gamma * x.dot_row(y) + coef0).tanh(), of_row.error * of_column.scale)
            }
        };
        // In a run of equal terms, the roundings can all fall one way.
        let longest_run = match self.space.layout {
            Layout::Dense => self.space.centre.len().min(DOT_RUN),
            Layout::Sparse { .. } => self.rows.operand.sparse().entries(row as usize).0.len(),
        };
        let safety = (longest_run as f64 / 4.0).max(16.0);
        (value, safety * Precision::Single.roundoff() * error + LEAST_ALLOWANCE)
    }
}

#[inline(always)]
fn any(values: &[f32], is_suspect: impl Fn(f32) -> bool) -> bool {
    vectorised(
        #[inline(always)]
        || values.iter().fold(false, |found, &value| found | is_suspect(value)),
    )
}

fn compare(found: f64, expected: f64, allowance: f64) -> Result<(), String> {
    if (found - expected).abs() <= allowance {
        return Ok(());
    }
    Err(format!("it gave {found:e} where the CPU gives {expected:e}, and reported no error"))
}
