//! Chooses the shader for a block or product.

use super::samples;
use super::session::Session;
use super::shader::Shader;
use super::sparse_table;
use crate::backend::dot_product::DotProductKernel;
use crate::tuning::tiles;

/// A block has no outputs. The shader may have room for fewer than `n_outputs`.
pub fn shader(session: &Session, kernel: &DotProductKernel, n_outputs: usize) -> Shader {
    let usual = if kernel.is_dense() { tiles::BASELINE } else { tiles::SPARSE };
    let tile_bytes = if kernel.is_dense() {
        usual.columns() * samples::dense_bytes(kernel)
    } else {
        sparse_table::max_tile_bytes(
            kernel,
            usual.columns(),
            usual.columns() * kernel.mean_terms.ceil() as usize,
        )
    };
    let tile = if tile_bytes > session.limits().piece_bytes { tiles::FOUR_COLUMNS } else { usual };
    Shader::new(kernel, n_outputs, tile)
}
