//! What the solver and its shards tell each other.

use serde::{Deserialize, Serialize};

use crate::numeric::simd::Precision;

/// The variables that are not shrunk. Messages name one by its *position* in `variables`.
#[derive(Clone, Serialize, Deserialize)]
pub struct ActiveVariables {
    /// The sample of each row. They ascend.
    pub samples: Vec<u32>,
    /// These ascend by row, and each row has at least one.
    pub variables: Vec<ActiveVariable>,
    /// That of every update to come.
    pub precision: Precision,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ActiveVariable {
    /// A position in `samples`.
    pub row: u32,
    /// 0 or 1.
    pub group: u8,
    pub sets: Sets,
    /// The gradient, less a constant for each group that brings its threshold near zero.
    pub gradient: f64,
}

/// Whether a variable is in `I_up`, so that it can rise, and in `I_low`, so that it can fall.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sets {
    pub up: bool,
    pub low: bool,
}

impl Sets {
    #[inline(always)]
    pub fn of(beta: f64, lower: f64, upper: f64) -> Self {
        Self { up: beta < upper, low: beta > lower }
    }

    /// Bit `2 × group` stands for `I_up`, and the next for `I_low`.
    #[inline(always)]
    pub fn bits(self, group: u8) -> u8 {
        (u8::from(self.up) | u8::from(self.low) << 1) << (2 * (group & 1))
    }
}

/// Asks for `kernel sums += K(rows, columns) × coefficients`, and then for a [`Scan`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Update {
    /// The samples whose coefficients have changed. There may be none.
    pub columns: Vec<u32>,
    /// The changes.
    pub coefficients: Vec<f64>,
    pub precision: Precision,
    /// The variables that the scan must read. Their positions ascend, and every variable that has moved is among them.
    pub watched: Vec<Watched>,
    /// How many candidates the scan should offer from each set of each group.
    pub n_candidates: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Watched {
    pub position: u32,
    /// The sets that it is in from now on.
    pub sets: Sets,
}

/// Readings of the watched variables and of the candidates, in any order. A variable may have several.
///
/// The candidates have about the least gradients of `I_up`, and the greatest of `I_low`, in each group. The extremes are
/// always among them. So the scans of several shards join into one.
pub type Scan = Vec<Reading>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    pub position: u32,
    /// What the updates have added to the variable's gradient since it was loaded.
    pub increment: f64,
}
