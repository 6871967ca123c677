//! The coefficients of a product.

use super::rounding::fit_float32;
use crate::data::{Samples, first_copies};

/// The coefficients `C` of the kernel expansions `f(x) = Σⱼ C[output, j] K(x, xⱼ)`, stored as the dense parts of that
/// matrix. In one-vs-one, a class's support vectors are a part, and reach only the pairs with that class.
pub(crate) struct Expansion {
    pub n_outputs: usize,
    /// None of them is empty.
    pub parts: Vec<Part>,
    /// Whether float32 can hold the coefficients and their sums.
    pub(super) fits_float32: bool,
    /// Whether each part's last output is only an upper bound on `Σⱼ C[output, j] K(x, xⱼ)²`, for values up to 1.
    /// A backend may then square the values, or not.
    pub(super) may_square_last_output: bool,
}

/// The coefficients of some columns of the kernel matrix in some outputs.
pub(crate) struct Part {
    pub columns: Vec<u32>,
    pub outputs: Vec<usize>,
    /// Output by output.
    pub coefficients: Vec<f64>,
}

impl Part {
    pub fn new(columns: Vec<u32>, outputs: Vec<usize>, coefficients: Vec<f64>) -> Self {
        debug_assert_eq!(columns.len() * outputs.len(), coefficients.len());
        Self { columns, outputs, coefficients }
    }

    /// Each output, with its coefficients.
    pub fn by_output(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.outputs.iter().copied().zip(self.coefficients.chunks_exact(self.columns.len().max(1)))
    }

    /// Adds up the coefficients of equal samples, whose rounding errors would not be independent.
    pub(super) fn merge_copies(&self, samples: &Samples<'_>) -> Self {
        let non_zeros = samples.non_zeros() / samples.n_rows().max(1) * self.columns.len();
        let sample = |position: usize| samples.row(self.columns[position] as usize);
        let first_copies = first_copies(self.columns.len(), non_zeros, sample);

        let mut columns = Vec::new();
        let mut merged_positions: Vec<usize> = Vec::with_capacity(self.columns.len());
        for (position, &first_copy) in first_copies.iter().enumerate() {
            if first_copy as usize == position {
                merged_positions.push(columns.len());
                columns.push(self.columns[position]);
            } else {
                merged_positions.push(merged_positions[first_copy as usize]);
            }
        }

        let mut coefficients = vec![0.0; columns.len() * self.outputs.len()];
        for (merged, (_, given)) in coefficients.chunks_exact_mut(columns.len().max(1)).zip(self.by_output())
        {
            for (&position, coefficient) in merged_positions.iter().zip(given) {
                merged[position] += coefficient;
            }
        }
        Self::new(columns, self.outputs.clone(), coefficients)
    }

    fn filter_columns(&self, keeps: impl Fn(u32) -> bool) -> Self {
        let kept: Vec<usize> =
            (0..self.columns.len()).filter(|&position| keeps(self.columns[position])).collect();
        let columns = kept.iter().map(|&position| self.columns[position]).collect();
        let mut coefficients = Vec::with_capacity(kept.len() * self.outputs.len());
        for (_, given) in self.by_output() {
            coefficients.extend(kept.iter().map(|&position| given[position]));
        }
        Self::new(columns, self.outputs.clone(), coefficients)
    }
}

impl Expansion {
    pub fn new(n_outputs: usize, mut parts: Vec<Part>) -> Self {
        parts.retain(|part| !part.coefficients.is_empty());
        let fits_float32 = parts.iter().all(|part| fit_float32(&part.coefficients));
        Self { n_outputs, parts, fits_float32, may_square_last_output: false }
    }

    /// An expansion with one output.
    pub fn vector(columns: &[u32], coefficients: &[f64]) -> Self {
        Self::new(1, vec![Part::new(columns.to_vec(), vec![0], coefficients.to_vec())])
    }

    /// The terms of the columns that `keeps` accepts.
    pub(super) fn filter_columns(&self, keeps: impl Fn(u32) -> bool) -> Self {
        let parts = self.parts.iter().map(|part| part.filter_columns(&keeps)).collect();
        Self { may_square_last_output: self.may_square_last_output, ..Self::new(self.n_outputs, parts) }
    }

    pub fn n_columns(&self) -> usize {
        self.parts.iter().map(|part| part.columns.len()).sum()
    }
}
