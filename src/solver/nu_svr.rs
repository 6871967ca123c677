//! Nu-SVR, whose tube may have no width.
//!
//! Its sums are really an upper limit, `Σ|β| ≤ CνW`. Where that is not reached, pairs of variables fill the sums, and
//! hold a small coefficient as the difference of two large values. That costs digits, so a hard problem of this kind
//! is solved as epsilon-SVR with an epsilon of zero.

use super::decomposition::{self, Start};
use super::duplicates::Merged;
use super::{Limits, Point, Problem, Solution, Status, Variable};
use crate::error::Result;
use crate::matrix::KernelMatrix;

pub fn solve(
    merged: &Merged<'_>,
    matrix: &mut dyn KernelMatrix,
    start: Start,
    limits: Limits<'_>,
) -> Result<Solution> {
    let problem = merged.original;
    let first = decomposition::solve(merged, matrix, start, true, limits)?;
    let mut values = first.point.beta.clone();
    if first.status != Status::Stalled || !problem.cancel_pairs(&mut values) {
        return Ok(first);
    }

    let variables = problem.variables.iter().map(|&variable| Variable { group: 0, ..variable }).collect();
    let without_tube = Problem { variables, sums: [0.0; 2], ..*problem };
    let without_tube = Merged::new(&without_tube);
    let point = without_tube.gather(Point::at(values));
    let start = Start { point, iterations: first.stats.iterations, is_close: true };
    let mut second = decomposition::solve(&without_tube, matrix, start, false, limits)?;
    second.stats.include(&first.stats);
    let rising_sum: f64 = second.point.beta.iter().map(|value| value.max(0.0)).sum();
    if rising_sum <= problem.sums[0] {
        second.optimality.thresholds[1] = second.optimality.thresholds[0];
        return Ok(second);
    }

    // The limit binds, so the tube has a width after all.
    let start =
        Start { point: merged.gather(first.point), iterations: second.stats.iterations, is_close: true };
    let mut third = decomposition::solve(merged, matrix, start, false, limits)?;
    third.stats.include(&second.stats);
    Ok(third)
}
