//! One score function.

use super::probability::PlattScaling;

/// One score function: a sum of coefficient times kernel value over support vectors, plus an intercept.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Machine {
    /// Positions in [`Model::support`](crate::Model::support).
    pub vectors: Vec<u32>,
    /// The dual coefficient of each of those, with its label's sign.
    pub coefficients: Vec<f64>,
    /// For each of those, whether it is at its bound (inside the margin, or wrong) and not on the margin.
    pub at_bound: Vec<bool>,
    /// The constant term.
    pub intercept: f64,
    /// The map from score to probability, if one was learnt.
    pub sigmoid: Option<PlattScaling>,
    /// The solver steps that it took.
    pub iterations: u64,
    /// Its share of [`Report::dual_objective`](crate::Report::dual_objective).
    pub dual_objective: f64,
}

impl Machine {
    /// Each of `vectors` with its coefficient.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (usize, f64)> {
        self.vectors.iter().map(|&position| position as usize).zip(self.coefficients.iter().copied())
    }
}
