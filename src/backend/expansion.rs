//! The coefficients of a product.

use std::sync::OnceLock;

use super::cpu::Panel;
use super::gpu::Kept;
use super::rounding::{Method, fit_float32};
use crate::data::{Samples, first_copies};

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
    by_method: OnceLock<Vec<(Method, Expansion)>>,
    /// Whether float32 can hold the coefficients and their sums.
    pub(super) fits_float32: bool,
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
        let first = first_copies(self.columns.len(), 0, |at| samples.row(self.columns[at] as usize));
        let mut columns = Vec::new();
        let mut places: Vec<usize> = Vec::with_capacity(first.len());
        for (at, &first) in first.iter().enumerate() {
            if first as usize == at {
                places.push(columns.len());
                columns.push(self.columns[at]);
            } else {
                places.push(places[first as usize]);
            }
        }
        let mut coefficients = vec![0.0; columns.len() * self.outputs.len()];
        for (merged, (_, given)) in coefficients.chunks_exact_mut(columns.len().max(1)).zip(self.rows()) {
            places.iter().zip(given).for_each(|(&at, coefficient)| merged[at] += coefficient);
        }
        Self::new(columns, self.outputs.clone(), coefficients)
    }

    fn select(&self, keeps: impl Fn(u32) -> bool) -> Self {
        let kept: Vec<usize> = (0..self.columns.len()).filter(|&at| keeps(self.columns[at])).collect();
        let coefficients = self.rows().flat_map(|(_, row)| kept.iter().map(|&at| row[at])).collect();
        Self::new(kept.iter().map(|&at| self.columns[at]).collect(), self.outputs.clone(), coefficients)
    }

    /// Each output, with its coefficients.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.outputs.iter().copied().zip(self.coefficients.chunks_exact(self.columns.len().max(1)))
    }
}

impl Expansion {
    pub fn new(n_outputs: usize, mut parts: Vec<Part>) -> Self {
        parts.retain(|part| !part.coefficients.is_empty());
        let fits_float32 = parts.iter().all(|part| fit_float32(&part.coefficients));
        Self { n_outputs, parts, fits_float32, ..Self::default() }
    }

    pub fn vector(columns: &[u32], coefficients: &[f64]) -> Self {
        Self::new(1, vec![Part::new(columns.to_vec(), vec![0], coefficients.to_vec())])
    }

    /// The terms of each method that any column needs. `methods` are those of the operand's rows.
    pub(super) fn by_method(&self, methods: &[Method]) -> &[(Method, Self)] {
        self.by_method.get_or_init(|| {
            let terms = |method: Method| {
                let parts =
                    self.parts.iter().map(|part| part.select(|column| methods[column as usize] == method));
                (method, Self::new(self.n_outputs, parts.collect()))
            };
            Method::ALL.into_iter().map(terms).filter(|(_, terms)| !terms.parts.is_empty()).collect()
        })
    }

    pub fn n_columns(&self) -> usize {
        self.parts.iter().map(|part| part.columns.len()).sum()
    }
}
