//! A shortcut for sparse data whose values are all 1, such as one-hot columns. A dot product is then a
//! count, and a byte holds it. The result is the sparse micro-kernel's, to the bit.

use pulp::Simd;

use super::scatter::{FEW_FEATURES, Table};
use super::{ROWS, Strip};
use crate::backend::RowSubset;
use crate::numeric::simd::{Pack, Real};

/// The bytes of a table's line: the columns of the widest panel.
pub const WIDTH: usize = 64;

/// The features of a task's rows, padded with empty rows to whole strips.
pub struct Binary<'a>(Vec<&'a [u32]>);

impl<'a> Binary<'a> {
    pub fn new(rows: RowSubset<'a>) -> Self {
        let mut features: Vec<&[u32]> =
            rows.indices.iter().map(|&row| rows.operand.sparse().entries(row as usize).0).collect();
        features.resize(features.len().next_multiple_of(ROWS), &[]);
        Self(features)
    }

    #[inline(always)]
    pub fn dots<S: Simd, T: Real>(&self, simd: S, group: usize, table: &Table, strip: &mut Strip<S, T>) {
        let rows = &self.0.as_chunks::<ROWS>().0[group];
        let all = if let Some(lines) = table.by_feature::<WIDTH>() {
            count(
                simd,
                rows,
                #[inline(always)]
                |feature| &lines[feature as usize % FEW_FEATURES],
            )
        } else {
            let (slots, lines) = table.contents::<u8>(WIDTH);
            let lines = lines.as_chunks().0;
            count(
                simd,
                rows,
                #[inline(always)]
                |feature| &lines[slots[feature as usize] as usize],
            )
        };
        let lanes = Pack::<S, T>::LANES;
        for (out, first) in strip.iter_mut().zip((0..WIDTH).step_by(lanes)) {
            for (out, counts) in out.iter_mut().zip(&all) {
                let mut wide = Pack::splat(simd, T::zero());
                for (lane, &count) in wide.lanes().iter_mut().zip(&counts[first..first + lanes]) {
                    *lane = T::of(count.into());
                }
                *out = wide.raw;
            }
        }
    }
}

/// The steps that all six rows have go side by side, in one loop whose end is easy to predict.
#[inline(always)]
fn count<'t, S: Simd>(
    simd: S,
    rows: &[&[u32]; ROWS],
    line: impl Fn(u32) -> &'t [u8; WIDTH],
) -> [[u8; WIDTH]; ROWS] {
    let together = rows.iter().map(|features| features.len()).min().unwrap_or(0);
    let (mut all, mut heads) = ([[0; WIDTH]; ROWS], *rows);
    for features in &mut heads {
        *features = &features[..together];
    }
    for step in 0..together {
        for (features, counts) in heads.iter().zip(&mut all) {
            add(simd, counts, line(features[step]));
        }
    }
    for (features, counts) in rows.iter().zip(&mut all) {
        for &feature in &features[together..] {
            add(simd, counts, line(feature));
        }
    }
    all
}

#[inline(always)]
fn add<S: Simd>(simd: S, counts: &mut [u8; WIDTH], line: &[u8; WIDTH]) {
    for (count, &one) in S::as_mut_simd_u8s(counts).0.iter_mut().zip(S::as_simd_u8s(line).0) {
        *count = simd.add_u8s(*count, one);
    }
}
