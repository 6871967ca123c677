//! The solver's point: its variables, and the kernel sums of their rows.

use std::hint::select_unpredictable as select;

use crate::error::Result;
use crate::matrix::KernelMatrix;
use crate::numeric::simd::Precision;
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::refinement::typical_error;
use crate::solver::{Monitor, Point, Variable};

/// Variables that share a sample, as in regression, share a row, so its kernel values are computed once.
pub struct State<'a> {
    /// Here each variable's `sample` is its row.
    pub variables: Vec<Variable>,
    pub values: Vec<f64>,
    pub mobility: Vec<Mobility>,
    /// A row's coefficient is the sum of its variables.
    pub sums: KernelSums<'a>,
    /// The sum of the squares of the scaled coefficients.
    squared_length: f64,
}

/// A variable's row, and what [`Survey`](super::survey::Survey) adds its output to or takes it from.
pub struct Mobility {
    pub row: u32,
    pub rising: f64,
    pub falling: f64,
}

impl Mobility {
    fn new(variable: &Variable, value: f64) -> Self {
        let rising = select(value < variable.upper, variable.linear, f64::INFINITY);
        Self {
            row: variable.sample,
            rising,
            falling: select(value > variable.lower, -variable.linear, f64::INFINITY),
        }
    }
}

impl<'a> State<'a> {
    /// `variables` must ascend by sample. The sums are those of `start`, which may lack some.
    pub fn new(
        variables: &[Variable],
        matrix: &'a mut dyn KernelMatrix,
        start: &Point,
        monitor: &'a Monitor,
    ) -> Self {
        let mut variables = variables.to_vec();
        let mut samples = Vec::with_capacity(variables.len());
        for variable in &mut variables {
            if samples.last() != Some(&variable.sample) {
                samples.push(variable.sample);
            }
            variable.sample = samples.len() as u32 - 1;
        }
        let mut sums = KernelSums::new(matrix, monitor, samples, 1);
        for (at, variable) in variables.iter().enumerate() {
            let row = variable.sample as usize;
            sums.coefficients[row] += start.beta[at];
            sums.sums[row] = start.kernel_sums[at];
            sums.bounds[row] = start.error_bounds[at];
        }
        let mobility = variables
            .iter()
            .zip(&start.beta)
            .map(|(variable, &value)| Mobility::new(variable, value))
            .collect();
        let mut state = Self { variables, values: start.beta.clone(), mobility, sums, squared_length: 0.0 };
        state.measure_length();
        state
    }

    /// Computes the sums that the start lacked. Returns false if time ran out.
    ///
    /// The start's values may have been scaled and merged since its outputs were computed, with at most one
    /// rounding for each of `n_merged` variables.
    pub fn complete_sums(&mut self, n_merged: usize) -> Result<bool> {
        let terms = self.variables.iter().zip(&self.values).filter(|&(_, &value)| value != 0.0);
        let mass: f64 = terms.map(|(variable, value)| value.abs() * self.scale(variable.sample)).sum();
        self.sums.widen_bounds(Precision::Double.roundoff() * (n_merged + 4) as f64 * mass);

        let rows = (0..).zip(self.sums.sums.iter().zip(&self.sums.bounds));
        let unknown: Vec<u32> =
            rows.filter(|&(_, (sum, bound))| !(sum + bound).is_finite()).map(|(row, _)| row).collect();
        if unknown.is_empty() {
            return Ok(true);
        }
        self.sums.set_active(unknown);
        let in_time = self.sums.compute_active();
        self.sums.set_active(self.sums.all_rows());
        in_time
    }

    #[inline(always)]
    pub fn gradient(&self, at: u32) -> f64 {
        let variable = &self.variables[at as usize];
        self.sums.sums[variable.sample as usize] + variable.linear
    }

    #[inline(always)]
    pub fn entry(&self, at: u32) -> (&Variable, f64, f64) {
        (&self.variables[at as usize], self.values[at as usize], self.gradient(at))
    }

    pub fn objective(&self) -> f64 {
        let entries = (0..self.values.len() as u32).map(|at| self.entry(at));
        entries.map(|(variable, value, gradient)| value * (gradient + variable.linear) / 2.0).sum()
    }

    /// Computes `squared_length` afresh. Its running total keeps the rounding of values that were once far larger.
    pub fn measure_length(&mut self) {
        let rows = self.sums.coefficients.iter().zip(&self.sums.rounding);
        self.squared_length = rows.map(|(coefficient, row)| (coefficient * row.scale).powi(2)).sum();
    }

    /// The rounding error of a typical gradient among these variables, in roundoffs.
    pub fn noise(&self, variables: impl ExactSizeIterator<Item = u32>) -> f64 {
        let length = self.squared_length.abs().sqrt();
        let stride = variables.len().div_ceil(32).max(1);
        let errors = variables.step_by(stride).map(|at| &self.variables[at as usize]).map(|variable| {
            self.sums.rounding[variable.sample as usize].error * length + variable.linear.abs()
        });
        typical_error(errors.collect())
    }

    /// Sets variables, which must ascend, and returns the rows whose coefficients changed, and by how much.
    pub fn assign(&mut self, moves: impl Iterator<Item = (u32, f64)>) -> Vec<Term> {
        let mut moved: Vec<usize> = Vec::new();
        for (at, value) in moves.map(|(at, value)| (at as usize, value)) {
            if value != self.values[at] {
                self.values[at] = value;
                self.mobility[at] = Mobility::new(&self.variables[at], value);
                moved.push(at);
            }
        }
        moved.dedup_by_key(|at| self.variables[*at].sample);
        let mut changes = Vec::with_capacity(moved.len());
        for at in moved {
            let row = self.variables[at].sample;
            let coefficient = self.row_total(at);
            let before = std::mem::replace(&mut self.sums.coefficients[row as usize], coefficient);
            let change = coefficient - before;
            if change != 0.0 {
                self.squared_length += change * (coefficient + before) * self.scale(row).powi(2);
                changes.push((row, change));
            }
        }
        changes
    }

    /// The values, with the outputs and their bounds.
    pub fn point(&mut self) -> Point {
        self.sums.charge_pending();
        let by_variable = |by_row: &[f64]| self.variables.iter().map(|v| by_row[v.sample as usize]).collect();
        Point {
            beta: self.values.clone(),
            kernel_sums: by_variable(&self.sums.sums),
            error_bounds: by_variable(&self.sums.bounds),
        }
    }

    fn scale(&self, row: u32) -> f64 {
        self.sums.rounding[row as usize].scale
    }

    /// The sum of the variables that share a row with this one.
    fn row_total(&self, at: usize) -> f64 {
        let shares_row = |other: &usize| self.variables[*other].sample == self.variables[at].sample;
        let first = (0..=at).rev().take_while(shares_row).last().unwrap_or(at);
        (first..self.values.len()).take_while(shares_row).map(|other| self.values[other]).sum()
    }
}
