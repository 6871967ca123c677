//! The standard QP, a [`Problem`](super::Problem), as the decomposition loop sees it.

mod active_variables;
mod block;
mod block_solver;
mod neighbourhood;
mod nu_svr;
mod qp;
mod sharded_sums;
mod small_problem;
mod smo;
mod tiny_problem;
mod variables;
mod working_set;

use super::duplicates::MergedProblem;
use super::monitor::Limits;
use super::solution::{Solution, Start};
use super::status::Failure;
use crate::matrix::KernelMatrix;

/// Returns a solution of the original problem, from a start in the merged one.
pub fn solve(
    merged: &MergedProblem<'_>,
    matrix: &mut dyn KernelMatrix,
    start: Start,
    limits: Limits<'_>,
) -> Result<Solution, Failure> {
    if merged.is_unchanged()
        && start.point.is_origin()
        && let Some(solution) = tiny_problem::solve(merged.original, matrix, limits)?
    {
        return Ok(solution);
    }
    if merged.original.limits_its_pairs() {
        nu_svr::solve(merged, matrix, start, limits)
    } else {
        qp::StandardQp::new(merged, matrix, start, limits).solve()
    }
}
