//! The dot products of a strip: one kernel for dense rows and one for sparse rows.

use pulp::Simd;

use super::{PANEL_BYTES, ROWS};
use crate::simd::{Pack, Real};

/// For each register across the panel, one register for each row.
pub type Strip<S, T> = [[<T as Real>::Raw<S>; ROWS]];

/// `panel` has a line as wide as the strip for each feature of the rows.
#[inline(always)]
pub fn dense<S: Simd, T: Real>(simd: S, rows: &[T], panel: &[T], strip: &mut Strip<S, T>) {
    let (panel, mut done) = (Pack::<S, T>::view(panel), 0);
    while done < strip.len() {
        done += match strip.len() - done {
            4.. if S::REGISTER_COUNT >= 32 => dense_tile::<S, T, 4>(simd, rows, panel, done, strip),
            2.. => dense_tile::<S, T, 2>(simd, rows, panel, done, strip),
            _ => dense_tile::<S, T, 1>(simd, rows, panel, done, strip),
        };
    }
}

#[inline(always)]
fn dense_tile<S: Simd, T: Real, const ACROSS: usize>(
    simd: S,
    rows: &[T],
    panel: &[T::Raw<S>],
    first: usize,
    strip: &mut Strip<S, T>,
) -> usize {
    let mut sums = [[Pack::splat(simd, T::zero()); ROWS]; ACROSS];
    let depth = rows.len() / ROWS;
    let mut split = [rows; ROWS];
    for (row, values) in split.iter_mut().enumerate() {
        *values = &rows[row * depth..][..depth];
    }
    for (feature, line) in (0..depth).zip(panel.chunks_exact(strip.len())) {
        let line = &line[first..first + ACROSS];
        for row in 0..ROWS {
            let value = Pack::splat(simd, split[row][feature]);
            for (sums, &columns) in sums.iter_mut().zip(line) {
                sums[row] = value.mul_add(Pack::new(simd, columns), sums[row]);
            }
        }
    }
    for (out, sums) in strip[first..first + ACROSS].iter_mut().zip(&sums) {
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = sum.raw;
        }
    }
    ACROSS
}

/// Fills one row of a full-width strip. `slots` gives each feature's line in `panel`; line 0 is all zeros.
#[inline(always)]
pub fn sparse<S: Simd, T: Real>(
    simd: S,
    entries: (&[u32], &[T]),
    panel: (&[u32], &[T]),
    row: usize,
    strip: &mut Strip<S, T>,
) {
    if size_of::<T::Raw<S>>() * 4 == PANEL_BYTES {
        sparse_tile::<S, T, 4>(simd, entries, panel, row, strip);
    } else {
        sparse_tile::<S, T, 8>(simd, entries, panel, row, strip);
    }
}

#[inline(always)]
fn sparse_tile<S: Simd, T: Real, const ACROSS: usize>(
    simd: S,
    (features, values): (&[u32], &[T]),
    (slots, panel): (&[u32], &[T]),
    row: usize,
    strip: &mut Strip<S, T>,
) {
    let tiles = PANEL_BYTES / size_of::<T::Raw<S>>() / ACROSS;
    let panel = Pack::<S, T>::view(panel).as_chunks::<ACROSS>().0;
    for (tile, out) in strip.as_chunks_mut::<ACROSS>().0.iter_mut().enumerate().take(tiles) {
        let mut sums = [Pack::splat(simd, T::zero()); ACROSS];
        for (&feature, &value) in features.iter().zip(values) {
            let (line, value) =
                (&panel[slots[feature as usize] as usize * tiles + tile], Pack::splat(simd, value));
            for (sum, &columns) in sums.iter_mut().zip(line) {
                *sum = value.mul_add(Pack::new(simd, columns), *sum);
            }
        }
        for (out, sum) in out.iter_mut().zip(&sums) {
            out[row] = sum.raw;
        }
    }
}
