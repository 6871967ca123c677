//! What a race of the candidate tiles finds.

use crate::tuning::cpu::FORMULA_COST;
use crate::tuning::tiles::Tile;

/// How one candidate did.
pub struct Trial {
    pub tile: Tile,
    /// An error if it did not compile, or answered wrongly.
    pub outcome: Result<Measurement, String>,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    /// The worst error of a sum, relative to the Euclidean norm of its terms.
    pub error: f64,
    /// The work that it does in a second, with a value costing what it does on the CPU.
    pub rate: f64,
}

pub struct RaceResults {
    pub n_features: usize,
    pub trials: Vec<Trial>,
    /// The rate of one CPU thread in the same precision.
    pub cpu_rate: f64,
}

impl RaceResults {
    /// A rate in billions of operations a second, counting two for each feature of each value.
    pub fn gflops(&self, rate: f64) -> f64 {
        let n_features = self.n_features as f64;
        2e-9 * rate * n_features / (n_features + FORMULA_COST)
    }
}
