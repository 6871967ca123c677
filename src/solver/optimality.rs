//! The KKT conditions, and how far a point is from meeting them.
//!
//! With `g = Kβ + linear`, `I_up = {i : βᵢ < upperᵢ}` and `I_low = {i : βᵢ > lowerᵢ}`, a feasible point is optimal if
//! `max(g over I_low) ≤ min(g over I_up)` in each group. The KKT gap is the largest violation of that (Keerthi and
//! others, 2001). It is LIBSVM's `m(α) - M(α)`.

use std::hint::select_unpredictable as select;

use super::problem::{Unit, Variable};
use crate::shards::Sets;

/// Nu-SVC with this margin is like a C of 100,000. A thinner one is as good as none, and chasing it would never end.
pub const THINNEST_MARGIN: f64 = 1e-5;

/// Each group's extreme gradients. An extreme over an empty set is infinite.
#[derive(Clone, Copy, Debug)]
pub struct Extremes {
    /// The minimum over `I_up`, which is LIBSVM's `-m(α)`.
    pub min_up: [f64; 2],
    /// The maximum over `I_low`, which is LIBSVM's `-M(α)`.
    pub max_low: [f64; 2],
}

/// A variable's *key* in a set is `sign` times its gradient, so that the worst violator has the lowest.
pub struct ViolatedSet {
    /// As in [`Sets::bits`].
    pub bit: u8,
    pub sign: f64,
    /// A variable whose key is below this makes a violating pair with the other set's extreme.
    pub opposite_key: f64,
}

impl Extremes {
    pub const EMPTY: Self = Self { min_up: [f64::INFINITY; 2], max_low: [f64::NEG_INFINITY; 2] };

    #[inline(always)]
    pub fn include(&mut self, group: u8, sets: Sets, gradient: f64) {
        let group = usize::from(group & 1);
        // New extremes are rare, so the two branches are predictable where membership of the sets is not.
        let if_up = select(sets.up, gradient, f64::INFINITY);
        let if_low = select(sets.low, gradient, f64::NEG_INFINITY);
        if if_up < self.min_up[group] {
            self.min_up[group] = if_up;
        }
        if if_low > self.max_low[group] {
            self.max_low[group] = if_low;
        }
    }

    /// One group's violation, which is negative if it has none.
    pub fn group_gap(&self, group: usize) -> f64 {
        self.max_low[group] - self.min_up[group]
    }

    pub fn gap(&self) -> f64 {
        self.group_gap(0).max(self.group_gap(1)).max(0.0)
    }

    /// `I_up` and `I_low` of each group that has a gap.
    pub fn violated_sets(&self) -> impl Iterator<Item = ViolatedSet> {
        (0..2).filter(|&group| self.min_up[group] < self.max_low[group]).flat_map(|group| {
            let up = ViolatedSet { bit: 1 << (2 * group), sign: 1.0, opposite_key: self.max_low[group] };
            let low = ViolatedSet { bit: 2 << (2 * group), sign: -1.0, opposite_key: -self.min_up[group] };
            [up, low]
        })
    }

    /// The midpoint of the group's extremes, or the only one that it has.
    pub fn midpoint(&self, group: usize) -> f64 {
        let min_up = self.min_up[group];
        let max_low = self.max_low[group];
        let choices = [min_up / 2.0 + max_low / 2.0, min_up, max_low];
        choices.into_iter().find(|choice| choice.is_finite()).unwrap_or(0.0)
    }

    /// Nu-SVC's margin `ρ`: half the distance between the two groups' midpoints.
    pub fn margin(&self) -> f64 {
        (self.midpoint(0) - self.midpoint(1)) / 2.0
    }

    /// The gap at which to stop.
    pub fn tolerance(&self, tol: f64, unit: Unit) -> f64 {
        match unit {
            Unit::Fixed(unit) => tol * unit.min(1.0),
            Unit::Margin => tol * self.margin().clamp(THINNEST_MARGIN, 1.0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Optimality {
    pub extremes: Extremes,
    /// The multiplier of each group's sum, LIBSVM's `ρ`: the mean gradient of its free variables, or else the
    /// midpoint of its extremes.
    pub thresholds: [f64; 2],
    /// The value that the problem minimises.
    pub objective: f64,
    /// The primal objective plus `objective`.
    pub duality_gap: f64,
}

impl Optimality {
    pub fn of(variables: &[Variable], beta: &[f64], kernel_sums: &[f64]) -> Self {
        let entries = || {
            let entries = variables.iter().zip(beta).zip(kernel_sums);
            entries.map(|((variable, &beta), kernel_sum)| (variable, beta, kernel_sum + variable.linear))
        };
        let mut extremes = Extremes::EMPTY;
        let mut n_free = [0.0; 2];
        let mut free_gradients = [0.0; 2];
        for (variable, beta, gradient) in entries() {
            extremes.include(variable.group, variable.sets(beta), gradient);
            if variable.is_free(beta) {
                n_free[usize::from(variable.group)] += 1.0;
                free_gradients[usize::from(variable.group)] += gradient;
            }
        }
        let thresholds = [0, 1].map(|group| {
            if n_free[group] > 0.0 { free_gradients[group] / n_free[group] } else { extremes.midpoint(group) }
        });

        // With r = g - threshold, the duality gap is Σ r (β - β*), where β* minimises r β within the bounds.
        let mut objective = 0.0;
        let mut duality_gap = 0.0;
        for (variable, beta, gradient) in entries() {
            objective += beta * (gradient + variable.linear) / 2.0;
            let reduced_gradient = gradient - thresholds[usize::from(variable.group)];
            let minimiser = select(reduced_gradient > 0.0, variable.lower, variable.upper);
            // An infinite bound stands for a hard constraint in the primal, which has no loss term.
            let minimiser = if minimiser.is_finite() { minimiser } else { 0.0 };
            duality_gap += reduced_gradient * (beta - minimiser);
        }
        Self { extremes, thresholds, objective, duality_gap }
    }
}
