//! The dense micro-kernel: six rows against up to four registers of columns.

use pulp::Simd;

use super::{LINE_BYTES, Panel, ROWS, Strip};
use crate::backend::RowSubset;
use crate::backend::layout::{DOT_RUN, DotProductKernel};
use crate::numeric::simd::{Aligned, Pack, Real};

/// A task's rows, centred and rounded. The last one is repeated to fill its strip.
pub struct Dense<'a, T>(Vec<&'a [T]>);

impl<'a, T: Real> Dense<'a, T> {
    /// Rows that need no change are read where they are, so that fetching them overlaps the arithmetic.
    #[inline(always)]
    pub fn new(side: RowSubset<'a>, space: &DotProductKernel, buffer: &'a mut Aligned<f64>) -> Self {
        let (samples, depth) = (&side.operand.samples, space.centre.len());
        let mut rows = Vec::with_capacity(side.indices.len() + ROWS);
        if let Some(values) =
            samples.dense_values().filter(|_| !space.is_centred && samples.n_features() >= depth)
        {
            rows.extend(
                side.indices.iter().map(|&row| &values[row as usize * samples.n_features()..][..depth]),
            );
        } else {
            for (&row, out) in side
                .indices
                .iter()
                .zip(buffer.lend(side.indices.len() * depth).chunks_exact_mut(depth.max(1)))
            {
                samples.row(row as usize).centred_into(&space.centre, out);
                rows.push(&*out);
            }
        }
        rows.resize(side.indices.len().next_multiple_of(ROWS), rows.last().copied().unwrap_or_default());
        Self(rows)
    }

    #[inline(always)]
    pub fn dots<S: Simd>(&self, simd: S, group: usize, panel: &Panel<T>, strip: &mut Strip<S, T>) {
        let (packed, rows) = (Pack::<S, T>::view(&panel.features), &self.0.as_chunks::<ROWS>().0[group]);
        let (line, mut first) = (LINE_BYTES / size_of::<T::Raw<S>>(), 0);
        while first == 0 || first < panel.depth {
            let (len, mut run, mut done) = ((panel.depth - first).min(DOT_RUN), *rows, 0);
            for values in &mut run {
                *values = &values[first..][..len];
            }
            while done < strip.len() {
                let across = line * tile_lines(widest_tile::<S>(), (strip.len() - done) / line);
                let (packed, out) = (&packed[done * rows[0].len() + first * across..], &mut strip[done..]);
                match across {
                    1 => tile::<S, T, 1>(simd, run, packed, out, first > 0),
                    2 => tile::<S, T, 2>(simd, run, packed, out, first > 0),
                    4 => tile::<S, T, 4>(simd, run, packed, out, first > 0),
                    8 => tile::<S, T, 8>(simd, run, packed, out, first > 0),
                    _ => tile::<S, T, 16>(simd, run, packed, out, first > 0),
                }
                done += across;
            }
            first += DOT_RUN;
        }
    }
}

/// The cache lines across the widest tile: four registers of AVX-512 or NEON, or two of AVX2.
#[inline(always)]
pub fn widest_tile<S: Simd>() -> usize {
    (size_of::<[S::f32s; 4]>() / LINE_BYTES / if S::REGISTER_COUNT >= 32 { 1 } else { 2 }).max(1)
}

/// The cache lines across the next tile, when a panel has so many left.
#[inline(always)]
pub fn tile_lines(widest: usize, left: usize) -> usize {
    match left {
        _ if widest == 1 => 1,
        4.. => 4,
        2.. => 2,
        _ => 1,
    }
}

/// Sums a run of features into the first `ACROSS` registers of `out`, or adds it to them.
#[inline(always)]
fn tile<S: Simd, T: Real, const ACROSS: usize>(
    simd: S,
    mut rows: [&[T]; ROWS],
    packed: &[T::Raw<S>],
    out: &mut Strip<S, T>,
    adds: bool,
) {
    let lines = &packed.as_chunks::<ACROSS>().0[..rows[0].len()];
    for values in &mut rows {
        *values = &values[..lines.len()];
    }
    let mut sums = [[Pack::splat(simd, T::zero()); ROWS]; ACROSS];
    for feature in 0..lines.len() {
        for (row, values) in rows.iter().enumerate() {
            let value = Pack::splat(simd, values[feature]);
            for (sums, &columns) in sums.iter_mut().zip(&lines[feature]) {
                sums[row] = value.mul_add(Pack::new(simd, columns), sums[row]);
            }
        }
    }
    let out = out[..ACROSS].as_flattened_mut();
    if adds {
        for (sum, &earlier) in sums.as_flattened_mut().iter_mut().zip(&*out) {
            *sum = *sum + Pack::new(simd, earlier);
        }
    }
    for (out, sum) in out.iter_mut().zip(sums.as_flattened()) {
        *out = sum.raw;
    }
}
