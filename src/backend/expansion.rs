//! The coefficients of a product.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::cpu::Panel;
use super::gpu::Kept;
use crate::data::Samples;

/// A coefficient matrix with a row for each output and a column for each sample, stored as its dense
/// parts. In one-vs-one, a class's support vectors are a part, and reach only the pairs with that class.
///
/// It keeps its packed forms, so it belongs to one operand.
#[derive(Default)]
pub(crate) struct Expansion {
    pub n_outputs: usize,
    pub parts: Vec<Part>,
    pub(super) single: OnceLock<Vec<Panel<f32>>>,
    pub(super) double: OnceLock<Vec<Panel<f64>>>,
}

pub(crate) struct Part {
    pub columns: Vec<u32>,
    pub outputs: Vec<usize>,
    /// Output by output.
    pub coefficients: Vec<f64>,
    pub(super) on_gpu: Kept,
}

impl Part {
    pub fn new(columns: Vec<u32>, outputs: Vec<usize>, coefficients: Vec<f64>) -> Self {
        debug_assert_eq!(columns.len() * outputs.len(), coefficients.len());
        Self { columns, outputs, coefficients, on_gpu: Kept::default() }
    }

    /// Adds up the coefficients of equal samples, whose rounding errors would not be independent.
    pub(super) fn merge_copies(&self, samples: &Samples<'_>) -> Self {
        let (mut seen, mut columns) = (HashMap::new(), Vec::new());
        let mut place = |&column: &u32| {
            let (row, mut hash) = (samples.row(column as usize), 0u64);
            row.for_each(|feature, value| {
                hash = (hash.rotate_left(29) ^ value.to_bits() ^ feature as u64)
                    .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            });
            let first = *seen.entry(hash).or_insert(columns.len());
            if columns.get(first).is_some_and(|&other| samples.row(other as usize) == row) {
                return first;
            }
            columns.push(column);
            columns.len() - 1
        };
        let places: Vec<usize> = self.columns.iter().map(&mut place).collect();
        let mut coefficients = vec![0.0; columns.len() * self.outputs.len()];
        for (merged, (_, given)) in coefficients.chunks_exact_mut(columns.len().max(1)).zip(self.rows()) {
            places.iter().zip(given).for_each(|(&at, coefficient)| merged[at] += coefficient);
        }
        Self::new(columns, self.outputs.clone(), coefficients)
    }

    /// Each output, with its coefficients.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.outputs.iter().copied().zip(self.coefficients.chunks_exact(self.columns.len().max(1)))
    }
}

impl Expansion {
    pub fn new(n_outputs: usize, mut parts: Vec<Part>) -> Self {
        parts.retain(|part| !part.coefficients.is_empty());
        Self { n_outputs, parts, ..Self::default() }
    }

    pub fn vector(columns: &[u32], coefficients: &[f64]) -> Self {
        Self::new(1, vec![Part::new(columns.to_vec(), vec![0], coefficients.to_vec())])
    }

    pub fn n_columns(&self) -> usize {
        self.parts.iter().map(|part| part.columns.len()).sum()
    }
}
