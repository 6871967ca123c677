//! The proximal point iteration, and its start from a subsample.

use super::crammer_singer::CrammerSingerLagrangian;
use super::lagrangian::AugmentedLagrangian;
use super::newton::NewtonSolver;
use super::standard::StandardLagrangian;
use crate::error::Result;
use crate::matrix::LinearFeatures;
use crate::solver::monitor::Limits;
use crate::solver::problem::{CrammerSingerProblem, Problem, Variable};
use crate::solver::solution::{Point, Start};

/// Most problems take some 40 Newton steps. Decomposition finishes any that take more than this.
const MAX_STEPS: u64 = 300;
/// The factor on `σ` from one subproblem to the next. A larger one means fewer subproblems, with more steps each.
const SIGMA_FACTOR: f64 = 4.0;
/// A subsample has one variable in so many.
const SUBSAMPLE_STRIDE: usize = 8;

/// A point near the optimum. Its iterations are Newton steps.
pub fn initialise(
    problem: &Problem,
    features: &dyn LinearFeatures,
    start: Point,
    limits: Limits<'_>,
) -> Result<Start> {
    let mut ssnal = Ssnal { features, limits, n_steps: 0 };
    let warm_start = if start.is_origin() { None } else { Some(&start) };
    let lagrangian = ssnal.first_subproblem(problem, warm_start)?;
    let point = match ssnal.iterate(lagrangian, Target::Optimum)? {
        Some(solved) => Point::at(solved.into_beta()),
        None => start,
    };
    Ok(Start::new(point, ssnal.n_steps))
}

/// A feasible `β` near the optimum, row by row, unless it overflowed. It comes with the Newton steps taken.
pub fn initialise_crammer_singer(
    problem: &CrammerSingerProblem,
    features: &dyn LinearFeatures,
    limits: Limits<'_>,
) -> Result<(Option<Vec<f64>>, u64)> {
    let mut ssnal = Ssnal { features, limits, n_steps: 0 };
    let solved = ssnal.iterate(CrammerSingerLagrangian::new(problem, features), Target::Optimum)?;
    Ok((solved.map(|solved| solved.beta), ssnal.n_steps))
}

/// How far to go.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Optimum,
    /// Only until a subproblem's solution has fewer free variables than this.
    FewerFreeThan(usize),
}

struct Ssnal<'a> {
    features: &'a dyn LinearFeatures,
    limits: Limits<'a>,
    n_steps: u64,
}

impl<'a> Ssnal<'a> {
    /// Starts from the solution for a subsample, if that has several variables for each unknown. Once C has changed,
    /// a subsample's `w` is nearer than a warm start's.
    fn first_subproblem<'p>(
        &mut self,
        problem: &'p Problem,
        warm_start: Option<&Point>,
    ) -> Result<StandardLagrangian<'p>>
    where
        'a: 'p,
    {
        let n_variables = problem.variables.len();
        let n_features = self.features.n_features();
        if n_variables / SUBSAMPLE_STRIDE >= (8 * n_features).max(1000) {
            let smaller = subsample(problem);
            // The sampling error blurs the margin by about this many rows, so a narrower width is no better.
            let n_blurred = (n_features * smaller.variables.len()).isqrt();
            let lagrangian = self.first_subproblem(&smaller, None)?;
            if let Some(rough) = self.iterate(lagrangian, Target::FewerFreeThan(n_blurred))? {
                return Ok(StandardLagrangian::following(problem, self.features, &rough, warm_start));
            }
        }
        let beta = warm_start.unwrap_or(&Point::origin(n_variables)).feasible_beta(problem);
        Ok(StandardLagrangian::centred_on(problem, self.features, beta))
    }

    /// Solves one subproblem after another. The result is `None` if the numbers overflow.
    fn iterate<L: AugmentedLagrangian>(&mut self, mut lagrangian: L, target: Target) -> Result<Option<L>> {
        let Limits { tol, max_iterations, monitor } = self.limits;
        let last_step = max_iterations.min(self.n_steps + MAX_STEPS);
        let violation_goal = tol / 4.0;
        let mut newton = NewtonSolver::new();
        let mut has_solved_subproblem = false;
        while self.n_steps < last_step
            && !monitor.is_out_of_time(has_solved_subproblem && target == Target::Optimum)
        {
            let direction = newton.direction(&lagrangian, monitor)?;
            let largest_change = lagrangian.advance(&direction);
            let violation = lagrangian.violation();
            self.n_steps += 1;
            monitor.report(1, violation)?;
            if !(largest_change + violation).is_finite() {
                return Ok(None);
            }

            // A subproblem is solved once a step moves no reduced gradient by much of the smoothing width.
            let width = lagrangian.smoothing_width();
            let is_last = violation <= violation_goal;
            let negligible_change = if is_last { 0.1 * tol.min(width) } else { 0.3 * width };
            if largest_change > negligible_change {
                continue;
            }
            let has_reached_target = match target {
                Target::Optimum => is_last,
                Target::FewerFreeThan(count) => is_last || lagrangian.free_directions().len() < count,
            };
            if !has_reached_target {
                has_solved_subproblem = true;
                lagrangian.recentre(if width > tol { SIGMA_FACTOR } else { 1.0 });
                continue;
            }
            if target != Target::Optimum {
                return Ok(Some(lagrangian));
            }
            lagrangian.unshrink();
            if lagrangian.violation() <= violation_goal {
                return Ok(Some(lagrangian));
            }
        }
        // Between two subproblems' solutions, β makes a poor model.
        if has_solved_subproblem {
            lagrangian.roll_back();
        }
        Ok(Some(lagrangian))
    }
}

/// A stratified subsample, in which each group's positive and negative variables are strata. A stratum's bounds
/// widen to their former total, so that the groups' sums can still be met.
fn subsample(problem: &Problem) -> Problem {
    let stratum = |variable: &Variable| 2 * usize::from(variable.group) + usize::from(variable.upper > 0.0);
    let mut counts = [0; 4];
    let mut total_ranges = [0.0; 4];
    let mut kept_ranges = [0.0; 4];
    let mut variables = Vec::new();
    for variable in problem.variables.iter().filter(|variable| variable.lower < variable.upper) {
        let stratum = stratum(variable);
        let range = variable.upper - variable.lower;
        if counts[stratum] % SUBSAMPLE_STRIDE == 0 {
            variables.push(*variable);
            kept_ranges[stratum] += range;
        }
        counts[stratum] += 1;
        total_ranges[stratum] += range;
    }
    for variable in &mut variables {
        let factor = total_ranges[stratum(variable)] / kept_ranges[stratum(variable)];
        variable.lower *= factor;
        variable.upper *= factor;
    }
    Problem { variables, ..*problem }
}
