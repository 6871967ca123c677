//! Dense columns as the shaders read them: a *panel* for each tile, padded with zeros.

use bytemuck::Pod;
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::numeric::simd::{Real, vectorised};
use crate::threads;
use crate::tuning::cpu::COPY_COST;
use crate::tuning::tiles::Tile;

/// Some columns, and the tile that they are for.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    pub kernel: &'a DotProductKernel,
    pub tile: Tile,
    pub columns: RowSubset<'a>,
    pub n_threads: usize,
}

/// The features of a panel, with their padding.
pub fn depth(kernel: &DotProductKernel, tile: Tile) -> usize {
    kernel.n_features().next_multiple_of(tile.matrix_side().unwrap_or(4))
}

impl Panels<'_> {
    /// For `dense.wgsl`: each panel feature by feature.
    pub fn by_feature<T: Real>(self) -> Vec<T> {
        self.pack(1, |indices, panel: &mut [T]| {
            vectorised(
                #[inline(always)]
                || self.transpose(indices, panel),
            )
        })
    }

    /// For `matrix.wgsl`: float16 matrices of high parts and of low parts.
    pub fn as_matrices(self, side: usize) -> Vec<u16> {
        self.pack(2, |indices, panel: &mut [u16]| self.split(indices, side, panel.reinterpret_cast_mut()))
    }

    /// `fill` writes the panel of some columns, which has `n_parts` numbers for each of their values.
    fn pack<T: Pod + Send>(self, n_parts: usize, fill: impl Fn(&[u32], &mut [T]) + Sync) -> Vec<T> {
        let width = self.tile.columns();
        let panel_len = n_parts * width * depth(self.kernel, self.tile);
        let n_panels = self.columns.len().div_ceil(width);
        let mut panels: Vec<T> = bytemuck::zeroed_vec(n_panels * panel_len);
        let work = COPY_COST * panels.len() as f64;
        let per_thread = n_panels.div_ceil(self.n_threads);
        let shares =
            panels.chunks_mut(per_thread * panel_len).zip(self.columns.indices.chunks(per_thread * width));
        threads::map_apart(shares, work, |(panels, indices)| {
            for (panel, indices) in panels.chunks_mut(panel_len).zip(indices.chunks(width)) {
                fill(indices, panel);
            }
        });
        panels
    }

    #[inline(always)]
    fn centre_into<T: Real>(self, column: u32, out: &mut [T]) {
        self.columns.prepared.samples.row(column as usize).centred_into(&self.kernel.centre, out);
    }

    /// It takes four columns at a time, so that it writes whole quads.
    #[inline(always)]
    fn transpose<T: Real>(self, indices: &[u32], panel: &mut [T]) {
        let mut centred = [(); 4].map(|()| vec![T::zero(); self.kernel.n_features()]);
        for (quad, indices) in indices.chunks(4).enumerate() {
            for (centred, &column) in centred.iter_mut().zip(indices) {
                self.centre_into(column, centred);
            }
            centred[indices.len()..].iter_mut().for_each(|padding| padding.fill(T::zero()));
            let [first, second, third, fourth] = &centred;
            let features = first.iter().zip(second).zip(third).zip(fourth);
            for (line, (((&a, &b), &c), &d)) in panel.chunks_exact_mut(self.tile.columns()).zip(features) {
                line[4 * quad..][..4].copy_from_slice(&[a, b, c, d]);
            }
        }
    }

    /// The panel is `[side features][side columns][high, low][column][feature]`.
    fn split(self, indices: &[u32], side: usize, panel: &mut [f16]) {
        let depth = depth(self.kernel, self.tile);
        let mut parts = vec![0.0f32; 2 * depth];
        let mut halves = vec![f16::ZERO; 2 * depth];
        for (position, &column) in indices.iter().enumerate() {
            let (highs, lows) = parts.split_at_mut(depth);
            self.centre_into(column, highs);
            let scale = unit(self.columns.prepared.half_norms[column as usize] as f32).recip();
            for (high, low) in highs.iter_mut().zip(lows) {
                let value = *high * scale;
                *high = high_part(value);
                *low = value - *high;
            }
            halves.convert_from_f32_slice(&parts);

            let first = (2 * (position / side) * side + position % side) * side;
            let (highs, lows) = halves.split_at(depth);
            let steps = panel.chunks_exact_mut(2 * side * self.tile.columns());
            for ((step, highs), lows) in steps.zip(highs.chunks_exact(side)).zip(lows.chunks_exact(side)) {
                step[first..][..side].copy_from_slice(highs);
                step[first + side * side..][..side].copy_from_slice(lows);
            }
        }
    }
}

/// As in `matrix.wgsl`.
fn unit(half_norm: f32) -> f32 {
    f32::from_bits(((half_norm.to_bits() >> 24) + 50) << 23)
}

/// The value, rounded to float16's 11 bits.
fn high_part(value: f32) -> f32 {
    f32::from_bits(value.to_bits().wrapping_add(0x1000) & 0xffff_e000)
}
