//! A panel of sparse columns, spread out so that a row's non-zeros can look them up.

use bytemuck::Pod;

use crate::data::Csr;
use crate::numeric::simd::Aligned;

/// Up to this many features, lines of bytes fit in the first-level cache even if each feature has one.
pub const FEW_FEATURES: usize = 512;

/// Only the features that the columns have get a line, so its size follows their non-zeros.
/// Between panels it is all zeros.
#[derive(Default)]
pub struct Table {
    /// Each feature's line. Line 0 stays all zeros, for the features that the columns lack.
    slots: Vec<u32>,
    lines: Aligned<f64>,
    used: usize,
    /// Every feature has a line, in order, so that the slots need not be read.
    is_whole: bool,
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
        self.is_whole = size_of::<T>() == 1 && n_features <= FEW_FEATURES;
        let (most, mut used) =
            if self.is_whole { (FEW_FEATURES, n_features as u32) } else { (non_zeros.min(n_features), 0) };
        let (slots, lines) = (&mut self.slots[..], self.lines.lend((1 + most) * width));
        slots.iter_mut().zip(1..used + 1).for_each(|(slot, line)| *slot = line);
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
    pub fn by_feature<const WIDTH: usize>(&self) -> Option<&[[u8; WIDTH]; FEW_FEATURES]> {
        bytemuck::cast_slice(&self.lines).as_chunks().0[1..].first_chunk().filter(|_| self.is_whole)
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
