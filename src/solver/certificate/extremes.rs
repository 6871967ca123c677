//! Each group's extreme gradients, as intervals.

use std::hint::select_unpredictable as select;

use super::candidate::Entry;
use crate::numeric::simd::Precision;
use crate::solver::kernel_sums::KernelSums;
use crate::solver::optimality::Extremes;
use crate::solver::problem::Unit;

/// A number as computed, and the ends of the interval that holds its true value.
#[derive(Clone, Copy)]
struct Interval {
    least: f64,
    computed: f64,
    most: f64,
}

impl Interval {
    const INFINITY: Self = Self { least: f64::INFINITY, computed: f64::INFINITY, most: f64::INFINITY };

    /// `rescaling` is the mass of the rounding that the coefficients have still to undergo.
    #[inline(always)]
    fn gradient(entry: &Entry, sums: &KernelSums<'_>, rescaling: f64) -> Self {
        let sum = sums.sum(entry.row, entry.output as usize);
        let computed = sum + entry.linear;
        // The linear term, the gradient, the ends of this interval and the gap are each rounded once.
        let last_roundings = 4.0 * Precision::Double.roundoff() * (sum.abs() + entry.linear.abs());
        let error = sums.bounds[entry.row as usize]
            + rescaling * sums.rounding[entry.row as usize].scale
            + last_roundings;
        if (computed + error).is_finite() {
            Self { least: computed - error, computed, most: computed + error }
        } else {
            Self { least: f64::NEG_INFINITY, computed, most: f64::INFINITY }
        }
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Self { least: -self.most, computed: -self.computed, most: -self.least }
    }

    /// Becomes the minimum of itself and `other`, if that `counts`.
    #[inline(always)]
    fn lower_to(&mut self, other: Self, counts: bool) {
        // Few entries come near an extreme, so this branch is predictable where `counts` is not.
        if select(counts, other.least, f64::INFINITY) < self.most {
            self.least = self.least.min(other.least);
            self.computed = self.computed.min(other.computed);
            self.most = self.most.min(other.most);
        }
    }
}

/// For each group, the least gradient over `I_up`, and minus the greatest over `I_low`. Their sum is minus the gap.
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
            let [up, negated_low] = &mut groups[entry.group as usize];
            up.lower_to(gradient, entry.beta < entry.upper);
            negated_low.lower_to(gradient.negated(), entry.beta > entry.lower);
        });
        Self(groups)
    }

    /// The entries whose intervals reach an extreme of their group. Among many groups, only those that could hold the
    /// largest gap count. Two groups both count, because their extremes give the thresholds.
    pub fn contenders(
        &self,
        entries: impl Iterator<Item = Entry>,
        sums: &KernelSums<'_>,
        rescaling: f64,
    ) -> Vec<Entry> {
        let least_gap =
            self.0.iter().map(|[up, negated_low]| -negated_low.most - up.most).fold(0.0, f64::max);
        let mut contenders = Vec::new();
        entries.for_each(|entry| {
            let gradient = Interval::gradient(&entry, sums, rescaling);
            let [up, negated_low] = &self.0[entry.group as usize];
            let could_be_min_up = (entry.beta < entry.upper) & (gradient.least <= up.most);
            let could_be_max_low = (entry.beta > entry.lower) & (-gradient.most <= negated_low.most);
            if (could_be_min_up | could_be_max_low)
                && (self.0.len() <= 2 || self.could_exceed(entry.group, least_gap))
            {
                contenders.push(entry);
            }
        });
        contenders
    }

    pub fn gap(&self) -> f64 {
        self.0.iter().map(|[up, negated_low]| -negated_low.computed - up.computed).fold(0.0, f64::max)
    }

    /// The most that the gap can be.
    pub fn gap_bound(&self) -> f64 {
        let can_move = |[up, negated_low]: &&[Interval; 2]| up.least.max(negated_low.least) < f64::INFINITY;
        self.0
            .iter()
            .filter(can_move)
            .map(|[up, negated_low]| -negated_low.least - up.least)
            .fold(0.0, f64::max)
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
        let mut min_up = vec![f64::INFINITY; n_groups];
        let mut max_low = vec![f64::NEG_INFINITY; n_groups];
        let mut bound = 0.0f64;
        entries.for_each(|entry| {
            let gradient = Interval::gradient(&entry, sums, rescaling);
            let if_up = if entry.beta < entry.upper { gradient.least } else { f64::INFINITY };
            let if_low = if entry.beta > entry.lower { gradient.most } else { f64::NEG_INFINITY };
            let group = entry.group as usize;
            bound = bound.max(max_low[group] - if_up).max(if_low - min_up[group]);
            min_up[group] = min_up[group].min(if_up);
            max_low[group] = max_low[group].max(if_low);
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
        let [up, negated_low] = &self.0[group as usize];
        -negated_low.least - up.least >= gap
    }
}
