//! Chooses the shader for a block or product, and the size of its dispatches, by the device's measured rates.

use std::sync::Arc;

use super::ranking::{Class, Ranking};
use super::samples::Encoding;
use super::session::Session;
use super::shader::{Choice, Shader, Stage};
use super::{race, sparse_table};
use crate::backend::device::AdapterKind;
use crate::backend::dot_product::DotProductKernel;
use crate::kernel::{Finish, Term};
use crate::numeric::simd::Precision;
use crate::tuning::gpu::dispatch::{DISPATCH_SECONDS, SOFTWARE_WORK, UNMEASURED_WORK};
use crate::tuning::gpu::float64::{BYTES_PER_ROW, MIN_WORK, ROUND_TRIP_SECONDS, SECONDS_PER_BYTE};
use crate::tuning::gpu::race::{LEAD_TO_PREFER, WORTH_RACING};
use crate::tuning::tiles::{self, Tile};

/// A block has no outputs. The shader may have room for fewer than `n_outputs`.
pub fn choose(session: &Session, encoding: Encoding<'_>, n_outputs: usize) -> Result<Choice, String> {
    session.dump.write(&session.context.abilities, encoding, n_outputs);
    let ranking = ranking(session, class_of(encoding));
    let ranked = ranking.as_ref().map_or(&[][..], |ranking| &ranking.tiles);
    if ranking.is_some() && ranked.is_empty() {
        return Err(session.context.fail("none of its shaders gave the CPU's answers"));
    }
    // Blocks, wide products and sparse samples are not raced, so only the slowest rate is safe for all.
    let dispatch_work = match ranked.last() {
        _ if is_software(session) => SOFTWARE_WORK,
        Some((_, slowest_rate)) => slowest_rate * DISPATCH_SECONDS,
        None => UNMEASURED_WORK,
    };
    let shader_for = |tile: Tile| Shader::new(encoding, n_outputs, tile);
    let tile = if encoding.kernel.is_dense() {
        let fastest =
            ranked.iter().map(|&(tile, _)| tile).find(|&tile| suits(session, encoding, shader_for(tile)));
        fastest.unwrap_or_else(|| or_narrower(session, encoding, tiles::BASELINE))
    } else {
        or_narrower(session, encoding, tiles::SPARSE)
    };
    Ok(Choice { shader: shader_for(tile), dispatch_work })
}

/// Whether the device would finish a float64 product with one output before the CPU's threads.
pub fn repays_float64(
    session: &Session,
    kernel: &DotProductKernel,
    n_samples: usize,
    n_rows: usize,
    n_columns: usize,
) -> bool {
    let work = n_rows as f64 * n_columns as f64 * kernel.cost();
    // Vulkan promises no more than float32's accuracy for roots and quotients.
    let is_accurate = kernel.term() != Term::HarmonicMean
        && matches!(kernel.formula.finish, Finish::Power | Finish::Exponential);
    if !kernel.is_dense() || !is_accurate || work < MIN_WORK {
        return false;
    }
    let encoding = Encoding { kernel, precision: Precision::Double };
    let Some(ranking) = ranking(session, class_of(encoding)) else { return false };
    let Some(rate) = ranking.rate() else { return false };
    // Rows that stay on the device, beside their float32 copy, are sent only once.
    let rows_stay = 2 * n_samples * encoding.dense_bytes() <= session.memory.resident_bytes() as usize;
    let n_sent = if rows_stay && !session.must_stream() { n_columns } else { n_columns + n_rows };
    let bytes = n_sent * encoding.dense_bytes() + n_rows * BYTES_PER_ROW;
    let seconds = ROUND_TRIP_SECONDS + bytes as f64 * SECONDS_PER_BYTE + work / rate;
    seconds < work / (ranking.cpu_rate * session.n_threads as f64)
}

/// Whether the device's float32 products are quicker than the CPU's threads'. Until it has been measured, only a GPU with
/// memory of its own is taken to be.
pub fn outruns_cpu(session: &Session, n_terms: usize) -> bool {
    match ranking(session, Class::new(Precision::Single, n_terms)) {
        Some(ranking) => {
            let cpu_rate = ranking.cpu_rate * session.n_threads as f64;
            ranking.rate().is_some_and(|rate| rate > LEAD_TO_PREFER * cpu_rate)
        }
        None => session.context.adapter.kind == AdapterKind::Discrete,
    }
}

fn class_of(encoding: Encoding<'_>) -> Class {
    Class::new(encoding.precision, encoding.kernel.mean_terms.ceil() as usize)
}

/// A large job races the candidates if they have no ranking yet. A software adapter is never worth that.
fn ranking(session: &Session, class: Class) -> Option<Arc<Ranking>> {
    let context = &session.context;
    if session.job_work < WORTH_RACING || is_software(session) {
        return context.tuner.known(class);
    }
    context.tuner.measured(class, || race::run(session, class.precision, class.n_features))
}

fn is_software(session: &Session) -> bool {
    session.context.adapter.kind == AdapterKind::Software
}

/// Whether a tile that raced in a product with one output can serve in this shader too.
fn suits(session: &Session, encoding: Encoding<'_>, shader: Shader) -> bool {
    let context = &session.context;
    let tile = shader.tile;
    let suits_stage = match shader.stage {
        // Matrix units would not give K(x, y) and K(y, x) the same bits, and the bus limits a block anyway.
        Stage::Block => tile.matrix_side().is_none(),
        Stage::Product => true,
        Stage::WideProduct => tile.row_quads * tile.column_quads <= tiles::MAX_WIDE_PRODUCT_PATCHES,
    };
    let suits_term = tile.matrix_side().is_none() || shader.formula.term == Term::Product;
    // A wide product needs more workgroup memory, and so may not compile.
    suits_stage
        && suits_term
        && fits(session, encoding, tile)
        && context.pipelines.get(&context.device, shader).is_ok()
}

fn or_narrower(session: &Session, encoding: Encoding<'_>, tile: Tile) -> Tile {
    if fits(session, encoding, tile) { tile } else { tiles::FOUR_COLUMNS }
}

/// Whether a typical tile of columns fits one piece.
fn fits(session: &Session, encoding: Encoding<'_>, tile: Tile) -> bool {
    let kernel = encoding.kernel;
    let width = tile.columns();
    let bytes = if kernel.is_dense() {
        width * encoding.dense_bytes()
    } else {
        sparse_table::max_tile_bytes(kernel, width, width * kernel.mean_terms.ceil() as usize)
    };
    bytes <= session.limits().piece_bytes
}
