//! Tests and restores a problem's constraints: `lower ≤ β ≤ upper`, and the sum of each group.

use super::problem::Problem;
use crate::numeric::double_double::CompensatedSum;

/// A group's sum may be off by this share of `Σ|β|`. That much is rounding, as when `nu` times the rows is a whole
/// number only in decimal.
const SUM_TOLERANCE: f64 = 1e-13;

/// Compares a group's values with the sum that they must have.
#[derive(Clone, Copy)]
pub struct GroupSum {
    /// `Σβ - required`
    excess: CompensatedSum,
    /// `Σ|β| + |required|`
    magnitude: f64,
}

impl GroupSum {
    pub fn new(required: f64) -> Self {
        let mut group = Self { excess: CompensatedSum::default(), magnitude: 0.0 };
        group.add(-required);
        group
    }

    #[inline(always)]
    pub fn add(&mut self, beta: f64) {
        self.excess.add(beta);
        self.magnitude += beta.abs();
    }

    pub fn shortfall(&self) -> f64 {
        -self.excess.total().high
    }

    /// The largest shortfall, either way, that counts as none.
    pub fn tolerance(&self) -> f64 {
        SUM_TOLERANCE * self.magnitude
    }
}

pub fn is_feasible(problem: &Problem, beta: &[f64]) -> bool {
    let mut groups = problem.group_sums.map(GroupSum::new);
    let mut is_within_bounds = true;
    for (variable, &beta) in problem.variables.iter().zip(beta).filter(|&(_, &beta)| beta != 0.0) {
        is_within_bounds &= (variable.lower <= beta) & (beta <= variable.upper);
        groups[usize::from(variable.group)].add(beta);
    }
    is_within_bounds && groups.iter().all(|group| group.shortfall().abs() <= group.tolerance())
}

/// Clips `start` to its bounds, then makes up each group's shortfall. Free variables move first, and of those the
/// ones whose gradient gains most. From the origin, variables fill in order, as LIBSVM's do.
pub fn nearest_feasible(problem: &Problem, start: &[f64], gradient: impl Fn(usize) -> f64) -> Vec<f64> {
    let variables = &problem.variables;
    let is_origin = start.iter().all(|&beta| beta == 0.0);
    let mut beta: Vec<f64> = variables
        .iter()
        .zip(start)
        .map(|(variable, beta)| beta.clamp(variable.lower, variable.upper))
        .collect();
    for (group, required) in (0..).zip(problem.group_sums) {
        let members = (0..variables.len()).filter(|&at| variables[at].group == group);
        let mut sum = GroupSum::new(required);
        members.clone().for_each(|at| sum.add(beta[at]));
        let mut shortfall = sum.shortfall();
        let tolerance = sum.tolerance() / 2.0;
        if shortfall.abs() <= tolerance {
            continue;
        }

        let describe = |at: usize| Mover {
            at,
            is_at_bound: !variables[at].is_free(beta[at]),
            cost: if is_origin { 0.0 } else { gradient(at) * shortfall.signum() },
        };
        let mut movers: Vec<Mover> = members.map(describe).collect();
        movers.sort_by(|a, b| a.is_at_bound.cmp(&b.is_at_bound).then(a.cost.total_cmp(&b.cost)));
        for Mover { at, .. } in movers {
            let before = beta[at];
            beta[at] = variables[at].snap(before + shortfall, tolerance);
            shortfall -= beta[at] - before;
            if shortfall.abs() <= tolerance {
                break;
            }
        }
    }
    beta
}

/// A variable that could make up a shortfall.
struct Mover {
    at: usize,
    is_at_bound: bool,
    /// The objective's rate of change as it does so.
    cost: f64,
}

/// Replaces each pair `(β⁺, β⁻)` by `(max(s, 0), min(s, 0))` with `s = β⁺ + β⁻`, which is all that the model's one
/// coefficient keeps. Returns whether that leaves the groups short of their sums. Nu-SVR's tube then has no width,
/// and its two groups are one, with a sum of zero.
pub fn cancel_pairs(problem: &Problem, beta: &mut [f64]) -> bool {
    if !problem.is_paired {
        return false;
    }
    let mut cancelled = 0.0;
    for [positive, negative] in beta.as_chunks_mut().0 {
        let coefficient = *positive + *negative;
        cancelled += positive.min(-*negative);
        *positive = coefficient.max(0.0);
        *negative = coefficient.min(0.0);
    }
    problem.limits_its_pairs() && cancelled > GroupSum::new(problem.group_sums[0]).tolerance()
}
