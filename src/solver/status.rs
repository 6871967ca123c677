//! The ways in which a solve can end.

use crate::choice::choice;
use crate::error::Error;

choice! {
    /// How a fit ended. A model is usable whatever its status.
    #[derive(PartialOrd, Ord)]
    Status as "status" {
        /// The coefficients are feasible, and their KKT gap is certified to be at most `tol`.
        Converged = "converged",
        /// The problem is too ill-conditioned for float64 to reach `tol`. Scaling the features or lowering C would help, or in nu-SVC raising nu.
        Stalled = "stalled",
        /// The iteration limit was reached.
        IterationLimit = "iteration-limit",
        /// The time limit was reached. The report's gap and objectives are then estimates.
        TimeLimit = "time-limit",
        /// The model came from a LIBSVM file, which does not say. The rest of the report is empty.
        Unknown = "unknown",
        /// A search's trial gave no model, and its `failure` says why. No model has this status.
        Failed = "failed",
    }
}

/// Why a solve has no answer.
#[derive(Debug)]
pub enum Failure {
    /// Some variables have no bound, and the objective falls without end.
    Unbounded,
    /// The solution is too large for float64.
    Overflow,
    /// A device failed, the call was cancelled, or the method does not suit the problem.
    Error(Error),
}

/// What ends the decomposition loop from within one of its steps.
#[derive(Debug)]
pub enum Stop {
    /// The point so far is the answer.
    TimeLimit,
    Failed(Failure),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}
