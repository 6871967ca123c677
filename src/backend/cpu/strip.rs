//! The shapes that packing and the micro-kernels agree on.

use pulp::Simd;

use crate::numeric::simd::Real;
use crate::tuning::cpu::{LINE_BYTES, MR};

/// The values of [`MR`] rows at one panel's columns, as `[register across the panel][row]`.
///
/// The dense micro-kernel computes it in *micro-tiles*, each as wide as the processor's registers can hold.
pub type Strip<S, T> = [[<T as Real>::Raw<S>; MR]];

/// The cache lines across the next micro-tile, when a panel has so many left. The widest micro-tile is four registers
/// of AVX-512 or NEON, or two of AVX2.
#[inline(always)]
pub fn micro_tile_lines<S: Simd>(lines_left: usize) -> usize {
    let max_registers = if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
    let max_lines = max_registers * size_of::<S::f32s>() / LINE_BYTES;
    match lines_left {
        _ if max_lines <= 1 => 1,
        4.. => 4,
        2.. => 2,
        _ => 1,
    }
}
