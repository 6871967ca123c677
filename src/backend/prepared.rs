//! Samples with what a kernel's computation needs to know of each row.

use std::sync::Arc;

use super::rounding::Method;
use crate::data::{Csr, Samples, Storage};
use crate::matrix::Rounding;
use crate::numeric::simd::Precision;

/// Samples, prepared for one [`KernelLayout`](super::layout::KernelLayout).
pub(crate) struct PreparedSamples<'a> {
    pub samples: Arc<Samples<'a>>,
    /// In the sparse format, the renumbered and centred rows. It is empty if the samples are those already.
    pub(super) sparse_copy: Csr,
    /// Whether the sparse rows hold only ones, and few enough in each row for a byte to count.
    pub is_binary: bool,
    /// `|x - centre|² / 2` for each row.
    pub half_norms: Vec<f64>,
    pub rounding: Vec<Rounding>,
    /// For each row, the cheapest method that computes its kernel values well enough.
    pub methods: Vec<Method>,
    /// The greatest of `methods`.
    pub max_method: Method,
}

/// Some rows of prepared samples. They may serve as a kernel matrix's rows or as its columns.
#[derive(Clone, Copy)]
pub(crate) struct RowSubset<'a> {
    pub prepared: &'a PreparedSamples<'a>,
    pub indices: &'a [u32],
}

impl PreparedSamples<'_> {
    pub fn n_rows(&self) -> usize {
        self.samples.n_rows()
    }

    /// The rows in the sparse format.
    #[inline(always)]
    pub fn sparse(&self) -> &Csr {
        sparse_rows(&self.sparse_copy, &self.samples)
    }

    /// A row's features and values in the sparse format.
    #[inline(always)]
    pub fn sparse_row(&self, row: u32) -> (&[u32], &[f64]) {
        self.sparse().entries(row as usize)
    }

    /// The non-zeros of a row in the sparse format.
    #[inline(always)]
    pub fn sparse_len(&self, row: u32) -> usize {
        let (features, _) = self.sparse_row(row);
        features.len()
    }

    pub fn subset<'a>(&'a self, indices: &'a [u32]) -> RowSubset<'a> {
        RowSubset { prepared: self, indices }
    }

    pub fn all_indices(&self) -> Vec<u32> {
        (0..self.n_rows() as u32).collect()
    }

    /// The precision to ask for: float32 if it serves half the rows. The others get what they need either way.
    pub fn lowest_safe_precision(&self) -> Precision {
        Method::median(&self.methods).precision()
    }
}

impl RowSubset<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    #[cfg(feature = "gpu")]
    pub fn slice(self, positions: std::ops::Range<usize>) -> Self {
        Self { indices: &self.indices[positions], ..self }
    }

    /// The method that the row at this position of the subset needs.
    pub fn method(&self, position: usize) -> Method {
        self.prepared.methods[self.indices[position] as usize]
    }
}

/// The copy, or the samples' own sparse rows if they needed none.
#[inline(always)]
pub(super) fn sparse_rows<'a>(sparse_copy: &'a Csr, samples: &'a Samples<'_>) -> &'a Csr {
    match samples.storage() {
        Storage::Sparse(stored) if sparse_copy.n_rows() == 0 => stored,
        _ => sparse_copy,
    }
}
