//! A micro-tile of integer dot products, by the x86 instructions that multiply several pairs in each 32-bit lane.
//!
//! A *word* is four bytes or two 16-bit integers. Sums wrap, so they are right modulo 2³².

use crate::tuning::cpu::MR;

/// The integers in a word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    /// Unsigned in the rows, and signed in the columns.
    Bytes,
    /// Signed.
    Shorts,
}

#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only x86 has such instructions"))]
pub struct Operands<'a> {
    pub rows: [&'a [u32]; MR],
    /// `[word][column]`, aligned to a register.
    pub columns: &'a [u32],
    /// `[register of columns][row][column]`, aligned likewise.
    pub sums: &'a mut [u32],
}

#[cfg(target_arch = "x86_64")]
pub use x86::{multiply, narrowest_width};

#[cfg(not(target_arch = "x86_64"))]
pub fn narrowest_width() -> Option<Width> {
    None
}

#[cfg(not(target_arch = "x86_64"))]
pub fn multiply(_: Width, _: Operands<'_>) {
    unreachable!("this processor has no width of integers")
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::Pod;
    use pulp::Arch;

    use super::{MR, Operands, Width};
    use crate::numeric::simd::arch;

    /// The narrowest integers that this processor multiplies faster than float32, if any. It then has all wider ones.
    pub fn narrowest_width() -> Option<Width> {
        match arch() {
            Arch::V4(_) if is_x86_feature_detected!("avx512vnni") => Some(Width::Bytes),
            Arch::V3(_) => Some(Width::Shorts),
            _ => None,
        }
    }

    /// The registers are those of [`arch`], and a micro-tile has one, two or four across.
    #[expect(unsafe_code, reason = "pulp lacks VNNI, which makes pixels three times as fast")]
    pub fn multiply(width: Width, operands: Operands<'_>) {
        // SAFETY: each function needs only its target features, which `narrowest_width` has just detected.
        unsafe {
            match (narrowest_width(), width) {
                (Some(Width::Bytes), Width::Bytes) => bytes_by_vnni(operands),
                (Some(Width::Bytes), Width::Shorts) => shorts_by_vnni(operands),
                (Some(Width::Shorts), Width::Shorts) => shorts_by_avx2(operands),
                _ => unreachable!("this processor lacks {width:?}"),
            }
        }
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    fn bytes_by_vnni(operands: Operands<'_>) {
        at_any_size(operands, |sums, row, columns| {
            _mm512_dpbusd_epi32(sums, _mm512_set1_epi32(row), columns)
        });
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    fn shorts_by_vnni(operands: Operands<'_>) {
        at_any_size(operands, |sums, row, columns| {
            _mm512_dpwssd_epi32(sums, _mm512_set1_epi32(row), columns)
        });
    }

    #[target_feature(enable = "avx2")]
    fn shorts_by_avx2(operands: Operands<'_>) {
        let add_products =
            |sums, row, columns| _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_set1_epi32(row), columns));
        micro_kernel::<__m256i, 2>(operands, add_products);
    }

    #[inline(always)]
    fn at_any_size<R: Pod>(operands: Operands<'_>, add_products: impl Fn(R, i32, R) -> R) {
        match size_of_val(operands.sums) / size_of::<[R; MR]>() {
            1 => micro_kernel::<R, 1>(operands, add_products),
            2 => micro_kernel::<R, 2>(operands, add_products),
            _ => micro_kernel::<R, 4>(operands, add_products),
        }
    }

    /// `add_products(sums, row, columns)` adds the products of a row's word with each column's.
    #[inline(always)]
    fn micro_kernel<R: Pod, const NR: usize>(operands: Operands<'_>, add_products: impl Fn(R, i32, R) -> R) {
        let Operands { mut rows, columns, sums: out } = operands;
        let by_word = bytemuck::cast_slice::<u32, R>(columns).as_chunks::<NR>().0;
        let out = &mut bytemuck::cast_slice_mut::<u32, [R; MR]>(out).as_chunks_mut::<NR>().0[0];
        // Slices of one known length leave the loop with no bounds checks.
        for words in &mut rows {
            *words = &words[..by_word.len()];
        }
        let mut sums = [[R::zeroed(); MR]; NR];
        for word in 0..by_word.len() {
            for (row, words) in rows.iter().enumerate() {
                for (sums, &columns) in sums.iter_mut().zip(&by_word[word]) {
                    sums[row] = add_products(sums[row], words[word].cast_signed(), columns);
                }
            }
        }
        *out = sums;
    }
}
