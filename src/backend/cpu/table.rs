//! A panel of sparse columns, spread out so that a row's non-zeros can look them up.

use bytemuck::Pod;

use crate::data::Csr;
use crate::simd::Aligned;

/// Only the features that the columns have get a line, so its size follows their non-zeros.
/// Between panels it is all zeros.
#[derive(Default)]
pub struct Table {
    /// Each feature's line. Line 0 stays all zeros, for the features that the columns lack.
    slots: Vec<u32>,
    lines: Aligned<f64>,
    used: usize,
}

impl Table {
    /// Gives each of the columns a lane in lines of `width`.
    #[inline(always)]
    pub fn fill<T: Pod>(
        &mut self,
        (csr, n_features): (&Csr, usize),
        columns: &[u32],
        width: usize,
        convert: impl Fn(f64) -> T,
    ) {
        self.slots.resize(self.slots.len().max(n_features), 0);
        let non_zeros: usize = columns.iter().map(|&column| csr.entries(column as usize).0.len()).sum();
        let (slots, lines, mut used) =
            (&mut self.slots[..], self.lines.lend((1 + non_zeros.min(n_features)) * width), 0);
        for (lane, &column) in columns.iter().enumerate() {
            let (features, values) = csr.entries(column as usize);
            for (&feature, &value) in features.iter().zip(values) {
                let slot = &mut slots[feature as usize];
                if *slot == 0 {
                    used += 1;
                    *slot = used;
                }
                lines[*slot as usize * width + lane] = convert(value);
            }
        }
        self.used = used as usize;
    }

    #[inline(always)]
    pub fn contents<T: Pod>(&self, width: usize) -> (&[u32], &[T]) {
        (&self.slots, &bytemuck::cast_slice(&self.lines)[..(1 + self.used) * width])
    }

    #[inline(always)]
    pub fn clear(&mut self, (csr, n_features): (&Csr, usize), columns: &[u32], line_bytes: usize) {
        self.lines.lend::<u8>((1 + self.used) * line_bytes).fill(0);
        if n_features <= 16 * self.used {
            return self.slots[..n_features].fill(0);
        }
        for &column in columns {
            csr.entries(column as usize).0.iter().for_each(|&feature| self.slots[feature as usize] = 0);
        }
    }
}
