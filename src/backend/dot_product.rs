//! Kernels that are a formula of dot products, and the form in which the micro-kernels and shaders read their samples.
//!
//! In the backends, a *dot product* is any of the sums in `kernel/reduction.rs`: some kernels add up
//! another [`Term`] than the product of two features.

use std::ops::Range;

use super::centre;
use crate::data::{Csr, FeatureIndex, Row, Samples, Storage, for_each_with};
use crate::kernel::{Formula, Term};
use crate::numeric::simd::{sum_over, vectorised};
use crate::threads;
use crate::tuning::cpu::{
    COPY_COST, FORMULA_COST, MANY_FEATURES_TO_CENTRE, ROWS_PER_COPY_TASK, SPARSE_TERM_COST,
};

/// A dense dot product adds up chunks of this many features, which rounds less than one long sum. It plays the part of
/// BLIS's `KC`. `dense.wgsl` has the same number.
pub const DOT_CHUNK: usize = 128;

/// Up to this `gamma |centre|²`, leaving the rows uncentred costs under one digit.
const HARMLESS_OFFSET: f64 = 2.0;

/// What samples are prepared for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Each row is streamed past the columns many times.
    Training,
    /// Each row is streamed about once, for a prediction or a Gram matrix.
    Evaluation,
    /// As accurate as that, but for the many products of an iterative method.
    Iteration,
}

/// A kernel's formula, with the format and the centre that suit its columns.
pub(crate) struct DotProductKernel {
    pub formula: Formula,
    pub format: Format,
    /// What is subtracted from each feature. It is all zeros unless the formula allows centring.
    pub centre: Vec<f64>,
    /// If not, dense rows can be read where they are.
    pub is_centred: bool,
    /// The terms of a typical dot product.
    pub mean_terms: f64,
    pub purpose: Purpose,
}

/// How rows are read. It follows the share of zeros in the columns, however they are stored.
pub(crate) enum Format {
    Dense,
    Sparse {
        /// Renumbers the features.
        feature_index: FeatureIndex,
        /// The features whose centre is not zero, by their original numbers.
        centred_features: Vec<u32>,
    },
}

/// What the micro-kernels need besides the samples themselves.
pub(super) struct Arranged {
    /// In the sparse format, the renumbered and centred rows. It is empty if the samples are those already.
    pub sparse_copy: Csr,
    /// Half of each centred row's dot product with itself.
    pub half_norms: Vec<f64>,
    /// The sum of the absolute values of that product's terms, on which its rounding depends.
    pub sizes: Vec<f64>,
}

impl Arranged {
    pub fn with_capacity(n_rows: usize, non_zeros: usize) -> Self {
        Self {
            sparse_copy: Csr::with_capacity(0, non_zeros),
            half_norms: Vec::with_capacity(n_rows),
            sizes: Vec::with_capacity(n_rows),
        }
    }

    #[inline(always)]
    fn push(&mut self, norm: f64, size: f64) {
        self.half_norms.push(norm / 2.0);
        self.sizes.push(size);
    }
}

impl DotProductKernel {
    pub(super) fn new(formula: Formula, columns: &Samples<'_>, purpose: Purpose) -> Self {
        if columns.mostly_zero() || columns.n_rows() == 0 {
            Self::sparse(formula, columns, purpose)
        } else {
            Self::dense(formula, columns, purpose)
        }
    }

    fn dense(formula: Formula, columns: &Samples<'_>, purpose: Purpose) -> Self {
        let n_features = columns.n_features();
        let mut kernel = Self {
            formula,
            format: Format::Dense,
            centre: vec![0.0; n_features],
            is_centred: false,
            mean_terms: n_features as f64,
            purpose,
        };
        if formula.allows_centring() {
            let gamma = formula.gamma();
            let centre = centre::of_dense(columns, gamma);
            let offset: f64 = centre.iter().map(|&mean| kernel.term().of_itself(mean).abs()).sum();
            let is_cheap = purpose != Purpose::Training || n_features < MANY_FEATURES_TO_CENTRE;
            if is_cheap || gamma * offset > HARMLESS_OFFSET {
                kernel.centre = centre;
                kernel.is_centred = true;
            }
        }
        kernel
    }

    fn sparse(formula: Formula, columns: &Samples<'_>, purpose: Purpose) -> Self {
        let feature_index = columns.feature_index();
        let centre = if formula.allows_centring() {
            centre::of_sparse(columns, &feature_index, formula.gamma())
        } else {
            vec![0.0; feature_index.len()]
        };
        let centred_features = (0..centre.len())
            .filter(|&position| centre[position] != 0.0)
            .map(|position| feature_index.feature(position) as u32)
            .collect();
        Self {
            formula,
            format: Format::Sparse { feature_index, centred_features },
            centre,
            is_centred: formula.allows_centring(),
            mean_terms: columns.non_zeros() as f64 / columns.n_rows().max(1) as f64,
            purpose,
        }
    }

    /// The same kernel and centre, for other columns of the same width. A row's rounding is the same under both.
    pub(super) fn for_columns(&self, columns: &Samples<'_>) -> Self {
        let Format::Sparse { feature_index: old_index, centred_features } = &self.format else {
            return Self { format: Format::Dense, centre: self.centre.clone(), ..*self };
        };
        let centred_index = FeatureIndex::Only(centred_features.clone());
        let feature_index = FeatureIndex::union([&columns.feature_index(), &centred_index]);
        let centre_at = |position: usize| {
            let old_position = old_index.position(feature_index.feature(position));
            old_position.map_or(0.0, |old_position| self.centre[old_position])
        };
        let centre = (0..feature_index.len()).map(centre_at).collect();
        let format = Format::Sparse { feature_index, centred_features: centred_features.clone() };
        Self { format, centre, ..*self }
    }

