//! The weight vectors of a linear model.

use crate::data::{Csr, FeatureIndex, Row, Samples};
use crate::numeric::simd::vectorised;
use crate::threads;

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
