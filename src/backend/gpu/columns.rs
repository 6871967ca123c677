//! The columns of a block or product, packed for one shader and sent to the device.

use std::ops::Range;

use wgpu::BufferUsages;

use super::choice;
use super::memory::Buffer;
use super::samples;
use super::session::Session;
use super::shader::{DotProducts, Shader};
use super::sparse_table;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::kernel::Formula;
use crate::numeric::simd::vectorised;
use crate::threads;
use crate::tuning::cpu::COPY_COST;

/// Some columns on a device, with their coefficients and the shader that reads them.
#[derive(Clone)]
pub struct Columns {
    pub shader: Shader,
    pub formula: Formula,
    pub len: usize,
    /// Zero for a block.
    pub n_outputs: usize,
    /// The kernel's features, in fours.
    pub feature_quads: usize,
    /// The bindings `column_samples` and `column_terms` of `tile.wgsl`.
    pub samples: Buffer,
    pub terms: Buffer,
}

impl Columns {
    /// The columns of a product with one output.
    pub fn vector(
        session: &Session,
        kernel: &DotProductKernel,
        columns: RowSubset<'_>,
        coefficients: &[f64],
    ) -> Result<Self, String> {
        let shader = choice::shader(session, kernel, 1);
        Self::new(session, kernel, shader, columns, &[coefficients])
    }

    /// `coefficients` has a slice for each output, and none for a block. There must be at least one column.
    pub fn new(
        session: &Session,
        kernel: &DotProductKernel,
        shader: Shader,
        columns: RowSubset<'_>,
        coefficients: &[&[f64]],
    ) -> Result<Self, String> {
        assert!(columns.len() > 0 && coefficients.len() <= shader.max_outputs);
        let bytes = packed_bytes(kernel, shader, columns);
        let limit = session.limits().binding_bytes;
        if bytes > limit {
            return Err(format!("{} samples take {bytes} bytes, and it binds only {limit}", columns.len()));
        }
        let samples = match shader.dot_products {
            DotProducts::Dense { .. } => pack_dense(kernel, shader, columns, session.n_threads),
            DotProducts::Sparse => {
                sparse_table::pack(kernel, shader.tile.columns(), columns, session.n_threads)
            }
        };
        Ok(Self {
            shader,
            formula: kernel.formula,
            len: columns.len(),
            n_outputs: coefficients.len(),
            feature_quads: kernel.n_features().div_ceil(4),
            samples: session.upload(&samples, BufferUsages::STORAGE)?,
            terms: session.upload(&pack_terms(shader, columns, coefficients), BufferUsages::STORAGE)?,
        })
    }
}

/// At least the memory that these columns take on the device.
pub fn packed_bytes(kernel: &DotProductKernel, shader: Shader, columns: RowSubset<'_>) -> usize {
    let n_padded = columns.len().next_multiple_of(shader.tile.columns());
    let of_samples = match shader.dot_products {
        DotProducts::Dense { .. } => n_padded * samples::dense_bytes(kernel),
        DotProducts::Sparse => sparse_table::max_bytes(kernel, shader.tile.columns(), columns),
    };
    of_samples + n_padded * (1 + shader.max_outputs) * size_of::<f32>()
}

/// Cuts the columns into pieces of whole tiles that take at most so many bytes. A larger tile is a piece by itself.
pub fn pieces(
    kernel: &DotProductKernel,
    shader: Shader,
    columns: RowSubset<'_>,
    max_bytes: usize,
) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    let mut piece_start = 0;
    let mut piece_bytes = 0;
    for first in (0..columns.len()).step_by(shader.tile.columns()) {
        let tile = columns.slice(first..columns.len().min(first + shader.tile.columns()));
        let bytes = packed_bytes(kernel, shader, tile);
        if first > piece_start && piece_bytes + bytes > max_bytes {
            pieces.push(piece_start..first);
            piece_start = first;
            piece_bytes = 0;
        }
        piece_bytes += bytes;
    }
    pieces.push(piece_start..columns.len());
    pieces
}

/// For each quad of columns, their half norms and then their coefficients in each output. The padding is zeros.
fn pack_terms(shader: Shader, columns: RowSubset<'_>, coefficients: &[&[f64]]) -> Vec<[f32; 4]> {
    let n_quads = columns.len().next_multiple_of(shader.tile.columns()) / 4;
    let stride = 1 + shader.max_outputs;
    let mut terms = vec![[0.0; 4]; n_quads * stride];
    for (position, &column) in columns.indices.iter().enumerate() {
        let of_quad = &mut terms[position / 4 * stride..];
        of_quad[0][position % 4] = columns.prepared.half_norms[column as usize] as f32;
        for (of_output, coefficients) in of_quad[1..].iter_mut().zip(coefficients) {
            of_output[position % 4] = coefficients[position] as f32;
        }
    }
    terms
}

/// Each tile feature by feature. The padding is zeros.
fn pack_dense(
    kernel: &DotProductKernel,
    shader: Shader,
    columns: RowSubset<'_>,
    n_threads: usize,
) -> Vec<u32> {
    let width = shader.tile.columns();
    let tile_len = width * kernel.n_features().next_multiple_of(4);
    let n_tiles = columns.len().div_ceil(width);
    let mut words = vec![0u32; n_tiles * tile_len];
    let work = COPY_COST * words.len() as f64;
    let tiles_per_thread = n_tiles.div_ceil(n_threads);
    let by_thread =
        words.chunks_mut(tiles_per_thread * tile_len).zip(columns.indices.chunks(tiles_per_thread * width));
    threads::map_apart(by_thread, work, |(words, indices)| {
        for (tile, indices) in words.chunks_mut(tile_len).zip(indices.chunks(width)) {
            pack_dense_tile(kernel, columns.prepared.subset(indices), width, bytemuck::cast_slice_mut(tile));
        }
    });
    words
}

fn pack_dense_tile(kernel: &DotProductKernel, columns: RowSubset<'_>, width: usize, tile: &mut [[f32; 4]]) {
    let mut centred = [(); 4].map(|()| vec![0.0f32; kernel.n_features()]);
    vectorised(
        #[inline(always)]
        || {
            for (quad, indices) in columns.indices.chunks(4).enumerate() {
                for (centred, &column) in centred.iter_mut().zip(indices) {
                    columns.prepared.samples.row(column as usize).centred_into(&kernel.centre, centred);
                }
                centred[indices.len()..].iter_mut().for_each(|padding| padding.fill(0.0));
                let [first, second, third, fourth] = &centred;
                let features = first.iter().zip(second).zip(third).zip(fourth);
                for (of_feature, (((&a, &b), &c), &d)) in tile.chunks_exact_mut(width / 4).zip(features) {
                    of_feature[quad] = [a, b, c, d];
                }
            }
        },
    );
}
