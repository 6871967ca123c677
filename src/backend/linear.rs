//! The linear kernel, whose products go through the weight vector and need no kernel values.

use super::layout::{DotProductKernel, KernelLayout, Layout};
use super::{TrainingSet, precise};
use crate::data::Row;
use crate::error::Result;
use crate::matrix::{KernelMatrix, LinearFeatures, Rounding};
use crate::numeric::simd::{Precision, Values, vectorised};
use crate::threads;

pub(super) struct Linear<'a>(pub &'a TrainingSet<'a>);

impl KernelMatrix for Linear<'_> {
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
        Ok(self.0.project(rows, &self.0.combine(columns, coefficients)))
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Vec<f64> {
        precise::linear_product(self.0, rows, columns, coefficients)
    }

    /// No device computes these products.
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
        Some(self.0)
    }
}

impl LinearFeatures for TrainingSet<'_> {
    fn n_features(&self) -> usize {
        if let KernelLayout::DotProductKernel(space) = &self.space { space.centre.len() } else { 0 }
    }

    #[inline(always)]
    fn row(&self, sample: u32) -> Row<'_> {
        if let KernelLayout::DotProductKernel(DotProductKernel { layout: Layout::Sparse { .. }, .. }) =
            &self.space
        {
            let (features, values) = self.operand.sparse().entries(sample as usize);
            return Row::Sparse(features, values);
        }
        self.operand.samples.row(sample as usize)
    }

    fn row_cost(&self) -> f64 {
        self.space.cost()
    }

    fn project(&self, samples: &[u32], vector: &[f64]) -> Vec<f64> {
        let (mut out, work) = (vec![0.0; samples.len()], 10.0 * samples.len() as f64 * self.space.cost());
        threads::for_each(out.chunks_mut(2048).zip(samples.chunks(2048)), work, |(out, samples)| {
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

    /// The pieces depend on the data alone, so that the sum does not depend on the threads.
    fn combine(&self, samples: &[u32], factors: &[f64]) -> Vec<f64> {
        let piece = (samples.len().div_ceil(32))
            .max(1024)
            .max((50.0 * self.n_features() as f64 / self.space.cost()) as usize);
        let work = 10.0 * samples.len() as f64 * self.space.cost();
        let sums =
            threads::map(samples.chunks(piece).zip(factors.chunks(piece)), work, |(samples, factors)| {
                let mut sum = vec![0.0; self.n_features()];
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
        let add = |total: Vec<f64>, sum: Vec<f64>| {
            total.into_iter().zip(sum).map(|(total, more)| total + more).collect()
        };
        sums.into_iter().reduce(add).unwrap_or_else(|| vec![0.0; self.n_features()])
    }
}
