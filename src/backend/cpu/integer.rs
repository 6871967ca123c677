//! The integer micro-kernel: exact squared distances between [`IntegerRows`], two or four features to a multiplication.

use pulp::Simd;

use super::panel::Panel;
use super::strip::{Strip, micro_tile_lines};
use crate::backend::integers::IntegerRows;
use crate::numeric::integer_dot::{self, Operands};
use crate::numeric::simd::{Pack, Real};
use crate::tuning::cpu::{LINE_BYTES, MR};

/// A task's rows. The last one is repeated to fill its strip.
pub struct IntegerStrips<'a> {
    integers: &'a IntegerRows,
    words: Vec<&'a [u32]>,
    row_terms: Vec<i32>,
}

impl<'a> IntegerStrips<'a> {
    pub fn new(integers: &'a IntegerRows, rows: &[u32]) -> Self {
        let filled =
            || (0..rows.len().next_multiple_of(MR)).map(|position| rows[position.min(rows.len() - 1)]);
        Self {
            integers,
            words: filled().map(|row| integers.words(row)).collect(),
            row_terms: filled().map(|row| integers.row_term(row)).collect(),
        }
    }

    /// Writes `-|x - y|² / 2` for the strip with this index. With half norms of zero, that serves RBF as `x · y` does.
    #[inline(always)]
    pub fn dots<S: Simd, T: Real>(&self, index: usize, panel: &Panel<T>, strip: &mut Strip<S, T>) {
        let integers = self.integers;
        let rows = self.words.as_chunks::<MR>().0[index];
        let n_words = integers.n_words();
        let lanes = Pack::<S, T>::LANES;
        let line_len = LINE_BYTES / size_of::<u32>();
        let packed: &[u32] = bytemuck::cast_slice(&panel.packed);
        let sums: &mut [u32] = bytemuck::cast_slice_mut(strip.as_flattened_mut());
        let mut first_column = 0;
        while first_column < panel.width() {
            let width = line_len * micro_tile_lines::<S>((panel.width() - first_column) / line_len);
            let columns = &packed[first_column * n_words..][..n_words * width];
            integer_dot::multiply(
                integers.width(),
                Operands { rows, columns, sums: &mut sums[first_column * MR..][..width * MR] },
            );
            first_column += width;
        }

        let factor = (-integers.step().powi(2) / 2.0) as f32;
        let row_terms = self.row_terms.as_chunks::<MR>().0[index];
        for (registers, norms) in
            sums.chunks_exact_mut(MR * lanes).zip(panel.integer_norms.chunks_exact(lanes))
        {
            for (register, row_term) in registers.chunks_exact_mut(lanes).zip(row_terms) {
                for (sum, &norm) in register.iter_mut().zip(norms) {
                    let squared_distance =
                        row_term.wrapping_add(norm).wrapping_sub((*sum << 1).cast_signed());
                    *sum = (squared_distance as f32 * factor).to_bits();
                }
            }
        }
    }
}
