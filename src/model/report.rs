//! What a fit did, and how good its answer is.

use serde::{Deserialize, Deserializer, Serialize};

use crate::backend::Usage;
use crate::solver::Status;

/// What a fit did. Over several machines, the status and the gap are the worst, and the rest are sums.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// How the fit ended. After [`Status::TimeLimit`], the gap and the two objectives are only estimates, because
    /// there was no time to bring every gradient up to date.
    pub status: Status,
    /// The largest violation of the optimality conditions, in float64: LIBSVM's stopping measure.
    #[serde(deserialize_with = "nan_if_null")]
    pub kkt_gap: f64,
    /// `½ |w|²` plus the loss. It is never below the dual objective, and the optimum lies between them.
    #[serde(deserialize_with = "nan_if_null")]
    pub primal_objective: f64,
    /// The dual objective, as a maximum. LIBSVM prints its negative.
    #[serde(deserialize_with = "nan_if_null")]
    pub dual_objective: f64,
    /// In regression, half the tube's width in the target's units: `epsilon`, or what `nu` made it.
    pub tube: Option<f64>,
    /// Solver steps.
    pub iterations: u64,
    /// Working sets solved.
    pub rounds: u64,
    /// The most shards that held one machine's gradient at once: parts of the rows on the CPU, on GPUs or on workers.
    #[serde(default)]
    pub shards: usize,
    /// The device, and the work done on it.
    #[serde(flatten)]
    pub usage: Usage,
    /// Whatever the user should know about this model, such as that it stopped early.
    pub warnings: Vec<String>,
    /// The time that the fit took. It is not saved, so that equal fits give equal files.
    #[serde(skip)]
    pub seconds: f64,
    /// The time of the decomposition loop's host work that nothing overlapped: all of it but computing kernel values,
    /// scanning shards, and whatever ran beside those or beside a device. It is not saved.
    #[serde(skip)]
    pub serial_seconds: f64,
}

/// JSON writes a number that is not finite as null.
fn nan_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or(f64::NAN))
}

impl Report {
    /// The report of a model from a LIBSVM file, which says nothing of its fit.
    pub(crate) fn imported() -> Self {
        Self { status: Status::Unknown, ..Self::default() }
    }

    /// Whether the KKT gap is certain to be at most `tol`.
    pub fn converged(&self) -> bool {
        self.status == Status::Converged
    }
}
