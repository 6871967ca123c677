//! The sparse micro-kernel: each row's non-zeros against a panel in a [`ScatterBuffer`].

use pulp::Simd;

use super::panel::Panel;
use super::scatter::ScatterBuffer;
use super::strip::Strip;
use crate::backend::prepared::RowSubset;
use crate::kernel::Term;
use crate::numeric::simd::{Aligned, Pack, Real};
use crate::tuning::cpu::{MR, PANEL_BYTES, UNROLL};

/// The registers across a micro-tile.
const NR: usize = 4;

/// A task's rows in sliced ELLPACK form: a *slice* is [`UNROLL`] rows, padded with zeros to the longest, and stored
/// one non-zero of each row at a time.
pub struct SparseRows<'a, T> {
    features: Vec<[u32; UNROLL]>,
    values: &'a [[T; UNROLL]],
    /// Where each slice starts, and where the last one ends. Empty slices fill the last strip.
    starts: Vec<usize>,
}

impl<'a, T: Real> SparseRows<'a, T> {
    /// The values are written to `buffer`.
    #[inline(always)]
    pub fn new(rows: RowSubset<'_>, buffer: &'a mut Aligned<f64>) -> Self {
        let mut starts = vec![0];
        let mut len = 0;
        for slice in rows.indices.chunks(UNROLL) {
            len += slice.iter().map(|&row| rows.prepared.sparse_len(row)).max().unwrap_or(0);
            starts.push(len);
        }
        starts.resize(rows.len().next_multiple_of(MR) / UNROLL + 1, len);

        let mut features = vec![[0; UNROLL]; len];
        let values = buffer.lend(len * UNROLL).as_chunks_mut().0;
        values.fill([T::zero(); UNROLL]);
        for (position, &row) in rows.indices.iter().enumerate() {
            let (row_features, row_values) = rows.prepared.sparse_row(row);
            let start = starts[position / UNROLL];
            let lane = position % UNROLL;
            let steps = features[start..].iter_mut().zip(&mut values[start..]);
            for ((features, values), (&feature, &value)) in steps.zip(row_features.iter().zip(row_values)) {
                features[lane] = feature;
                values[lane] = T::of(value);
            }
        }
        Self { features, values, starts }
    }

    /// Writes the dot products of the strip with this index. `strip` must be as wide as a full panel.
    #[inline(always)]
    pub fn dots<S: Simd>(
        &self,
        simd: S,
        term: Term,
        index: usize,
        panel: &ScatterBuffer,
        strip: &mut Strip<S, T>,
    ) {
        let n_tiles = PANEL_BYTES / size_of::<[T::Raw<S>; NR]>();
        let (slots, lines) = panel.slots_and_lines::<T>(Panel::<T>::FULL_WIDTH);
        let lines = Pack::<S, T>::view(lines).as_chunks::<NR>().0;
        let first_slice = index * MR / UNROLL;
        for (tile, out) in strip.as_chunks_mut::<NR>().0.iter_mut().enumerate().take(n_tiles) {
            for slice in 0..MR / UNROLL {
                let steps = self.starts[first_slice + slice]..self.starts[first_slice + slice + 1];
                let mut sums = [[Pack::splat(simd, T::zero()); NR]; UNROLL];
                for (features, values) in self.features[steps.clone()].iter().zip(&self.values[steps]) {
                    for row in 0..UNROLL {
                        let line = &lines[slots[features[row] as usize] as usize * n_tiles + tile];
                        for (sum, &columns) in sums[row].iter_mut().zip(line) {
                            *sum = term.add(*sum, Pack::splat(simd, values[row]), Pack::new(simd, columns));
                        }
                    }
                }
                for (row, sums) in (slice * UNROLL..).zip(&sums) {
                    for (out, sum) in out.iter_mut().zip(sums) {
                        out[row] = sum.raw;
                    }
                }
            }
        }
    }
}
