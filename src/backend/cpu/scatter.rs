//! A panel of sparse columns, scattered into dense lines that a row's non-zeros can look up.

use bytemuck::Pod;

use crate::data::Csr;
use crate::numeric::simd::Aligned;
use crate::tuning::cpu::{FEW_FEATURES, SLOTS_PER_RANDOM_WRITE};

/// A *line* holds one feature's value in each of the panel's columns. Only the features that the columns have get a
/// line, so the buffer's size follows their non-zeros. Between panels it is all zeros.
#[derive(Default)]
pub struct ScatterBuffer {
    /// The number of each feature's line. Line 0 stays all zeros, for the features that the columns lack.
    slots: Vec<u32>,
    lines: Aligned<f64>,
    /// The lines in use, apart from line 0.
    n_lines: usize,
    /// Whether every feature has a line, in order, so that the slots need not be read.
    is_by_feature: bool,
}

impl ScatterBuffer {
    /// Scatters `columns`, which are rows of `csr`, into lines of `width` values.
    #[inline(always)]
    pub fn fill<T: Pod>(
        &mut self,
        csr: &Csr,
        n_features: usize,
        columns: &[u32],
        width: usize,
        convert: impl Fn(f64) -> T,
    ) {
        self.slots.resize(self.slots.len().max(n_features), 0);
        let non_zeros: usize = columns.iter().map(|&column| csr.entries(column as usize).0.len()).sum();
        self.is_by_feature = size_of::<T>() == 1 && n_features <= FEW_FEATURES;
        let max_lines = if self.is_by_feature { FEW_FEATURES } else { non_zeros.min(n_features) };
        let mut n_lines = if self.is_by_feature { n_features as u32 } else { 0 };
        let slots = &mut self.slots[..];
        let lines = self.lines.lend((1 + max_lines) * width);
        slots.iter_mut().zip(1..n_lines + 1).for_each(|(slot, line)| *slot = line);
        for (lane, &column) in columns.iter().enumerate() {
            let (features, values) = csr.entries(column as usize);
            for (&feature, &value) in features.iter().zip(values) {
                let slot = &mut slots[feature as usize];
                if *slot == 0 {
                    n_lines += 1;
                    *slot = n_lines;
                }
                lines[*slot as usize * width + lane] = convert(value);
            }
        }
        self.n_lines = n_lines as usize;
    }

    #[inline(always)]
    pub fn slots_and_lines<T: Pod>(&self, width: usize) -> (&[u32], &[T]) {
        (&self.slots, &bytemuck::cast_slice(&self.lines)[..(1 + self.n_lines) * width])
    }

    /// Each feature's line of bytes, if every feature has one.
    #[inline(always)]
    pub fn lines_by_feature<const WIDTH: usize>(&self) -> Option<&[[u8; WIDTH]; FEW_FEATURES]> {
        if !self.is_by_feature {
            return None;
        }
        let (lines, _) = bytemuck::cast_slice(&self.lines).as_chunks();
        lines[1..].first_chunk()
    }

    /// Undoes [`Self::fill`].
    #[inline(always)]
    pub fn clear(&mut self, csr: &Csr, n_features: usize, columns: &[u32], line_bytes: usize) {
        self.lines.lend::<u8>((1 + self.n_lines) * line_bytes).fill(0);
        if n_features <= SLOTS_PER_RANDOM_WRITE * self.n_lines {
            self.slots[..n_features].fill(0);
            return;
        }
        for &column in columns {
            let (features, _) = csr.entries(column as usize);
            features.iter().for_each(|&feature| self.slots[feature as usize] = 0);
        }
    }
}
