//! The layout of samples on the device, as `dense.wgsl` and `sparse.wgsl` read them.
//!
//! A buffer of samples is an array of *elements*. A sample is one element for its half norm, and then its features:
//! four to an element if they are dense, and otherwise one to an element, with one more element to end them.

use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::{PreparedSamples, RowSubset};

/// The 32-bit words of an `Element` in `dense.wgsl`, and in `sparse.wgsl`.
const DENSE_ELEMENT_WORDS: usize = 4;
const SPARSE_ELEMENT_WORDS: usize = 2;
/// The feature that ends a sparse sample.
const END: u32 = u32::MAX;

pub fn element_bytes(kernel: &DotProductKernel) -> usize {
    size_of::<u32>() * if kernel.is_dense() { DENSE_ELEMENT_WORDS } else { SPARSE_ELEMENT_WORDS }
}

/// The size of every sample in the dense format.
pub fn dense_bytes(kernel: &DotProductKernel) -> usize {
    element_bytes(kernel) * (1 + kernel.n_features().div_ceil(DENSE_ELEMENT_WORDS))
}

pub fn sample_bytes(kernel: &DotProductKernel, prepared: &PreparedSamples<'_>, row: u32) -> usize {
    if kernel.is_dense() {
        dense_bytes(kernel)
    } else {
        element_bytes(kernel) * (2 + prepared.sparse_len(row))
    }
}

/// The most terms that any of these samples brings to a dot product.
pub fn max_terms(kernel: &DotProductKernel, rows: RowSubset<'_>) -> usize {
    if kernel.is_dense() {
        return kernel.n_features().next_multiple_of(DENSE_ELEMENT_WORDS);
    }
    rows.indices.iter().map(|&row| rows.prepared.sparse_len(row)).max().unwrap_or(0)
}

pub fn pack(kernel: &DotProductKernel, rows: RowSubset<'_>) -> Vec<u32> {
    let prepared = rows.prepared;
    let bytes: usize = rows.indices.iter().map(|&row| sample_bytes(kernel, prepared, row)).sum();
    let mut words: Vec<u32> = Vec::with_capacity(bytes / size_of::<u32>());
    for &row in rows.indices {
        let first = words.len();
        let half_norm = (prepared.half_norms[row as usize] as f32).to_bits();
        if kernel.is_dense() {
            words.resize(first + sample_bytes(kernel, prepared, row) / size_of::<u32>(), 0);
            words[first] = half_norm;
            let values: &mut [f32] = bytemuck::cast_slice_mut(&mut words[first + DENSE_ELEMENT_WORDS..]);
            prepared.samples.row(row as usize).centred_into(&kernel.centre, values);
        } else {
            let (features, values) = prepared.sparse_row(row);
            let elements =
                features.iter().zip(values).map(|(&feature, &value)| [(value as f32).to_bits(), feature]);
            words.extend([half_norm, 0]);
            words.extend(elements.flatten());
            words.extend([0, END]);
        }
    }
    words
}
