//! Each group's extreme gradients, as intervals.

use std::hint::select_unpredictable as select;

use super::Entry;
use crate::numeric::simd::Precision;
use crate::solver::kernel_sums::KernelSums;
use crate::solver::{Extremes, Unit};

/// A number as computed, and the ends of the interval that holds its true value.
#[derive(Clone, Copy)]
struct Interval {
    low: f64,
    computed: f64,
    high: f64,
}

impl Interval {
    const INFINITY: Self = Self { low: f64::INFINITY, computed: f64::INFINITY, high: f64::INFINITY };

    /// `rescaling` is the mass of the rounding that the coefficients have still to undergo.
    #[inline(always)]
    fn gradient(entry: &Entry, sums: &KernelSums<'_>, rescaling: f64) -> Self {
        let sum = sums.sum(entry.row, entry.output);
        let computed = sum + entry.linear;
        // The linear term, the gradient, the ends of this interval and the gap are each rounded once.
        let last_roundings = 4.0 * Precision::Double.roundoff() * (sum.abs() + entry.linear.abs());
        let error = sums.bounds[entry.row as usize]
            + rescaling * sums.rounding[entry.row as usize].scale
            + last_roundings;
        if (computed + error).is_finite() {
            Self { low: computed - error, computed, high: computed + error }
        } else {
            Self { low: f64::NEG_INFINITY, computed, high: f64::INFINITY }
        }
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Self { low: -self.high, computed: -self.computed, high: -self.low }
    }

    /// Becomes the minimum of itself and `other`, if that `counts`.
    #[inline(always)]
    fn lower_to(&mut self, other: Self, counts: bool) {
        // Few entries come near an extreme, so this branch is predictable where `counts` is not.
        if select(counts, other.low, f64::INFINITY) < self.high {
            self.low = self.low.min(other.low);
            self.computed = self.computed.min(other.computed);
            self.high = self.high.min(other.high);
        }
    }
}

/// For each group, the lowest gradient of a variable that can rise, and minus the highest of one that can fall.
pub struct GroupExtremes(Vec<[Interval; 2]>);

impl GroupExtremes {
    pub fn of(
        n_groups: usize,
        entries: impl Iterator<Item = Entry>,
        sums: &KernelSums<'_>,
        rescaling: f64,
    ) -> Self {
        let mut groups = vec![[Interval::INFINITY; 2]; n_groups];
        entries.for_each(|entry| {
            let gradient = Interval::gradient(&entry, sums, rescaling);
            let [rising, falling] = &mut groups[entry.group as usize];
            rising.lower_to(gradient, entry.value < entry.upper);
            falling.lower_to(gradient.negated(), entry.value > entry.lower);
        });
        Self(groups)
    }

    /// The entries that could hold an extreme of a group that could hold the gap. Of several groups' extremes,
    /// two groups' are always wanted, because they give the thresholds.
    pub fn contenders(
        &self,
        entries: impl Iterator<Item = Entry>,
        sums: &KernelSums<'_>,
        rescaling: f64,
    ) -> Vec<Entry> {
        let least_gap =
            self.0.iter().map(|[rising, falling]| -falling.high - rising.high).fold(0.0, f64::max);
        let mut contenders = Vec::new();
        entries.for_each(|entry| {
            let gradient = Interval::gradient(&entry, sums, rescaling);
            let [rising, falling] = &self.0[entry.group as usize];
            let could_rise = (entry.value < entry.upper) & (gradient.low <= rising.high);
            let could_fall = (entry.value > entry.lower) & (-gradient.high <= falling.high);
            if (could_rise | could_fall) && (self.0.len() <= 2 || self.could_exceed(entry.group, least_gap)) {
                contenders.push(entry);
            }
        });
        contenders
    }

    pub fn gap(&self) -> f64 {
        self.0.iter().map(|[rising, falling]| -falling.computed - rising.computed).fold(0.0, f64::max)
    }

    /// The most that the gap can be.
    pub fn gap_bound(&self) -> f64 {
        let can_move = |[rising, falling]: &&[Interval; 2]| rising.low.max(falling.low) < f64::INFINITY;
        self.0.iter().filter(can_move).map(|[rising, falling]| -falling.low - rising.low).fold(0.0, f64::max)
    }

    /// The same over pairs of two different variables. It is tighter where a gradient is so large that its own
    /// interval is wider than the tolerance, and no other comes near.
    pub fn gap_bound_of_pairs(
        n_groups: usize,
        entries: impl Iterator<Item = Entry>,
        sums: &KernelSums<'_>,
        rescaling: f64,
    ) -> f64 {
        // Each entry is paired with the extremes of those before it.
        let mut lowest_rising = vec![f64::INFINITY; n_groups];
        let mut highest_falling = vec![f64::NEG_INFINITY; n_groups];
        let mut bound = 0.0f64;
        entries.for_each(|entry| {
            let gradient = Interval::gradient(&entry, sums, rescaling);
            let rising = if entry.value < entry.upper { gradient.low } else { f64::INFINITY };
            let falling = if entry.value > entry.lower { gradient.high } else { f64::NEG_INFINITY };
            let group = entry.group as usize;
            bound = bound.max(highest_falling[group] - rising).max(falling - lowest_rising[group]);
            lowest_rising[group] = lowest_rising[group].min(rising);
            highest_falling[group] = highest_falling[group].max(falling);
        });
        bound
    }

    /// `tol` in the problem's unit.
    pub fn tolerance(&self, tol: f64, unit: Unit) -> f64 {
        let unit = match unit {
            Unit::Fixed(unit) => unit,
            Unit::Margin => {
                let min_up = [0, 1].map(|group| self.0[group][0].computed);
                let max_low = [0, 1].map(|group| -self.0[group][1].computed);
                // A threshold may lie anywhere between its group's extremes.
                Extremes { min_up, max_low }.margin() - self.gap()
            }
        };
        tol * unit.min(1.0)
    }

    fn could_exceed(&self, group: u32, gap: f64) -> bool {
        let [rising, falling] = &self.0[group as usize];
        -falling.low - rising.low >= gap
    }
}
