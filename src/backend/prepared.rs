//! Samples with what a kernel's computation needs to know of each row.

use std::sync::{Arc, OnceLock};

use super::dot_product::DotProductKernel;
use super::integers::{IntegerRows, Lattice};
use super::rounding::Method;
use crate::data::{Csr, Samples, Storage};
use crate::matrix::Rounding;
use crate::numeric::simd::{Precision, Real, vectorised};
use crate::threads;
use crate::tuning::cpu::{COPY_COST, MAX_FEATURES_TO_COPY, ROWS_PER_COPY_TASK};

/// Samples, prepared for one [`KernelLayout`](super::layout::KernelLayout).
pub(crate) struct PreparedSamples<'a> {
    pub samples: Arc<Samples<'a>>,
    /// In the sparse format, the renumbered and centred rows. It is empty if the samples are those already.
    pub(super) sparse_copy: Csr,
    /// Whether the sparse rows hold only ones, and few enough in each row for a byte to count.
    pub is_binary: bool,
    /// Half of each centred row's dot product with itself.
    pub half_norms: Vec<f64>,
    pub rounding: Vec<Rounding>,
    /// For each row, the cheapest method that computes its kernel values well enough.
    pub methods: Vec<Method>,
    /// The greatest of `methods`.
    pub max_method: Method,
    /// With these, the CPU's float32 values come from integers. The columns must then have them too, on the same lattice.
    pub(super) integer_rows: OnceLock<IntegerRows>,
    /// Dense rows less the centre, if they are read often enough to repay the copy.
    pub(super) centred_copy: Vec<f32>,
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

/// The forms that only the CPU's micro-kernels read.
impl PreparedSamples<'_> {
    /// Keeps whichever copy makes many float32 products of these samples with themselves quickest.
    pub(super) fn copy_for_training(&mut self, kernel: &DotProductKernel) {
        if !kernel.is_dense() {
            return;
        }
        let n_features = kernel.n_features();
        if let Some(integers) = self.exact_integers(kernel) {
            self.integer_rows = integers.into();
        } else if n_features <= MAX_FEATURES_TO_COPY && self.centred_values::<f32>(kernel).is_none() {
            let mut copy = vec![0.0; self.n_rows() * n_features];
            let work = COPY_COST * copy.len() as f64;
            let tasks =
                copy.chunks_mut(ROWS_PER_COPY_TASK * n_features).zip((0..).step_by(ROWS_PER_COPY_TASK));
            threads::for_each(tasks, work, |(copy, first_row)| {
                vectorised(
                    #[inline(always)]
                    || {
                        for (row, out) in (first_row..).zip(copy.chunks_exact_mut(n_features)) {
                            self.samples.row(row).centred_into(&kernel.centre, out);
                        }
                    },
                );
            });
            self.centred_copy = copy;
        }
    }

    /// The samples as integers, if the kernel is RBF and they all lie on one lattice.
    pub(super) fn exact_integers(&self, kernel: &DotProductKernel) -> Option<IntegerRows> {
        if !kernel.suits_integers() || self.max_method != Method::Single {
            return None;
        }
        let integers = Lattice::of_levels(&self.samples)?.round(&self.samples);
        integers.are_all_exact(&self.half_norms).then_some(integers)
    }

    /// The integers, if values of this type are to come from them.
    #[inline(always)]
    pub(super) fn integers<T: Real>(&self) -> Option<&IntegerRows> {
        self.integer_rows.get().filter(|_| T::PRECISION == Precision::Single)
    }

    /// The dense rows less the centre, and their stride, if they are stored so in this type.
    #[inline(always)]
    pub(super) fn centred_values<T: Real>(&self, kernel: &DotProductKernel) -> Option<(&[T], usize)> {
        let stride = self.samples.n_features();
        if T::PRECISION == Precision::Single && !self.centred_copy.is_empty() {
            return Some((bytemuck::cast_slice(&self.centred_copy), kernel.n_features()));
        }
        let needs_no_change = !kernel.is_centred && stride >= kernel.n_features();
        self.samples.dense_values().filter(|_| needs_no_change).map(|values| (values, stride))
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
