//! Dense samples as small integers, whose RBF distances a CPU computes two to four times as fast as in float32.
//!
//! A [`Lattice`] is the points `origin + step × integers`. Pixels and small counts lie on one, so their distances are
//! exact. Other samples can be rounded to a fine one, which moves each by a known distance.

use crate::data::{Row, Samples};
use crate::numeric::integer_dot::{Width, narrowest_width};
use crate::numeric::simd::{Precision, sum_over, vectorised};
use crate::threads;
use crate::tuning::cpu::{COPY_COST, MIN_INTEGER_FEATURES, ROWS_PER_SCORE_TASK};

/// With these limits on the features and on a row's norm, every squared distance is below 2³¹.
const MAX_FEATURES: usize = 1 << 13;
const MAX_NORM: f64 = 23_170.0;
/// The steps between the least and the greatest value of a byte.
const BYTE_STEPS: f64 = 255.0;
/// A row is on a lattice if it is this many float32 roundoffs of its centred norm away, which storing it may explain.
const STORAGE_ROUNDOFFS: f64 = 4.0;
/// A lattice's step is sought among so many values.
const PROBED_VALUES: usize = 1 << 13;

#[derive(Clone)]
pub(crate) struct Lattice {
    origin: Vec<f64>,
    step: f64,
    width: Width,
}

/// Samples, rounded to a lattice.
pub(crate) struct IntegerRows {
    pub lattice: Lattice,
    /// Row by row.
    words: Vec<u32>,
    pub squared_norms: Vec<i32>,
    /// The sum of each row's integers.
    totals: Vec<i32>,
    /// How far rounding moved each row. It is infinite for a row that is too far out, whose integers mean nothing.
    pub displacements: Vec<f64>,
}

impl Lattice {
    /// The lattice of up to 256 levels that these samples seem to lie on, if the processor gains by one.
    pub fn of_levels(samples: &Samples<'_>) -> Option<Self> {
        let width = width_for(samples)?;
        let stride = (samples.n_rows() * samples.n_features()).div_ceil(PROBED_VALUES);
        let mut levels = vec![];
        for row in (0..samples.n_rows()).step_by(stride) {
            for feature in 0..samples.n_features() {
                let value = samples.row(row).get(feature);
                if let Err(position) = levels.binary_search_by(|level: &f64| level.total_cmp(&(value + 0.0)))
                {
                    levels.insert(position, value + 0.0);
                }
                if levels.len() > BYTE_STEPS as usize + 1 {
                    return None;
                }
            }
        }
        let (least, greatest) = (*levels.first()?, *levels.last()?);
        let least_gap = levels.windows(2).map(|pair| pair[1] - pair[0]).min_by(f64::total_cmp)?;
        let n_steps = ((greatest - least) / least_gap).round();
        let step = (greatest - least) / n_steps;
        if n_steps > BYTE_STEPS || !suits_float32(step) {
            return None;
        }
        // The probes may have missed the extremes, so the spare levels lie on both sides, but not below a least of zero.
        let spare_below = if least == 0.0 { 0.0 } else { ((BYTE_STEPS - n_steps) / 2.0).floor() };
        Some(Self { origin: vec![least - spare_below * step; samples.n_features()], step, width })
    }

    /// The finest lattice that holds the samples within this distance of the centre.
    pub fn fine(samples: &Samples<'_>, centre: &[f64], radius: f64) -> Option<Self> {
        let step = radius / MAX_NORM;
        width_for(samples)?;
        suits_float32(step).then(|| Self { origin: centre.to_vec(), step, width: Width::Shorts })
    }

    /// How far rounding moves a point that has no liking for the lattice.
    pub fn typical_displacement(&self) -> f64 {
        self.step * (self.origin.len() as f64 / 12.0).sqrt()
    }

    /// The samples must have the lattice's features.
    pub fn round(&self, samples: &Samples<'_>) -> IntegerRows {
        let n_rows = samples.n_rows();
        let n_words = self.n_words();
        let mut words = vec![0; n_rows * n_words];
        let tasks = words.chunks_mut(ROWS_PER_SCORE_TASK * n_words).zip((0..).step_by(ROWS_PER_SCORE_TASK));
        let work = COPY_COST * (n_rows * self.origin.len()) as f64;
        let summaries = threads::map(tasks, work, |(words, first_row)| {
            let mut scratch = [(); 2].map(|()| vec![0.0; self.origin.len()]);
            let mut summaries = Vec::with_capacity(ROWS_PER_SCORE_TASK);
            vectorised(
                #[inline(always)]
                || {
                    for (row, words) in (first_row..).zip(words.chunks_exact_mut(n_words)) {
                        summaries.push(self.round_row(samples.row(row), &mut scratch, words));
                    }
                },
            );
            summaries
        });
        let (squared_norms, totals, displacements) = summaries.into_iter().flatten().collect();
        IntegerRows { lattice: self.clone(), words, squared_norms, totals, displacements }
    }

