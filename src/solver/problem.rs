//! The dual QP as plain data, and its solution.

use crate::numeric::double_double::CompensatedSum;

/// Minimise `½ Σᵢⱼ βᵢ βⱼ K(sampleᵢ, sampleⱼ) + Σᵢ linearᵢ βᵢ`, with each `β` within its bounds and the
/// sum of each group fixed.
///
/// A label's sign is part of its variable, so the quadratic term is the bare kernel.
#[derive(Clone, Debug)]
pub struct Problem {
    pub variables: Vec<Variable>,
    pub sums: [f64; 2],
    pub unit: Unit,
    /// As in regression, each rising variable is followed by a falling one, and the model holds only their sum.
    pub is_paired: bool,
    /// The model holds each coefficient times a factor.
    pub is_rescaled: bool,
}

/// The bounds hold zero between them. With both at zero a variable takes no part, yet gets its output.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub sample: u32,
    /// 0 or 1.
    pub group: u8,
    pub linear: f64,
    pub lower: f64,
    pub upper: f64,
}

/// The size that a user's score of 1 has in this problem. The tolerance shrinks with it, and never grows.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Fixed(f64),
    /// Half the distance between the two groups' thresholds, as in nu-SVC.
    Margin,
}

/// Values of the variables, which need not be feasible.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub beta: Vec<f64>,
    /// For each variable, its sample's row of the kernel times the values. NaN where it is not known.
    pub kernel_sums: Vec<f64>,
    /// A bound on the error of each output.
    pub error_bounds: Vec<f64>,
}

impl Point {
    /// The same values, within the bounds and with the sums of this problem.
    pub fn feasible_values(&self, problem: &Problem) -> Vec<f64> {
        problem.nearest_feasible(&self.beta, |at| self.kernel_sums[at] + problem.variables[at].linear)
    }

    pub fn origin(n_variables: usize) -> Self {
        let zeros = || vec![0.0; n_variables];
        Self { beta: zeros(), kernel_sums: zeros(), error_bounds: zeros() }
    }

    /// Values whose outputs are not known.
    pub fn at(beta: Vec<f64>) -> Self {
        Self { kernel_sums: vec![f64::NAN; beta.len()], error_bounds: vec![0.0; beta.len()], beta }
    }

    /// The same values, for another kernel.
    pub fn without_kernel_sums(self) -> Self {
        Self::at(self.beta)
    }

