//! Solves a dual QP. It knows no device and no kernel formula, only a [`KernelMatrix`].

mod active_set;
mod certificate;
pub(crate) mod crammer_singer;
mod decomposition;
mod duplicates;
mod interior_point;
mod kernel_sums;
mod linear;
mod monitor;
mod nu_svr;
mod optimality;
mod problem;
mod refinement;
#[cfg(test)]
mod tests;

use decomposition::Start;
use duplicates::Merged;
pub(crate) use monitor::Monitor;
pub use monitor::{Observer, Progress, Status};
pub(crate) use optimality::{Extremes, Optimality};
pub(crate) use problem::{Point, Problem, Solution, SolverStats, Unit, Variable};

use crate::choice::choice;
use crate::error::Result;
use crate::matrix::KernelMatrix;

choice! {
    /// The method that solves the dual QP.
    Solver as "solver" {
        /// Block decomposition with shrinking, for problems of any size.
        Decomposition = "decomposition",
        /// Clarabel's interior-point method, for convex problems of up to 4,000 variables. Its time is cubic.
        Clarabel = "clarabel",
    }
}

/// Below this many variables, decomposition alone is as quick as a linear kernel's head start.
const WORTH_A_HEAD_START: usize = 1000;
/// Above this many features, rows are nearly orthogonal and most are free, which suits coordinate descent.
const WIDE: usize = 5000;

const OVERFLOW: &str = "the solution overflows float64; scale the features and targets, or lower C";

/// When to stop.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub tol: f64,
    pub max_iterations: u64,
    pub monitor: &'a Monitor,
}

impl Solver {
    /// Refuses a problem that is too large, before any work is done.
    pub(crate) fn check_size(self, n_variables: usize) -> Result<()> {
        if self == Self::Clarabel { interior_point::check_size(n_variables) } else { Ok(()) }
    }

    /// Every method ends in the decomposition loop, which puts values exactly on their bounds and
    /// has the gap certified. The others bring it a start that is close.
    pub(crate) fn solve(
        self,
        problem: &Problem,
        matrix: &mut dyn KernelMatrix,
        start: Option<Point>,
        limits: Limits<'_>,
    ) -> Result<Solution> {
        let merged = Merged::new(problem);
        let start =
            start.map_or_else(|| Point::origin(merged.problem.variables.len()), |start| merged.gather(start));
        let (size, is_hard) = (
            merged.problem.variables.len(),
            problem.variables.iter().any(|variable| variable.upper.is_infinite()),
        );
        // A hard margin has few support vectors or no solution, and decomposition is quick to find either.
        let (point, iterations) =
            match (self, matrix.features().filter(|_| size >= WORTH_A_HEAD_START && !is_hard)) {
                (Self::Clarabel, _) => interior_point::approach(&merged.problem, matrix, limits)?,
                (_, Some(features)) if features.n_features() > WIDE => {
                    linear::coordinate_descent::approach(&merged.problem, features, start, limits)?
                }
                (_, Some(features)) => linear::ssnal::approach(&merged.problem, features, start, limits)?,
                (_, None) => (start, 0),
            };
        let start = Start { point, iterations, is_close: self == Self::Clarabel };
        let solution = if problem.limits_its_pairs() {
            nu_svr::solve(&merged, matrix, start, limits)?
        } else {
            decomposition::solve(&merged, matrix, start, false, limits)?
        };
        limits.monitor.finish_one();
        Ok(solution)
    }
}
