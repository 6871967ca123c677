//! What the certificate is given, and what it finds.

use crate::solver::problem::Unit;

/// A variable as the model will hold it. Its gradient is its kernel sum plus `linear`.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub output: u32,
    pub group: u32,
    pub linear: f64,
    pub lower: f64,
    pub upper: f64,
    pub beta: f64,
}

/// A solver's answer.
pub struct Candidate<'a, I> {
    /// An iterator over every [`Entry`].
    pub entries: I,
    /// What each group must add up to.
    pub group_sums: &'a [f64],
    pub unit: Unit,
    /// The model will hold each coefficient times a factor, which rounds it once more.
    pub is_rescaled: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub is_feasible: bool,
    /// The KKT gap as computed, and the most that it can be.
    pub gap: f64,
    pub gap_bound: f64,
    /// `tol` in the problem's unit.
    pub tolerance: f64,
}

impl Verdict {
    pub fn is_optimal(&self) -> bool {
        self.is_feasible && self.gap_bound <= self.tolerance
    }
}
