//! The matrix `S K S + ridge I`, and its products.

use ndarray::Array2;

use crate::backend::default_cache_bytes;
use crate::data::Row;
use crate::error::{Error, Result};
use crate::gram::arrays::zeros;
use crate::gram::matrix::LazyMatrix;
use crate::numeric::simd::{Precision, vectorised};
use crate::threads;
use crate::tuning::cpu::{CACHED_VALUE_COST, PASS_COST, ROWS_PER_SCORE_TASK, WORTH_REUSING};

pub struct RidgeSystem<'a> {
    matrix: &'a LazyMatrix<'a>,
    /// The diagonal of `S`.
    scales: Vec<f64>,
    pub ridge: f64,
    /// `K` in float32, which then serves the products in that precision.
    stored: Option<Array2<f32>>,
    pub n_products: u64,
}

/// Values for `z`, with their residual in float64.
pub struct Solution {
    pub values: Vec<f64>,
    pub residual: Vec<f64>,
}

impl<'a> RidgeSystem<'a> {
    pub fn new(matrix: &'a LazyMatrix<'a>, weights: &[f64], ridge: f64) -> Self {
        Self {
            matrix,
            scales: weights.iter().map(|weight| weight.sqrt()).collect(),
            ridge,
            stored: None,
            n_products: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.scales.len()
    }

    pub fn may_be_indefinite(&self) -> bool {
        self.matrix.may_be_indefinite
    }

    /// `S vector`
    pub fn scaled(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.scales).map(|(entry, scale)| entry * scale).collect()
    }

    /// Stores `K` if its values are dear and it fits the budget.
    pub fn store_if_worthwhile(&mut self, cache_bytes: Option<usize>) -> Result<()> {
        let size = self.size();
        let budget = cache_bytes.unwrap_or_else(|| default_cache_bytes(&self.matrix.compute));
        if self.matrix.cost() <= WORTH_REUSING || size.saturating_mul(size * size_of::<f32>()) > budget {
            return Ok(());
        }
        let mut values = zeros::<f32>(size, size)?;
        match self.matrix.write(values.as_slice_mut().unwrap_or_default(), size) {
            Ok(()) => self.stored = Some(values),
            Err(Error::Overflow { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The cost of each value in a product of the lowest precision.
    pub fn cost(&self) -> f64 {
        if self.stored.is_some() { CACHED_VALUE_COST } else { self.matrix.cost() }
    }

    pub fn lowest_precision(&self) -> Precision {
        if self.stored.is_some() { Precision::Single } else { self.matrix.lowest_safe_precision() }
    }

    /// `S K S` at these rows and columns, without the ridge.
    pub fn block(&self, rows: &[u32], columns: &[u32]) -> Result<Vec<f64>> {
        let mut values = self.matrix.block(rows, columns)?;
        let column_scales: Vec<f64> = columns.iter().map(|&column| self.scales[column as usize]).collect();
        for (values, &row) in values.chunks_exact_mut(columns.len()).zip(rows) {
            let row_scale = self.scales[row as usize];
            values.iter_mut().zip(&column_scales).for_each(|(value, scale)| *value *= row_scale * scale);
        }
        Ok(values)
    }

    /// The matrix times each vector.
    pub fn product(&mut self, vectors: &[&[f64]], precision: Precision) -> Result<Vec<Vec<f64>>> {
        self.n_products += 1;
        let coefficients: Vec<f64> = vectors.iter().flat_map(|vector| self.scaled(vector)).collect();
        let by_row = match &self.stored {
            Some(stored) if precision == Precision::Single => stored_product(stored, &coefficients),
            _ => self.matrix.product(coefficients, vectors.len(), precision)?,
        };
        let product_with = |(output, vector): (usize, &&[f64])| {
            let sums = by_row[output..].iter().step_by(vectors.len());
            sums.zip(&self.scales)
                .zip(*vector)
                .map(|((sum, scale), entry)| scale * sum + self.ridge * entry)
                .collect()
        };
        Ok(vectors.iter().enumerate().map(product_with).collect())
    }

    /// Each target less the matrix times its vector, in float64.
    pub fn residuals(&mut self, vectors: &[&[f64]], targets: &[&[f64]]) -> Result<Vec<Vec<f64>>> {
        let mut residuals = self.product(vectors, Precision::Double)?;
        for (residual, target) in residuals.iter_mut().zip(targets) {
            residual.iter_mut().zip(*target).for_each(|(entry, target)| *entry = target - *entry);
        }
        Ok(residuals)
    }
}

/// The coefficients are given output by output, and the result is row by row.
fn stored_product(matrix: &Array2<f32>, coefficients: &[f64]) -> Vec<f64> {
    let size = matrix.nrows();
    let tasks = matrix.as_slice().unwrap_or_default().chunks(ROWS_PER_SCORE_TASK * size);
    let sums = threads::map(tasks, PASS_COST * (size * coefficients.len()) as f64, |rows| {
        let mut sums = Vec::new();
        vectorised(
            #[inline(always)]
            || {
                for row in rows.chunks_exact(size) {
                    for coefficients in coefficients.chunks_exact(size) {
                        sums.push(Row::Single(row).dot(coefficients));
                    }
                }
            },
        );
        sums
    });
    sums.concat()
}
