//! The coefficients of a product.

use std::sync::OnceLock;

use super::cpu::Panel;
use super::gpu::Kept;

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
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub(super) on_gpu: Kept,
}

impl Part {
    pub fn new(columns: Vec<u32>, outputs: Vec<usize>, coefficients: Vec<f64>) -> Self {
        debug_assert_eq!(columns.len() * outputs.len(), coefficients.len());
        Self { columns, outputs, coefficients, on_gpu: Kept::default() }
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
