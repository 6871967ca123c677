//! Nu-SVR, whose tube may have no width.
//!
//! Its groups' sums really state an upper limit, `Σ|β| ≤ CνW`. Where that is not reached, pairs of variables fill the
//! sums, and hold a small coefficient as the difference of two large values. That costs digits, so a hard problem of
//! this kind is solved as epsilon-SVR with an epsilon of zero.

use super::qp::StandardQp;
use crate::matrix::KernelMatrix;
use crate::solver::duplicates::MergedProblem;
use crate::solver::feasibility::cancel_pairs;
use crate::solver::monitor::Limits;
use crate::solver::problem::{Problem, Variable};
use crate::solver::solution::{Point, Solution, Start};
use crate::solver::status::{Failure, Status};

pub fn solve(
    merged: &MergedProblem<'_>,
    matrix: &mut dyn KernelMatrix,
    start: Start,
    limits: Limits<'_>,
) -> Result<Solution, Failure> {
    let problem = merged.original;
    // This solve says `Stalled` at once if the certificate rejects a point whose tube has no width.
    let as_given = StandardQp::new(merged, matrix, start, limits).stalling_without_tube().solve()?;
    let mut beta = as_given.point.beta.clone();
    if as_given.status != Status::Stalled || !cancel_pairs(problem, &mut beta) {
        return Ok(as_given);
    }

    let variables = problem.variables.iter().map(|&variable| Variable { group: 0, ..variable }).collect();
    let one_group = Problem { variables, group_sums: [0.0; 2], ..*problem };
    let one_group = MergedProblem::new(&one_group);
    let start = Start::in_float64(one_group.merge_point(Point::at(beta)), as_given.stats.iterations);
    let mut without_tube = StandardQp::new(&one_group, matrix, start, limits).solve()?;
    without_tube.stats.include(&as_given.stats);
    let positive_sum: f64 = without_tube.point.beta.iter().map(|beta| beta.max(0.0)).sum();
    if positive_sum <= problem.group_sums[0] {
        // The two thresholds are the edges of the tube, which coincide.
        without_tube.optimality.thresholds[1] = without_tube.optimality.thresholds[0];
        return Ok(without_tube);
    }

    // The limit binds, so the tube has a width after all.
    let start = Start::in_float64(merged.merge_point(as_given.point), without_tube.stats.iterations);
    let mut resumed = StandardQp::new(merged, matrix, start, limits).solve()?;
    resumed.stats.include(&without_tube.stats);
    Ok(resumed)
}
