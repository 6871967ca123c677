//! The present values of the variables, and their gradients.

use crate::matrix::{KernelMatrix, Rounding};
use crate::numeric::simd::Precision;
use crate::shards::Sets;
use crate::solver::decomposition::typical_error;
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::monitor::Monitor;
use crate::solver::problem::Variable;
use crate::solver::solution::Point;
use crate::solver::status::Stop;

/// The noise is estimated from this many variables.
const NOISE_PROBES: usize = 32;
/// SMO squares differences of gradients, which above this could overflow float32.
const LARGEST_SINGLE_GRADIENT: f64 = 1e15;

/// Variables that share a sample, as in regression, share a *row* of the kernel sums, so its kernel values are
/// computed once. The row's coefficient is the sum of their `β`.
pub struct Variables<'a> {
    /// These ascend by sample.
    pub definitions: &'a [Variable],
    pub beta: Vec<f64>,
    /// Each variable's row.
    pub rows: Vec<u32>,
    pub sums: KernelSums<'a>,
    /// `Σ (coefficient × scale)²` over the rows.
    squared_length: f64,
}

impl<'a> Variables<'a> {
    /// The kernel sums are those of `start`, until [`Self::complete_sums`] adds any that it lacks.
    pub fn new(
        definitions: &'a [Variable],
        matrix: &'a mut dyn KernelMatrix,
        start: Point,
        monitor: &'a Monitor,
    ) -> Self {
        let mut samples = Vec::with_capacity(definitions.len());
        let mut rows = Vec::with_capacity(definitions.len());
        for variable in definitions {
            if samples.last() != Some(&variable.sample) {
                samples.push(variable.sample);
            }
            rows.push(samples.len() as u32 - 1);
        }
        let mut sums = KernelSums::new(matrix, monitor, samples, 1);
        for (at, &row) in rows.iter().enumerate() {
            let row = row as usize;
            sums.coefficients[row] += start.beta[at];
            sums.sums[row] = start.kernel_sums[at];
            sums.bounds[row] = start.error_bounds[at];
        }
        let mut variables = Self { definitions, beta: start.beta, rows, sums, squared_length: 0.0 };
        variables.recompute_length();
        variables
    }

    /// Computes the kernel sums that the start lacked, and widens the bounds of the others. Since those were
    /// computed, `β` may have been scaled, and rounded once more for each of `n_merged` variables.
    pub fn complete_sums(&mut self, n_merged: usize) -> Result<(), Stop> {
        let support = (0..).zip(&self.beta).filter(|&(_, &beta)| beta != 0.0);
        let mass: f64 = support.map(|(at, beta)| beta.abs() * self.rounding(at).scale).sum();
        self.sums.widen_bounds(Precision::Double.roundoff() * (n_merged + 4) as f64 * mass);

        let is_unknown = |&row: &u32| !(self.sums.sum(row, 0) + self.sums.bounds[row as usize]).is_finite();
        let unknown_rows: Vec<u32> = (0..self.sums.n_rows() as u32).filter(is_unknown).collect();
        if unknown_rows.is_empty() {
            return Ok(());
        }
        self.sums.set_active(unknown_rows);
        let outcome = self.sums.compute_active();
        self.sums.set_active(self.sums.all_rows());
        outcome
    }

    #[inline(always)]
    pub fn row(&self, at: u32) -> u32 {
        self.rows[at as usize]
    }

    pub fn rounding(&self, at: u32) -> Rounding {
        self.sums.rounding[self.row(at) as usize]
    }

    #[inline(always)]
    pub fn gradient(&self, at: u32) -> f64 {
        self.sums.sums[self.row(at) as usize] + self.definitions[at as usize].linear
    }

    #[inline(always)]
    pub fn sets(&self, at: u32) -> Sets {
        self.definitions[at as usize].sets(self.beta[at as usize])
    }

    /// Whether a block with this variable must be solved in float64.
    pub fn has_huge_gradient(&self, at: u32) -> bool {
        self.gradient(at).abs() > LARGEST_SINGLE_GRADIENT
    }

    pub fn is_free(&self, at: u32) -> bool {
        self.definitions[at as usize].is_free(self.beta[at as usize])
    }

    /// `½ βᵀKβ + linearᵀβ = ½ βᵀ(gradient + linear)`
    pub fn objective(&self) -> f64 {
        let terms = (0..).zip(&self.beta).zip(self.definitions);
        terms.map(|((at, beta), variable)| beta * (self.gradient(at) + variable.linear) / 2.0).sum()
    }

    /// Replaces the running total in `squared_length`, which keeps the rounding of values that were once far larger.
    pub fn recompute_length(&mut self) {
        let rows = self.sums.coefficients.iter().zip(&self.sums.rounding);
        self.squared_length =
            rows.map(|(coefficient, rounding)| (coefficient * rounding.scale).powi(2)).sum();
    }

    /// The rounding error of a typical gradient among these variables, in roundoffs. The errors of a sum's terms
    /// add up like a random walk, to the row's `error` times the length of the scaled coefficients.
    pub fn noise(&self, variables: impl ExactSizeIterator<Item = u32>) -> f64 {
        let length = self.squared_length.abs().sqrt();
        let stride = variables.len().div_ceil(NOISE_PROBES).max(1);
        let error = |at: u32| self.rounding(at).error * length + self.definitions[at as usize].linear.abs();
        typical_error(variables.step_by(stride).map(error).collect())
    }

    /// Sets variables, which must ascend. Returns the rows whose coefficients changed, and by how much. The caller
    /// must update the kernel sums by those.
    pub fn assign(&mut self, new_values: impl Iterator<Item = (u32, f64)>) -> Vec<Term> {
        let mut moved = Vec::new();
        for (at, beta) in new_values {
            if beta != self.beta[at as usize] {
                self.beta[at as usize] = beta;
                moved.push(at);
            }
        }
        moved.dedup_by_key(|at| self.row(*at));

        let mut changes = Vec::with_capacity(moved.len());
        for at in moved {
            let row = self.row(at);
            let new = self.sum_of_row(at);
            let old = std::mem::replace(&mut self.sums.coefficients[row as usize], new);
            if new != old {
                self.squared_length += (new - old) * (new + old) * self.rounding(at).scale.powi(2);
                changes.push((row, new - old));
            }
        }
        changes
    }

    pub fn into_point(mut self) -> Point {
        self.sums.charge_pending();
        let by_variable = |by_row: &[f64]| self.rows.iter().map(|&row| by_row[row as usize]).collect();
        let kernel_sums = by_variable(&self.sums.sums);
        let error_bounds = by_variable(&self.sums.bounds);
        Point { beta: self.beta, kernel_sums, error_bounds }
    }

    /// The sum of `β` over the variables that share a row with this one. They are its neighbours.
    fn sum_of_row(&self, at: u32) -> f64 {
        let shares_row = |&other: &u32| self.row(other) == self.row(at);
        let first = (0..=at).rev().take_while(shares_row).last().unwrap_or(at);
        (first..self.beta.len() as u32).take_while(shares_row).map(|other| self.beta[other as usize]).sum()
    }
}
