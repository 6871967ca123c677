//! Solves and certifies a tiny C-SVC from its whole kernel matrix in float64.
//!
//! A model of a thousand classes has half a million such problems. Setting up the decomposition loop for each would take
//! three times as long as this does.

use super::block::Block;
use super::block_solver;
use crate::matrix::KernelMatrix;
use crate::numeric::simd::{Aligned, Precision, Values};
use crate::solver::decomposition::BlockLimits;
use crate::solver::feasibility::is_feasible;
use crate::solver::kernel_sums::double_bound;
use crate::solver::monitor::Limits;
use crate::solver::optimality::Optimality;
use crate::solver::problem::{Problem, Unit};
use crate::solver::solution::{Point, Solution, SolverStats};
use crate::solver::status::{Failure, Status};
use crate::tuning::solver::LARGEST_TINY_PROBLEM;

/// It aims for this share of the tolerance, which leaves room for the error bounds.
const SHARE_OF_TOLERANCE: f64 = 0.7;
/// A problem that takes more steps than this is left to the decomposition loop.
const STEPS_PER_VARIABLE: u64 = 50;

/// The certified solution, from the origin. `None` if the problem is of another kind or too hard.
pub fn solve(
    problem: &Problem,
    matrix: &dyn KernelMatrix,
    limits: Limits<'_>,
) -> Result<Option<Solution>, Failure> {
    let variables = &problem.variables;
    let size = variables.len();
    // The model then holds β as it is, and the origin is feasible.
    let is_plain = !problem.is_paired && !problem.is_rescaled && problem.group_sums == [0.0; 2];
    let Unit::Fixed(unit) = problem.unit else { return Ok(None) };
    if size > LARGEST_TINY_PROBLEM || !is_plain || limits.monitor.is_out_of_time(true) {
        return Ok(None);
    }
    let samples: Vec<u32> = variables.iter().map(|variable| variable.sample).collect();
    let Some(rows) = matrix.at_columns(&samples) else { return Ok(None) };
    let gradient = Aligned::collect(variables.iter().map(|variable| variable.linear), 0.0);
    let mut kernel = Aligned::zeros(size * gradient.len());
    rows.write(&samples, Values::Double(&mut kernel), gradient.len())?;

    let mut block = Block::new(variables, vec![0.0; size], gradient);
    block.add_rows(0..size, &kernel);
    let tolerance = limits.tol * unit.min(1.0);
    let max_steps = limits.max_iterations.min(STEPS_PER_VARIABLE * size as u64);
    let steps = block_solver::solve(
        &mut block,
        BlockLimits { gap: SHARE_OF_TOLERANCE * tolerance, steps: max_steps },
    )
    .smo;

    // The certificate's sums are fresh, and owe nothing to the gradient that the steps kept.
    let support: Vec<(usize, f64)> =
        block.beta.iter().copied().enumerate().filter(|&(_, beta)| beta != 0.0).collect();
    let mut kernel_sums = block.effects(&support);
    kernel_sums.truncate(size);
    let mass: f64 = support.iter().map(|&(at, beta)| beta.abs() * matrix.rounding(samples[at]).scale).sum();
    let error_bounds =
        samples.iter().map(|&sample| double_bound(matrix.rounding(sample), size, mass)).collect();
    let point = Point { beta: block.beta, kernel_sums, error_bounds };
    let optimality = Optimality::of(variables, &point.beta, &point.kernel_sums);
    let kkt_gap = optimality.extremes.gap();
    limits.monitor.report(steps, kkt_gap)?;

    let is_certified = optimality.objective.is_finite()
        && is_feasible(problem, &point.beta)
        && kkt_gap + 2.0 * largest_gradient_error(problem, &point) <= tolerance;
    let stats = SolverStats { iterations: steps, rounds: 1, ..SolverStats::default() };
    Ok(is_certified.then_some(Solution { point, optimality, status: Status::Converged, kkt_gap, stats }))
}

/// It is NaN if any bound is.
fn largest_gradient_error(problem: &Problem, point: &Point) -> f64 {
    let mut largest = 0.0f64;
    for ((variable, sum), bound) in problem.variables.iter().zip(&point.kernel_sums).zip(&point.error_bounds)
    {
        // The linear term, the gradient and the gap are each rounded once more.
        let error = bound + 4.0 * Precision::Double.roundoff() * (sum.abs() + variable.linear.abs());
        if error > largest || error.is_nan() {
            largest = error;
        }
    }
    largest
}
