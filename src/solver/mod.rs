//! Solves a dual QP. It knows no device and no kernel formula, only a [`KernelMatrix`].

mod decomposition;
mod duplicates;
mod interior_point;
pub(crate) mod joint;
mod optimality;
mod primal;
mod problem;
#[cfg(test)]
mod tests;
mod watch;

pub(crate) use decomposition::Cholesky;
use duplicates::Merged;
pub(crate) use optimality::{Extremes, Optimality};
pub(crate) use problem::{Effort, Point, Problem, Solution, Unit, Variable};
pub(crate) use watch::Watch;
pub use watch::{Observer, Progress, Status};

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

/// When to stop.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub tol: f64,
    pub max_iterations: u64,
    pub watch: &'a Watch,
}

impl Solver {
    /// Refuses a problem that is too large, before any work is done.
    pub(crate) fn check_size(self, n_variables: usize) -> Result<()> {
        if self == Self::Clarabel { interior_point::check_size(n_variables) } else { Ok(()) }
    }

    /// Every method ends in the decomposition loop, which puts values exactly on their bounds and
    /// certifies the gap. The others bring it a start that is close.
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
        let (start, iterations) = match (self, matrix.features()) {
            (Self::Clarabel, _) => interior_point::approach(&merged.problem, matrix, limits)?,
            (Self::Decomposition, Some(features)) => {
                primal::approach(&merged.problem, features, start, limits)?
            }
            (Self::Decomposition, None) => (start, 0),
        };
        let solution = decomposition::solve(
            &merged.problem,
            matrix,
            (&start, iterations),
            self == Self::Clarabel,
            limits,
        )?;
        limits.watch.finish_one();
        Ok(merged.spread(solution))
    }
}
