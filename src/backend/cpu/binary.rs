//! The micro-kernel for sparse data whose values are all 1, such as one-hot columns. A dot product is then a
//! count, and a byte holds it. The result is the sparse micro-kernel's, to the bit.

use pulp::Simd;

use super::scatter::ScatterBuffer;
use super::strip::Strip;
use crate::backend::prepared::RowSubset;
use crate::numeric::simd::{Pack, Real};
use crate::tuning::cpu::{FEW_FEATURES, MR, PANEL_BYTES};

/// The bytes of a line in the scatter buffer: one for each column of the widest panel.
pub const WIDTH: usize = PANEL_BYTES / size_of::<f32>();

/// The features of a task's rows, padded with empty rows to whole strips.
pub struct BinaryRows<'a>(Vec<&'a [u32]>);

impl<'a> BinaryRows<'a> {
    pub fn new(rows: RowSubset<'a>) -> Self {
        let features_of = |&row: &u32| {
            let (features, _) = rows.prepared.sparse_row(row);
            features
        };
        let mut features: Vec<&[u32]> = rows.indices.iter().map(features_of).collect();
        features.resize(features.len().next_multiple_of(MR), &[]);
        Self(features)
    }

    /// Writes the dot products of the strip with this index.
    #[inline(always)]
    pub fn dots<S: Simd, T: Real>(
        &self,
        simd: S,
        index: usize,
        panel: &ScatterBuffer,
        strip: &mut Strip<S, T>,
    ) {
        let rows = &self.0.as_chunks::<MR>().0[index];
        let counts = if let Some(lines) = panel.lines_by_feature::<WIDTH>() {
            // The remainder changes no feature, but spares a bounds check.
            count(
                simd,
                rows,
                #[inline(always)]
                |feature| &lines[feature as usize % FEW_FEATURES],
            )
        } else {
            let (slots, lines) = panel.slots_and_lines::<u8>(WIDTH);
            let lines = lines.as_chunks().0;
            count(
                simd,
                rows,
                #[inline(always)]
                |feature| &lines[slots[feature as usize] as usize],
            )
        };
        let lanes = Pack::<S, T>::LANES;
        for (registers, first) in strip.iter_mut().zip((0..WIDTH).step_by(lanes)) {
            for (register, counts) in registers.iter_mut().zip(&counts) {
                let mut converted = Pack::splat(simd, T::zero());
                for (lane, &count) in converted.lanes().iter_mut().zip(&counts[first..first + lanes]) {
                    *lane = T::of(count.into());
                }
                *register = converted.raw;
            }
        }
    }
}

/// For each row, the sum of its features' lines.
///
/// As far as the shortest row reaches, the rows go side by side, in one loop whose end is easy to predict.
#[inline(always)]
fn count<'t, S: Simd>(
    simd: S,
    rows: &[&[u32]; MR],
    line_of: impl Fn(u32) -> &'t [u8; WIDTH],
) -> [[u8; WIDTH]; MR] {
    let shortest = rows.iter().map(|features| features.len()).min().unwrap_or(0);
    let mut counts = [[0; WIDTH]; MR];
    let mut heads = *rows;
    for features in &mut heads {
        *features = &features[..shortest];
    }
    for step in 0..shortest {
        for (features, counts) in heads.iter().zip(&mut counts) {
            add(simd, counts, line_of(features[step]));
        }
    }
    for (features, counts) in rows.iter().zip(&mut counts) {
        for &feature in &features[shortest..] {
            add(simd, counts, line_of(feature));
        }
    }
    counts
}

#[inline(always)]
fn add<S: Simd>(simd: S, counts: &mut [u8; WIDTH], line: &[u8; WIDTH]) {
    for (count, &ones) in S::as_mut_simd_u8s(counts).0.iter_mut().zip(S::as_simd_u8s(line).0) {
        *count = simd.add_u8s(*count, ones);
    }
}
