//! The training matrix of the linear kernel. Its products `X Xᵀ c` go through the weight vector `w = Xᵀ c`, and so
//! take linear time.

use super::direct::DirectMatrix;
use crate::backend::precise;
use crate::data::Row;
use crate::error::Result;
use crate::matrix::{KernelMatrix, KernelRows, LinearFeatures, Rounding, StoredFeatures};
use crate::numeric::simd::{Precision, Values, vectorised};
use crate::threads;
use crate::tuning::cpu::{
    MAX_PARTIAL_SUMS, PARTIAL_SUM_COST, PASS_COST, ROWS_PER_COPY_TASK, ROWS_PER_PASS_TASK,
};

pub struct LinearMatrix<'a>(pub DirectMatrix<'a>);

impl KernelMatrix for LinearMatrix<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.0.block(samples, out, stride)
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        _: Precision,
    ) -> Result<Vec<f64>> {
        let weights = self.combine(columns, coefficients);
        Ok(self.project(rows, &weights))
    }

    fn at_columns<'m>(&'m self, columns: &'m [u32]) -> Option<Box<dyn KernelRows + 'm>> {
        self.0.at_columns(columns)
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        Ok(precise::linear_product(self, rows, columns, coefficients))
    }

    /// No GPU computes these products.
    fn distrust_device(&mut self) -> Result<()> {
        Ok(())
    }

    fn lowest_safe_precision(&self) -> Precision {
        Precision::Double
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.0.rounding(sample)
    }

    fn cost(&self) -> f64 {
        self.0.cost()
    }

    fn features(&self) -> Option<&dyn LinearFeatures> {
        Some(self)
    }
}

impl StoredFeatures for LinearMatrix<'_> {
    #[inline(always)]
    fn row(&self, sample: u32) -> Row<'_> {
        self.0.row(sample)
    }
}

impl LinearFeatures for LinearMatrix<'_> {
    fn n_features(&self) -> usize {
        self.0.n_features()
    }

    fn for_each_row(&self, samples: &[u32], visit: &mut dyn FnMut(usize, Row<'_>)) {
        samples.iter().enumerate().for_each(|(position, &sample)| visit(position, self.row(sample)));
    }

    fn stored(&self) -> Option<&dyn StoredFeatures> {
        Some(self)
    }

    fn row_cost(&self) -> f64 {
        self.0.cost()
    }

    fn project(&self, samples: &[u32], vector: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; samples.len()];
        let work = PASS_COST * samples.len() as f64 * self.row_cost();
        let chunks = out.chunks_mut(ROWS_PER_PASS_TASK).zip(samples.chunks(ROWS_PER_PASS_TASK));
        threads::for_each(chunks, work, |(out, samples)| {
            vectorised(
                #[inline(always)]
                || {
                    for (out, &sample) in out.iter_mut().zip(samples) {
                        *out = self.row(sample).dot(vector);
                    }
                },
            );
        });
        out
    }

    fn combine(&self, samples: &[u32], factors: &[f64]) -> Vec<f64> {
        let n_features = self.n_features();
        // The chunks depend on the data alone, so that the sum does not depend on the threads.
        let repays_partial_sum = (PARTIAL_SUM_COST * n_features as f64 / self.row_cost()) as usize;
        let chunk_len =
            samples.len().div_ceil(MAX_PARTIAL_SUMS).max(ROWS_PER_COPY_TASK).max(repays_partial_sum);
        let chunks = samples.chunks(chunk_len).zip(factors.chunks(chunk_len));
        let work = PASS_COST * samples.len() as f64 * self.row_cost();
        let partial_sums = threads::map(chunks, work, |(samples, factors)| {
            let mut sum = vec![0.0; n_features];
            vectorised(
                #[inline(always)]
                || {
                    for (&sample, &factor) in samples.iter().zip(factors) {
                        self.row(sample).add_to(factor, &mut sum);
                    }
                },
            );
            sum
        });
        let mut partial_sums = partial_sums.into_iter();
        let mut total = partial_sums.next().unwrap_or_else(|| vec![0.0; n_features]);
        for partial_sum in partial_sums {
            total.iter_mut().zip(partial_sum).for_each(|(total, term)| *total += term);
        }
        total
    }
}
