//! The sparse micro-kernel: each row's non-zeros against a dense table of the panel's columns.

use pulp::Simd;

use super::scatter::Table;
use super::{PANEL_BYTES, Panel, ROWS, Strip};
use crate::backend::RowSubset;
use crate::numeric::simd::{Aligned, Pack, Real};

/// The rows that are summed side by side, which hides the latency of each one's chain of additions.
const ABREAST: usize = 3;

/// A task's non-zeros, a step of each set of rows at a time. Shorter rows are padded with zeros.
pub struct Sparse<'a, T> {
    features: Vec<[u32; ABREAST]>,
    values: &'a [[T; ABREAST]],
    starts: Vec<usize>,
}

impl<'a, T: Real> Sparse<'a, T> {
    #[inline(always)]
    pub fn new(rows: RowSubset<'_>, buffer: &'a mut Aligned<f64>) -> Self {
        let (entries, mut starts, mut steps) =
            (|&row: &u32| rows.operand.sparse().entries(row as usize), vec![0], 0);
        for set in rows.indices.chunks(ABREAST) {
            steps += set.iter().map(|row| entries(row).0.len()).max().unwrap_or(0);
            starts.push(steps);
        }
        starts.resize(rows.indices.len().next_multiple_of(ROWS) / ABREAST + 1, steps);
        let (mut features, values) =
            (vec![[0; ABREAST]; steps], buffer.lend(steps * ABREAST).as_chunks_mut().0);
        values.fill([T::zero(); ABREAST]);
        for (at, (given_features, given_values)) in rows.indices.iter().map(entries).enumerate() {
            let slots = features[starts[at / ABREAST]..].iter_mut().zip(&mut values[starts[at / ABREAST]..]);
            for ((features, values), (&feature, &value)) in slots.zip(given_features.iter().zip(given_values))
            {
                (features[at % ABREAST], values[at % ABREAST]) = (feature, T::of(value));
            }
        }
        Self { features, values, starts }
    }

    /// Fills a full-width strip.
    #[inline(always)]
    pub fn dots<S: Simd>(&self, simd: S, group: usize, table: &Table, strip: &mut Strip<S, T>) {
        let (tiles, (slots, lines)) =
            (PANEL_BYTES / size_of::<[T::Raw<S>; 4]>(), table.contents::<T>(Panel::<T>::FULL));
        let lines = Pack::<S, T>::view(lines).as_chunks::<4>().0;
        for (tile, out) in strip.as_chunks_mut::<4>().0.iter_mut().enumerate().take(tiles) {
            for set in 0..ROWS / ABREAST {
                let steps =
                    self.starts[group * ROWS / ABREAST + set]..self.starts[group * ROWS / ABREAST + set + 1];
                let mut sums = [[Pack::splat(simd, T::zero()); 4]; ABREAST];
                for (features, values) in self.features[steps.clone()].iter().zip(&self.values[steps]) {
                    for row in 0..ABREAST {
                        let line = &lines[slots[features[row] as usize] as usize * tiles + tile];
                        for (sum, &columns) in sums[row].iter_mut().zip(line) {
                            *sum = Pack::splat(simd, values[row]).mul_add(Pack::new(simd, columns), *sum);
                        }
                    }
                }
                for (row, sums) in (set * ABREAST..).zip(&sums) {
                    for (out, sum) in out.iter_mut().zip(sums) {
                        out[row] = sum.raw;
                    }
                }
            }
        }
    }
}
