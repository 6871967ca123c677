//! The dense micro-kernel: six rows against up to four registers of columns.

use std::ops::Range;

use pulp::Simd;

use super::{Panel, ROWS, Strip};
use crate::backend::Side;
use crate::backend::space::{DOT_RUN, Tiled};
use crate::simd::{Aligned, Pack, Real};

/// A task's rows, centred and rounded. The last one is repeated to fill its strip.
pub struct Dense<'a, T>(Vec<&'a [T]>);

impl<'a, T: Real> Dense<'a, T> {
    /// Rows that need no change are read where they are, so that fetching them overlaps the arithmetic.
    #[inline(always)]
    pub fn new(side: Side<'a>, space: &Tiled, buffer: &'a mut Aligned<f64>) -> Self {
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
        let (depth, panel) = (panel.depth, Pack::<S, T>::view(&panel.features));
        let (rows, mut first) = (&self.0.as_chunks::<ROWS>().0[group], 0);
        while first == 0 || first < depth {
            let (features, mut done) = (first..depth.min(first + DOT_RUN), 0);
            while done < strip.len() {
                done += match strip.len() - done {
                    4.. if S::REGISTER_COUNT >= 32 => {
                        tile::<S, T, 4>(simd, rows, panel, (features.clone(), done), strip)
                    }
                    2.. => tile::<S, T, 2>(simd, rows, panel, (features.clone(), done), strip),
                    _ => tile::<S, T, 1>(simd, rows, panel, (features.clone(), done), strip),
                };
            }
            first += DOT_RUN;
        }
    }
}

/// Sums a run of features into `ACROSS` registers of the strip from `first` on, and returns how many that is.
#[inline(always)]
fn tile<S: Simd, T: Real, const ACROSS: usize>(
    simd: S,
    rows: &[&[T]; ROWS],
    panel: &[T::Raw<S>],
    (features, first): (Range<usize>, usize),
    strip: &mut Strip<S, T>,
) -> usize {
    let (mut sums, across, mut run) = ([[Pack::splat(simd, T::zero()); ROWS]; ACROSS], strip.len(), *rows);
    for values in &mut run {
        *values = &values[features.clone()];
    }
    let mut lines = panel.get(features.start * across + first..).unwrap_or_default();
    for feature in 0..run[0].len() {
        let Some(line) = lines.first_chunk::<ACROSS>() else { break };
        for (row, values) in run.iter().enumerate() {
            let value = Pack::splat(simd, values[feature]);
            for (sums, &columns) in sums.iter_mut().zip(line) {
                sums[row] = value.mul_add(Pack::new(simd, columns), sums[row]);
            }
        }
        let Some(rest) = lines.get(across..) else { break };
        lines = rest;
    }
    let out = &mut strip[first..first + ACROSS];
    if features.start > 0 {
        for (sum, &earlier) in sums.as_flattened_mut().iter_mut().zip(out.as_flattened()) {
            *sum = *sum + Pack::new(simd, earlier);
        }
    }
    for (out, sum) in out.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *out = sum.raw;
    }
    ACROSS
}