    /// The bounds leave out the rounding of this step, which a solver adds to those of any start.
    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |numbers: &[f64]| numbers.iter().map(|number| number * factor).collect();
        Self {
            beta: scale(&self.beta),
            kernel_sums: scale(&self.kernel_sums),
            error_bounds: scale(&self.error_bounds),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Solution {
    pub point: Point,
    pub optimality: super::Optimality,
    pub status: super::Status,
    /// That of the values as the model will hold them.
    pub kkt_gap: f64,
    pub stats: SolverStats,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SolverStats {
    pub iterations: u64,
    pub rounds: u64,
    /// Seconds in which the problem kept only one thread busy.
    pub serial_seconds: f64,
    /// Whether the certificate found a kernel sum outside its error bound, and so computed them all again.
    pub found_bound_broken: bool,
}

impl SolverStats {
    /// Adds the effort of an earlier solve, whose iterations this one started from.
    pub fn include(&mut self, earlier: &Self) {
        self.rounds += earlier.rounds;
        self.serial_seconds += earlier.serial_seconds;
        self.found_bound_broken |= earlier.found_bound_broken;
    }
}

/// How far a group's values are from the sum that they must have.
#[derive(Clone, Copy)]
pub struct GroupSum {
    excess: CompensatedSum,
    size: f64,
}

impl GroupSum {
    pub fn new(required: f64) -> Self {
        let mut group = Self { excess: CompensatedSum::default(), size: 0.0 };
        group.add(-required);
        group
    }

    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        self.excess.add(value);
        self.size += value.abs();
    }

    pub fn missing(&self) -> f64 {
        -self.excess.total().high
    }

    /// A shortfall up to this is rounding, as when `nu` times the rows is a whole number in decimal only.
    pub fn negligible(&self) -> f64 {
        1e-13 * self.size
    }
}

impl Problem {
    /// Whether the values are within their bounds, and give each group its sum.
    pub fn is_feasible(&self, beta: &[f64]) -> bool {
        let mut totals = self.sums.map(GroupSum::new);
        let mut is_within_bounds = true;
        for (variable, &value) in self.variables.iter().zip(beta).filter(|&(_, &value)| value != 0.0) {
            is_within_bounds &= (variable.lower <= value) & (value <= variable.upper);
            totals[usize::from(variable.group)].add(value);
        }
        is_within_bounds && totals.iter().all(|total| total.missing().abs() <= total.negligible())
    }

    /// Clips the values to their bounds, then mends each group's sum with the variables that suit it
    /// best: free ones first, then by gradient, or from the origin in order.
    pub fn nearest_feasible(&self, start: &[f64], gradient: impl Fn(usize) -> f64) -> Vec<f64> {
        let clip = |(variable, value): (&Variable, &f64)| value.clamp(variable.lower, variable.upper);
        let mut beta: Vec<f64> = self.variables.iter().zip(start).map(clip).collect();
        let is_warm = start.iter().any(|&value| value != 0.0);
        for (group, sum) in (0..).zip(self.sums) {
            let members = (0..beta.len()).filter(|&at| self.variables[at].group == group);
            let mut total = GroupSum::new(sum);
            members.clone().for_each(|at| total.add(beta[at]));
            let mut missing = total.missing();
            let negligible = total.negligible() / 2.0;
            if missing.abs() <= negligible {
                continue;
            }
            let rank = |at: usize| {
                let variable = &self.variables[at];
                (!variable.is_free(beta[at]), if is_warm { gradient(at) * missing.signum() } else { 0.0 })
            };
            let mut members: Vec<((bool, f64), usize)> = members.map(|at| (rank(at), at)).collect();
            members.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            for (_, at) in members {
                let before = beta[at];
                beta[at] = self.variables[at].snap(before + missing, negligible);
                missing -= beta[at] - before;
                if missing.abs() <= negligible {
                    break;
                }
            }
        }
        beta
    }

    /// Whether the groups' sums only limit the sizes of the pairs' coefficients, as in nu-SVR.
    pub fn limits_its_pairs(&self) -> bool {
        self.is_paired && self.sums[0] != 0.0
    }

    /// Cancels the two values of each pair against each other, as the model's one coefficient does. Returns whether
    /// that leaves the groups short of their sums. Nu-SVR's tube then has no width, and its two groups are one,
    /// with a sum of zero.
    pub fn cancel_pairs(&self, beta: &mut [f64]) -> bool {
        if !self.is_paired {
            return false;
        }
        let mut cancelled = 0.0;
        for [rising, falling] in beta.as_chunks_mut().0 {
            let coefficient = *rising + *falling;
            cancelled += rising.min(-*falling);
            *rising = coefficient.max(0.0);
            *falling = coefficient.min(0.0);
        }
        self.limits_its_pairs() && cancelled > GroupSum::new(self.sums[0]).negligible()
    }
}

impl Variable {
    pub fn is_free(&self, value: f64) -> bool {
        self.lower < value && value < self.upper
    }

    /// `value + change`, which is exactly a bound if the change takes up all the room that way.
    pub fn moved(&self, value: f64, change: f64) -> f64 {
        if change >= self.upper - value {
            self.upper
        } else if change <= self.lower - value {
            self.lower
        } else {
            (value + change).clamp(self.lower, self.upper)
        }
    }

    /// The value, or a bound that it is past or within `slack` of.
    pub fn snap(&self, value: f64, slack: f64) -> f64 {
        let (below, above) = (value - self.lower, self.upper - value);
        match below.min(above) <= slack {
            true if below < above => self.lower,
            true => self.upper,
            false => value,
        }
    }
}
