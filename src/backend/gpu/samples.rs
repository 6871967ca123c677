//! The layout of rows on the device, as the shaders read them.
//!
//! A buffer of samples is an array of *elements*. A sample is one element for its half norm, and then its features:
//! four to an element if they are dense, and otherwise one to an element, with one more element to end them.

use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::{PreparedSamples, RowSubset};
use crate::numeric::simd::{Precision, Real};

/// A value and its feature.
const SPARSE_ELEMENT_BYTES: usize = 8;
/// The feature that ends a sparse sample.
const END: u32 = u32::MAX;

/// How samples are written for a device. Only dense ones come in float64.
#[derive(Clone, Copy)]
pub struct Encoding<'a> {
    pub kernel: &'a DotProductKernel,
    pub precision: Precision,
}

impl Encoding<'_> {
    pub fn element_bytes(self) -> usize {
        if self.kernel.is_dense() { 4 * self.precision.bytes() } else { SPARSE_ELEMENT_BYTES }
    }

    /// The size of every sample in the dense format.
    pub fn dense_bytes(self) -> usize {
        self.element_bytes() * (1 + self.kernel.n_features().div_ceil(4))
    }

    pub fn sample_bytes(self, prepared: &PreparedSamples<'_>, row: u32) -> usize {
        if self.kernel.is_dense() {
            return self.dense_bytes();
        }
        SPARSE_ELEMENT_BYTES * (2 + prepared.sparse_len(row))
    }

    /// Hands the packed rows to `write`.
    pub fn pack<R>(self, rows: RowSubset<'_>, write: impl FnOnce(&[u8]) -> R) -> R {
        match (self.kernel.is_dense(), self.precision) {
            (true, Precision::Single) => write(bytemuck::cast_slice(&self.pack_dense::<f32>(rows))),
            (true, Precision::Double) => write(bytemuck::cast_slice(&self.pack_dense::<f64>(rows))),
            (false, _) => write(bytemuck::cast_slice(&pack_sparse(rows))),
        }
    }

    fn pack_dense<T: Real>(self, rows: RowSubset<'_>) -> Vec<T> {
        let sample_len = self.dense_bytes() / size_of::<T>();
        let mut values = vec![T::zero(); rows.len() * sample_len];
        for (sample, &row) in values.chunks_exact_mut(sample_len).zip(rows.indices) {
            sample[0] = T::of(rows.prepared.half_norms[row as usize]);
            rows.prepared.samples.row(row as usize).centred_into(&self.kernel.centre, &mut sample[4..]);
        }
        values
    }
}

fn pack_sparse(rows: RowSubset<'_>) -> Vec<[u32; 2]> {
    let mut elements = Vec::new();
    for &row in rows.indices {
        let (features, values) = rows.prepared.sparse_row(row);
        elements.push([(rows.prepared.half_norms[row as usize] as f32).to_bits(), 0]);
        elements.extend(
            features.iter().zip(values).map(|(&feature, &value)| [(value as f32).to_bits(), feature]),
        );
        elements.push([0, END]);
    }
    elements
}

/// The most terms that any of these samples brings to a dot product.
pub fn max_terms(kernel: &DotProductKernel, rows: RowSubset<'_>) -> usize {
    if kernel.is_dense() {
        return kernel.n_features().next_multiple_of(4);
    }
    rows.indices.iter().map(|&row| rows.prepared.sparse_len(row)).max().unwrap_or(0)
}
