//! The weight vectors of a linear model.

use crate::data::{Csr, FeatureIndex, Row, Samples};
use crate::numeric::double_double::{CompensatedSum, DoubleDouble};
use crate::numeric::simd::vectorised;
use crate::threads;
use crate::tuning::cpu::{ROWS_PER_SCORE_TASK, WEIGHT_COST};

/// The weight vectors `w = Σⱼ cⱼ xⱼ` of a linear model, one for each output.
pub(crate) struct Weights {
    feature_index: FeatureIndex,
    /// A row for each position of `feature_index`, and a column for each output.
    by_feature: Csr,
    /// The same, output by output, if the support vectors are dense.
    dense: Option<Vec<f64>>,
    n_outputs: usize,
}

impl Weights {
    /// Each output gives its rows of `samples`, and their coefficients.
    pub fn new<'a>(
        samples: &Samples<'_>,
        outputs: impl ExactSizeIterator<Item = (&'a [u32], &'a [f64])>,
    ) -> Self {
        let feature_index = samples.feature_index();
        let n_outputs = outputs.len();
        let mut entries_by_feature = vec![Vec::new(); feature_index.len()];
        // The terms of a feature with a large offset cancel to far below their size, which float64 would not survive.
        let mut vector = vec![CompensatedSum::default(); feature_index.len()];
        for (output, (rows, coefficients)) in outputs.enumerate() {
            vectorised(
                #[inline(always)]
                || {
                    for (&row, &coefficient) in rows.iter().zip(coefficients) {
                        samples.row(row as usize).for_each(
                            #[inline(always)]
                            |feature, value| {
                                if let Some(position) = feature_index.position(feature) {
                                    vector[position].add(DoubleDouble::product(coefficient, value));
                                }
                            },
                        );
                    }
                },
            );
            // This leaves the vector all zeros for the next output.
            for (entries, sum) in entries_by_feature.iter_mut().zip(&mut vector) {
                let weight = std::mem::take(sum).total().high;
                if weight != 0.0 {
                    entries.push((output, weight));
                }
            }
        }
        let mut by_feature = Csr::with_capacity(feature_index.len(), 0);
        for entries in entries_by_feature {
            for (output, weight) in entries {
                by_feature.push(output, weight);
            }
            by_feature.end_row();
        }
        let mut weights = Self { feature_index, by_feature, dense: None, n_outputs };
        if !samples.is_sparse() && samples.n_rows() > 0 {
            weights.dense = Some(weights.to_dense(samples.n_features()));
        }
        weights
    }

    /// The weights, output by output.
    pub fn to_dense(&self, n_features: usize) -> Vec<f64> {
        let mut dense = vec![0.0; self.n_outputs * n_features];
        self.for_each(|output, feature, weight| dense[output * n_features + feature] = weight);
        dense
    }

    /// Visits each non-zero as output, feature and weight.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for position in 0..self.feature_index.len() {
            let feature = self.feature_index.feature(position);
            self.at_position(position).for_each(|output, weight| visit(output, feature, weight));
        }
    }

    /// `w · x` for each sample and output, row by row.
    pub fn apply(&self, samples: &Samples<'_>) -> Vec<f64> {
        let n_features = self.feature_index.len();
        let dense = self.dense.as_ref().filter(|_| samples.n_features() == n_features);
        let mut out = vec![0.0; samples.n_rows() * self.n_outputs];
        let chunks =
            out.chunks_mut(ROWS_PER_SCORE_TASK * self.n_outputs).zip((0..).step_by(ROWS_PER_SCORE_TASK));
        threads::for_each(chunks, self.work(samples), |(out, first_row)| {
            vectorised(
                #[inline(always)]
                || {
                    for (row, out) in (first_row..).zip(out.chunks_exact_mut(self.n_outputs)) {
                        let row = samples.row(row);
                        let Some(dense) = dense else {
                            self.add_by_feature(row, out);
                            continue;
                        };
                        for (out, vector) in out.iter_mut().zip(dense.chunks_exact(n_features)) {
                            *out = row.dot(vector);
                        }
                    }
                },
            );
        });
        out
    }

    /// The work of [`Self::apply`].
    pub fn work(&self, samples: &Samples<'_>) -> f64 {
        WEIGHT_COST * samples.non_zeros() as f64 * self.n_outputs as f64
    }

    /// Adds `w · row` to each output, one non-zero of the row at a time.
    #[inline(always)]
    fn add_by_feature(&self, row: Row<'_>, out: &mut [f64]) {
        row.for_each(|feature, value| {
            if let Some(position) = self.feature_index.position(feature) {
                self.at_position(position).add_to(value, out);
            }
        });
    }

    /// One feature's weights, as a sparse row over the outputs.
    fn at_position(&self, position: usize) -> Row<'_> {
        let (outputs, weights) = self.by_feature.entries(position);
        Row::Sparse(outputs, weights)
    }
}
