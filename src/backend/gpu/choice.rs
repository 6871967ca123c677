//! Chooses the shader for a block or product.

use super::samples;
use super::session::Session;
use super::shader::Shader;
use crate::backend::dot_product::DotProductKernel;
use crate::tuning::tiles;

/// A block has no outputs. The shader may have room for fewer than `n_outputs`.
pub fn shader(session: &Session, kernel: &DotProductKernel, n_outputs: usize) -> Shader {
    let tile = if !kernel.is_dense() {
        tiles::SPARSE
    } else if tiles::BASELINE.columns() * samples::dense_bytes(kernel) > session.limits().piece_bytes {
        tiles::FOUR_COLUMNS
    } else {
        tiles::BASELINE
    };
    Shader::new(kernel, n_outputs, tile)
}
