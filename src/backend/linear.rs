//! The linear kernel, whose products go through the weight vector and need no kernel values.

use super::layout::{DotProductKernel, KernelLayout, Layout};
use super::{TrainingSet, precise};
use crate::data::{Csr, FeatureIndex, Row, Samples};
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

/// The weight vectors of a linear model, feature by feature.
pub(crate) struct Weights {
    feature_index: FeatureIndex,
    /// A row for each feature of the vocabulary, and a column for each output.
    by_feature: Csr,
    /// Output by output, if that takes little more room.
    dense: Option<Vec<f64>>,
    n_outputs: usize,
}

impl Weights {
    /// Each output is a sum of coefficients times samples.
    pub fn new<'a>(
        samples: &Samples<'_>,
        outputs: impl ExactSizeIterator<Item = (&'a [u32], &'a [f64])>,
    ) -> Self {
        let (feature_index, n_outputs) = (samples.feature_index(), outputs.len());
        let (mut by_feature, mut sum) =
            (vec![Vec::new(); feature_index.len()], vec![0.0; feature_index.len()]);
        for (output, (rows, coefficients)) in outputs.enumerate() {
            for (&row, &coefficient) in rows.iter().zip(coefficients) {
                samples.row(row as usize).for_each(|feature, value| {
                    feature_index.position(feature).into_iter().for_each(|at| sum[at] += coefficient * value);
                });
            }
            for (entries, weight) in by_feature.iter_mut().zip(&mut sum).filter(|(_, weight)| **weight != 0.0)
            {
                entries.push((output, std::mem::take(weight)));
            }
        }
        let mut csr = Csr::with_capacity(by_feature.len(), 0);
        for entries in by_feature {
            entries.into_iter().for_each(|(output, weight)| csr.push(output, weight));
            csr.end_row();
        }
        let mut weights = Self { feature_index, by_feature: csr, dense: None, n_outputs };
        weights.dense =
            (!samples.is_sparse() && samples.n_rows() > 0).then(|| weights.to_dense(samples.n_features()));
        weights
    }

    pub fn to_dense(&self, n_features: usize) -> Vec<f64> {
        let mut dense = vec![0.0; self.n_outputs * n_features];
        self.for_each(|output, feature, weight| dense[output * n_features + feature] = weight);
        dense
    }

    /// Visits each non-zero as output, feature and weight.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for at in 0..self.feature_index.len() {
            self.of_feature(at)
                .for_each(|output, weight| visit(output, self.feature_index.feature(at), weight));
        }
    }

    /// The outputs, row by row.
    pub fn apply(&self, samples: &Samples<'_>) -> Vec<f64> {
        const ROWS: usize = 256;
        let (width, mut out) = (self.feature_index.len(), vec![0.0; samples.n_rows() * self.n_outputs]);
        let dense = self.dense.as_ref().filter(|_| samples.n_features() == width);
        threads::for_each(
            out.chunks_mut(ROWS * self.n_outputs).enumerate(),
            self.work(samples),
            |(chunk, out)| {
                vectorised(
                    #[inline(always)]
                    || {
                        for (row, out) in (chunk * ROWS..).zip(out.chunks_exact_mut(self.n_outputs)) {
                            let row = samples.row(row);
                            match dense {
                                Some(dense) => out
                                    .iter_mut()
                                    .zip(dense.chunks_exact(width))
                                    .for_each(|(out, weights)| *out = row.dot(weights)),
                                None => row.for_each(|feature, value| {
                                    self.feature_index
                                        .position(feature)
                                        .into_iter()
                                        .for_each(|at| self.of_feature(at).add_to(value, out));
                                }),
                            }
                        }
                    },
                );
            },
        );
        out
    }

    /// The price of [`Self::apply`], in the micro-kernel's multiply-adds.
    pub fn work(&self, samples: &Samples<'_>) -> f64 {
        20.0 * samples.non_zeros() as f64 * self.n_outputs as f64
    }

    fn of_feature(&self, position: usize) -> Row<'_> {
        let (outputs, weights) = self.by_feature.entries(position);
        Row::Sparse(outputs, weights)
    }
}
