//! The columns of a block or product, packed for one shader and sent to the device.

use std::ops::Range;

use wgpu::BufferUsages;

use super::memory::Buffer;
use super::panels::{self, Panels};
use super::session::Session;
use super::shader::{Choice, DotProducts, Shader};
use super::sparse_table;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::kernel::Formula;
use crate::numeric::simd::{Precision, Real};

/// Some columns on a device, with their coefficients and the shader that reads them.
#[derive(Clone)]
pub struct Columns {
    pub shader: Shader,
    /// The most work of one dispatch.
    pub dispatch_work: f64,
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
    /// `coefficients` has a slice for each output, and none for a block. There must be at least one column.
    pub fn new(
        session: &Session,
        kernel: &DotProductKernel,
        choice: Choice,
        columns: RowSubset<'_>,
        coefficients: &[&[f64]],
    ) -> Result<Self, String> {
        let Choice { shader, dispatch_work } = choice;
        assert!(columns.len() > 0 && coefficients.len() <= shader.max_outputs);
        let bytes = packed_bytes(kernel, shader, columns);
        let limit = session.limits().binding_bytes;
        if bytes > limit {
            return Err(format!("{} samples take {bytes} bytes, and it binds only {limit}", columns.len()));
        }
        let terms = upload_terms(session, shader, columns, coefficients)?;
        Ok(Self {
            shader,
            dispatch_work,
            formula: kernel.formula,
            len: columns.len(),
            n_outputs: coefficients.len(),
            feature_quads: kernel.n_features().div_ceil(4),
            samples: upload_samples(session, kernel, shader, columns)?,
            terms,
        })
    }
}

/// At least the memory that these columns take on the device.
pub fn packed_bytes(kernel: &DotProductKernel, shader: Shader, columns: RowSubset<'_>) -> usize {
    let n_padded = columns.len().next_multiple_of(shader.tile.columns());
    let of_samples = match shader.dot_products {
        DotProducts::Dense { .. } => n_padded * panels::depth(kernel, shader.tile) * shader.precision.bytes(),
        DotProducts::Sparse => sparse_table::max_bytes(kernel, shader.tile.columns(), columns),
    };
    of_samples + n_padded * (1 + shader.max_outputs) * shader.precision.bytes()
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

pub fn upload_terms(
    session: &Session,
    shader: Shader,
    columns: RowSubset<'_>,
    coefficients: &[&[f64]],
) -> Result<Buffer, String> {
    let usage = BufferUsages::STORAGE;
    match shader.precision {
        Precision::Single => session.upload(&pack_terms::<f32>(shader, columns, coefficients), usage),
        Precision::Double => session.upload(&pack_terms::<f64>(shader, columns, coefficients), usage),
    }
}

fn upload_samples(
    session: &Session,
    kernel: &DotProductKernel,
    shader: Shader,
    columns: RowSubset<'_>,
) -> Result<Buffer, String> {
    let Shader { tile, precision, .. } = shader;
    let n_threads = session.n_threads;
    let usage = BufferUsages::STORAGE;
    if shader.dot_products == DotProducts::Sparse {
        return session.upload(&sparse_table::pack(kernel, tile.columns(), columns, n_threads), usage);
    }
    let panels = Panels { kernel, tile, columns, n_threads };
    match (tile.matrix_side(), precision) {
        (Some(side), _) => session.upload(&panels.as_matrices(side), usage),
        (None, Precision::Single) => session.upload(&panels.by_feature::<f32>(), usage),
        (None, Precision::Double) => session.upload(&panels.by_feature::<f64>(), usage),
    }
}

/// For each quad of columns, their half norms and then their coefficients in each output. The padding is zeros.
fn pack_terms<T: Real>(shader: Shader, columns: RowSubset<'_>, coefficients: &[&[f64]]) -> Vec<[T; 4]> {
    let n_quads = columns.len().next_multiple_of(shader.tile.columns()) / 4;
    let stride = 1 + shader.max_outputs;
    let mut terms = vec![[T::zero(); 4]; n_quads * stride];
    for (position, &column) in columns.indices.iter().enumerate() {
        let of_quad = &mut terms[position / 4 * stride..];
        of_quad[0][position % 4] = T::of(columns.prepared.half_norms[column as usize]);
        for (of_output, coefficients) in of_quad[1..].iter_mut().zip(coefficients) {
            of_output[position % 4] = T::of(coefficients[position]);
        }
    }
    terms
}