    /// Returns the integers' squared norm and total, and the row's displacement.
    #[inline(always)]
    fn round_row(
        &self,
        row: Row<'_>,
        [exact, rounded]: &mut [Vec<f64>; 2],
        words: &mut [u32],
    ) -> (i32, i32, f64) {
        /// Adding this rounds to a whole number, and leaves it in the mantissa's low bits.
        const SHIFT: f64 = (3u64 << 51) as f64;
        let (least, greatest) =
            if self.width == Width::Bytes { (0.0, BYTE_STEPS) } else { (-MAX_NORM, MAX_NORM) };
        let per_step = self.step.recip();
        row.centred_into(&self.origin, exact);
        for (exact, rounded) in exact.iter_mut().zip(rounded.iter_mut()) {
            *exact *= per_step;
            *rounded = (exact.max(least).min(greatest) + SHIFT) - SHIFT;
        }
        let low_bits = rounded.iter().map(|whole| (whole + SHIFT).to_bits());
        match self.width {
            Width::Bytes => bytemuck::cast_slice_mut(words)
                .iter_mut()
                .zip(low_bits)
                .for_each(|(to, bits): (&mut u8, _)| *to = bits as u8),
            Width::Shorts => bytemuck::cast_slice_mut(words)
                .iter_mut()
                .zip(low_bits)
                .for_each(|(to, bits): (&mut u16, _)| *to = bits as u16),
        }

        let squared_norm = sum_over(rounded, rounded, |a, b| a * b);
        let total = sum_over(rounded, rounded, |a, _| a);
        let displacement = self.step * sum_over(exact, rounded, |a, b| (a - b) * (a - b)).sqrt();
        let is_within_range = squared_norm <= MAX_NORM * MAX_NORM;
        (squared_norm as i32, total as i32, if is_within_range { displacement } else { f64::INFINITY })
    }

    fn n_words(&self) -> usize {
        self.origin.len().div_ceil(if self.width == Width::Bytes { 4 } else { 2 })
    }
}

fn width_for(samples: &Samples<'_>) -> Option<Width> {
    narrowest_width().filter(|_| {
        (MIN_INTEGER_FEATURES..=MAX_FEATURES).contains(&samples.n_features()) && samples.n_rows() > 0
    })
}

/// Whether float32 holds the step's square, times any squared distance.
fn suits_float32(step: f64) -> bool {
    (1e-12..1e12).contains(&step)
}

impl IntegerRows {
    /// Whether a row, whose centred norm is the root of twice this, is as near the lattice as float32 can tell.
    pub fn is_exact(&self, row: usize, half_norm: f64) -> bool {
        self.displacements[row] <= STORAGE_ROUNDOFFS * Precision::Single.roundoff() * (2.0 * half_norm).sqrt()
    }

    pub fn are_all_exact(&self, half_norms: &[f64]) -> bool {
        half_norms.iter().enumerate().all(|(row, &half_norm)| self.is_exact(row, half_norm))
    }

    pub fn width(&self) -> Width {
        self.lattice.width
    }

    pub fn step(&self) -> f64 {
        self.lattice.step
    }

    #[inline(always)]
    pub fn n_words(&self) -> usize {
        self.lattice.n_words()
    }

    #[inline(always)]
    pub fn words(&self, row: u32) -> &[u32] {
        &self.words[row as usize * self.n_words()..][..self.n_words()]
    }

    /// A column's bytes must be signed, so each is 128 less.
    #[inline(always)]
    pub fn write_as_column(&self, row: u32, out: &mut [u32]) {
        let sign_bits = if self.width() == Width::Bytes { 0x8080_8080 } else { 0 };
        out.iter_mut().zip(self.words(row)).for_each(|(out, word)| *out = word ^ sign_bits);
    }

    /// A squared distance is this, plus the column's squared norm, less twice the dot product of their words.
    #[inline(always)]
    pub fn row_term(&self, row: u32) -> i32 {
        let offset = if self.width() == Width::Bytes { 128 } else { 0 };
        self.squared_norms[row as usize] - 2 * offset * self.totals[row as usize]
    }
}