    /// The features that take part in dot products, after any renumbering.
    #[inline(always)]
    pub fn n_features(&self) -> usize {
        self.centre.len()
    }

    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        matches!(self.format, Format::Dense)
    }

    #[inline(always)]
    pub fn term(&self) -> Term {
        self.formula.reduction.term(self.is_dense())
    }

    /// Integers give distances between dense rows.
    pub(super) fn suits_integers(&self) -> bool {
        self.is_dense() && self.formula.is_rbf()
    }

    /// The cost of one value.
    pub fn cost(&self) -> f64 {
        let term_cost: f64 = if self.is_dense() { 1.0 } else { SPARSE_TERM_COST };
        FORMULA_COST + term_cost.max(self.term().cost() as f64) * self.mean_terms
    }

    /// The most terms of any dot product. `sparse_rows` are the rows in the sparse format.
    pub(super) fn max_terms(&self, sparse_rows: &Csr) -> usize {
        if self.is_dense() {
            return self.n_features();
        }
        sparse_rows.starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0)
    }

    /// Features that the columns lack add nothing to a dot product, so they count in the norms alone.
    pub(super) fn arrange(&self, samples: &Samples<'_>) -> Arranged {
        let n_rows = samples.n_rows();
        if let Some(csr) = self.usable_as_stored(samples) {
            let term = self.term();
            let mut arranged = Arranged::with_capacity(n_rows, 0);
            for row in 0..n_rows {
                let (_, values) = csr.entries(row);
                let norm = values.iter().fold(0.0, |sum, &value| sum + term.of_itself(value));
                arranged.push(norm, norm);
            }
            return arranged;
        }
        let work = COPY_COST * samples.non_zeros() as f64;
        let pieces = threads::map((0..n_rows).step_by(ROWS_PER_COPY_TASK), work, |first| {
            self.arrange_rows(samples, first..n_rows.min(first + ROWS_PER_COPY_TASK))
        });
        let non_zeros = pieces.iter().map(|piece| piece.sparse_copy.values.len()).sum();
        let mut whole = Arranged::with_capacity(n_rows, non_zeros);
        for piece in pieces {
            whole.sparse_copy.append(&piece.sparse_copy);
            whole.half_norms.extend(piece.half_norms);
            whole.sizes.extend(piece.sizes);
        }
        whole
    }

    /// The samples' own sparse rows, if they need neither renumbering nor centring.
    fn usable_as_stored<'a>(&self, samples: &'a Samples<'_>) -> Option<&'a Csr> {
        match (&self.format, samples.storage()) {
            (
                Format::Sparse { feature_index: FeatureIndex::All(_), centred_features },
                Storage::Sparse(csr),
            ) if centred_features.is_empty() && samples.n_features() <= self.n_features() => Some(csr),
            _ => None,
        }
    }

    fn arrange_rows(&self, samples: &Samples<'_>, rows: Range<usize>) -> Arranged {
        let n_features = self.n_features();
        let has_extra_features = samples.n_features() > n_features;
        let mut arranged = Arranged::with_capacity(rows.len(), 0);
        let rows = rows.map(|row| samples.row(row));
        vectorised(
            #[inline(always)]
            || match &self.format {
                Format::Dense => {
                    let mut centred = vec![0.0; n_features];
                    for row in rows {
                        row.centred_into(&self.centre, &mut centred);
                        let (norm, size) = self.norm_and_size(&centred);
                        let mut extra = 0.0;
                        if has_extra_features {
                            row.for_each(|feature, value| {
                                extra += if feature >= n_features {
                                    self.term().of_itself(value).abs()
                                } else {
                                    0.0
                                }
                            });
                        }
                        arranged.push(norm + extra, size + extra);
                    }
                }
                Format::Sparse { feature_index, centred_features } => {
                    for row in rows {
                        let norm = self.append_sparse(
                            row,
                            feature_index,
                            centred_features,
                            &mut arranged.sparse_copy,
                        );
                        arranged.push(norm, norm);
                    }
                }
            },
        );
        arranged
    }

    #[inline(always)]
    fn norm_and_size(&self, centred: &[f64]) -> (f64, f64) {
        let term = self.term();
        if term == Term::Product {
            let norm = sum_over(centred, centred, |a, b| a * b);
            return (norm, norm);
        }
        let norm = sum_over(centred, centred, |value, _| term.of_itself(value));
        (norm, sum_over(centred, centred, |value, _| term.of_itself(value).abs()))
    }

    /// Appends the renumbered and centred row to `csr`, and returns its dot product with itself.
    #[inline(always)]
    fn append_sparse(
        &self,
        row: Row<'_>,
        feature_index: &FeatureIndex,
        centred_features: &[u32],
        csr: &mut Csr,
    ) -> f64 {
        let term = self.term();
        let mut norm = 0.0;
        for_each_with(
            row,
            centred_features,
            #[inline(always)]
            |feature, mut value| {
                if let Some(position) = feature_index.position(feature) {
                    value -= self.centre[position];
                    csr.push(position, value);
                }
                norm += term.of_itself(value);
            },
        );
        csr.end_row();
        norm
    }
}
