//! Compares a few of a GPU's results with the CPU's, for a device that does its work wrongly and reports no error.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::dot_product::{DOT_CHUNK, DotProductKernel};
use super::expansion::{Expansion, Part};
use super::prepared::PreparedSamples;
use super::rounding::{self, MIN_ALLOWANCE, Method};
use crate::numeric::simd::{Precision, vectorised};
use crate::shards::Scan;
use crate::tuning::gpu::ROWS_PER_SPOT_CHECK;

/// The values of a block that are checked at random.
const BLOCK_PROBES: usize = 16;

/// The checks of one block or product. They pass over outliers, whose results are not the GPU's to get right.
pub struct SpotCheck<'a> {
    pub kernel: &'a DotProductKernel,
    pub rows: &'a PreparedSamples<'a>,
    pub columns: &'a PreparedSamples<'a>,
    pub seed: u64,
}

/// A result in float64, and how far a correct device's can be from it.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    value: f64,
    allowance: f64,
}

/// What a round brings home from a GPU's shard.
pub struct ProbedScan {
    pub scan: Scan,
    /// The round's product at the row that the host chose to check.
    pub probed_sum: f64,
}

impl SpotCheck<'_> {
    /// Checks some values at random, the first zero, and the first that is not finite.
    pub fn block(&self, rows: &[u32], columns: &[u32], values: &[f32], stride: usize) -> Result<(), String> {
        let is_single = |row: usize, column: usize| {
            self.rows.methods[rows[row] as usize] == Method::Single
                && self.columns.methods[columns[column] as usize] == Method::Single
        };
        let mut first_zero = None;
        let mut first_not_finite = None;
        for (row, values) in values.chunks(stride).take(rows.len()).enumerate() {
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
            .map(|_| (random.random_range(0..rows.len()), random.random_range(0..columns.len())))
            .filter(|&(row, column)| is_single(row, column));
        for (row, column) in probes.chain(first_zero).chain(first_not_finite) {
            self.expected_value(rows[row], columns[column]).compare(values[row * stride + column].into())?;
        }
        Ok(())
    }

    /// Checks the rows of a float32 product that [`Self::rows_to_check`] gives.
    pub fn product(&self, rows: &[u32], expansion: &Expansion, sums: &[f64]) -> Result<(), String> {
        let n_outputs = expansion.n_outputs;
        for row in self.rows_to_check(Method::Single, rows, sums) {
            let found = &sums[row * n_outputs..][..n_outputs];
            for (expected, &found) in self.expected_sums(rows[row], expansion).iter().zip(found) {
                expected.compare(found)?;
            }
        }
        Ok(())
    }

    /// The same for a float64 product with one output. Both the device and this check may be off by the worst error.
    pub fn float64_product(&self, rows: &[u32], part: &Part, sums: &[f64]) -> Result<(), String> {
        for position in self.rows_to_check(Method::Double, rows, sums) {
            let row = rows[position] as usize;
            let mut value = 0.0;
            let mut mass = 0.0;
            for (&column, coefficient) in part.columns.iter().zip(&part.coefficients) {
                let sample = self.columns.samples.row(column as usize);
                value += coefficient * self.kernel.formula.value(self.rows.samples.row(row), sample);
                mass += coefficient.abs() * self.columns.rounding[column as usize].scale;
            }
            let of_row = self.rows.rounding[row];
            let roundoffs = of_row.worst_error + part.columns.len() as f64 * of_row.scale;
            let allowance = 2.0 * Precision::Double.roundoff() * roundoffs * mass + MIN_ALLOWANCE;
            Expected { value, allowance }.compare(sums[position])?;
        }
        Ok(())
    }

    /// Among the positions of the rows that this method serves: some at random, the first whose sums are all zero, and
    /// the first with a sum that is not finite.
    fn rows_to_check(&self, method: Method, rows: &[u32], sums: &[f64]) -> Vec<usize> {
        let is_served = |row: usize| self.rows.methods[rows[row] as usize] <= method;
        let first = |is_suspect: fn(&[f64]) -> bool| {
            let mut by_row = sums.chunks_exact(sums.len() / rows.len()).enumerate();
            by_row.position(|(row, sums)| is_suspect(sums) && is_served(row))
        };
        let first_zero = first(|sums| sums.iter().all(|&sum| sum == 0.0));
        let first_not_finite = first(|sums| sums.iter().any(|sum| !sum.is_finite()));
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let probes = (0..=rows.len() / ROWS_PER_SPOT_CHECK)
            .map(|_| random.random_range(0..rows.len()))
            .filter(|&row| is_served(row));
        probes.chain(first_zero).chain(first_not_finite).collect()
    }

    pub fn expected_sums(&self, row: u32, expansion: &Expansion) -> Vec<Expected> {
        let mut sums = vec![Expected::default(); expansion.n_outputs];
        for part in &expansion.parts {
            let values: Vec<Expected> =
                part.columns.iter().map(|&column| self.expected_value(row, column)).collect();
            for (output, coefficients) in part.by_output() {
                for (coefficient, expected) in coefficients.iter().zip(&values) {
                    sums[output].value += coefficient * expected.value;
                    sums[output].allowance += coefficient.abs() * expected.allowance + MIN_ALLOWANCE;
                }
            }
        }
        sums
    }

    fn expected_value(&self, row: u32, column: u32) -> Expected {
        let formula = self.kernel.formula;
        let value =
            formula.value(self.rows.samples.row(row as usize), self.columns.samples.row(column as usize));
        let chunk_terms = if self.kernel.is_dense() {
            self.kernel.n_features().min(DOT_CHUNK)
        } else {
            self.rows.sparse_len(row)
        };
        let of_row = self.rows.rounding[row as usize];
        let of_column = self.columns.rounding[column as usize];
        Expected {
            value,
            allowance: rounding::value_allowance(formula, value, of_row, of_column, chunk_terms),
        }
    }
}

impl Expected {
    pub fn compare(self, found: f64) -> Result<(), String> {
        if (found - self.value).abs() <= self.allowance {
            return Ok(());
        }
        Err(format!("it gave {found:e} where the CPU gives {:e}, and reported no error", self.value))
    }
}

/// `Iterator::any` with no early exit, so that it vectorises.
#[inline(always)]
fn any(values: &[f32], is_suspect: impl Fn(f32) -> bool) -> bool {
    vectorised(
        #[inline(always)]
        || values.iter().fold(false, |found, &value| found | is_suspect(value)),
    )
}
