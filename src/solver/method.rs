//! The choice of method, and the entry point for every problem but Crammer and Singer's.

use super::duplicates::MergedProblem;
use super::interior_point;
use super::linear::{coordinate_descent, ssnal};
use super::monitor::Limits;
use super::problem::Problem;
use super::solution::{Point, Solution, Start};
use super::standard;
use super::status::Failure;
use crate::choice::choice;
use crate::error::Result;
use crate::matrix::KernelMatrix;
use crate::tuning::solver::{
    FEWEST_FEATURES_FOR_DESCENT, LEAST_VARIABLES_FOR_LINEAR_SOLVER, MOST_FEATURES_FOR_SSNAL,
};

choice! {
    /// The method that solves the dual QP.
    Solver as "solver" {
        /// Block decomposition with shrinking, for problems of any size.
        Decomposition = "decomposition",
        /// Clarabel's interior-point method, for convex problems of up to 4,000 variables. Its time is cubic.
        Clarabel = "clarabel",
    }
}

impl Solver {
    /// Refuses a problem that is too large, before any work is done.
    pub(crate) fn check_size(self, n_variables: usize) -> Result<()> {
        match self {
            Self::Decomposition => Ok(()),
            Self::Clarabel => interior_point::check_size(n_variables),
        }
    }

    /// Every method ends in the decomposition loop, which puts variables exactly on their bounds and has the gap
    /// certified. The other methods only bring it a start that is close.
    pub(crate) fn solve(
        self,
        problem: &Problem,
        matrix: &mut dyn KernelMatrix,
        warm_start: Option<Point>,
        limits: Limits<'_>,
    ) -> Result<Solution, Failure> {
        let merged = MergedProblem::new(problem);
        let point = match warm_start {
            Some(point) => merged.merge_point(point),
            None => Point::origin(merged.problem.variables.len()),
        };
        let start = match self {
            Self::Decomposition => improve_if_linear(&merged.problem, matrix, point, limits)?,
            Self::Clarabel => interior_point::initialise(&merged.problem, matrix, limits)?,
        };
        let solution = standard::solve(&merged, matrix, start, limits)?;
        limits.monitor.finish_one();
        Ok(solution)
    }
}

/// With a linear kernel and enough variables, a linear solver takes the point close to the optimum.
fn improve_if_linear(
    problem: &Problem,
    matrix: &dyn KernelMatrix,
    point: Point,
    limits: Limits<'_>,
) -> Result<Start> {
    // Without bounds there are few support vectors or no solution, and decomposition is quick to find either.
    let is_worthwhile =
        problem.variables.len() >= LEAST_VARIABLES_FOR_LINEAR_SOLVER && !problem.has_infinite_bounds();
    let Some(features) = matrix.features().filter(|_| is_worthwhile) else { return Ok(Start::new(point, 0)) };
    let n_features = features.n_features();
    let suits_descent =
        n_features > FEWEST_FEATURES_FOR_DESCENT && n_features as f64 > 2.0 * features.row_cost();
    let Some(stored) = features.stored().filter(|_| suits_descent || n_features > MOST_FEATURES_FOR_SSNAL)
    else {
        return ssnal::initialise(problem, features, point, limits);
    };
    let (start, has_converged) = coordinate_descent::initialise(problem, stored, point, limits)?;
    if has_converged || n_features > MOST_FEATURES_FOR_SSNAL || limits.monitor.is_out_of_time(true) {
        return Ok(start);
    }
    let max_iterations = limits.max_iterations.saturating_sub(start.iterations);
    let closer = ssnal::initialise(problem, features, start.point, Limits { max_iterations, ..limits })?;
    Ok(Start::new(closer.point, start.iterations + closer.iterations))
}
