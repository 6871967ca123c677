//! The solver's point, in float64, and how far rounding may have moved its outputs.

use std::hint::select_unpredictable as select;

use crate::error::Result;
use crate::matrix::{KernelMatrix, Rounding};
use crate::simd::Precision;
use crate::solver::{Point, Variable, Watch};

/// The multiply-adds between two looks at the clock: a fifth of a second on one slow core.
const WORK_BETWEEN_CHECKS: f64 = 8e9;

/// Variables that share a sample, as in regression, share a row, so its kernel values are computed once.
pub struct State<'a> {
    pub matrix: &'a mut dyn KernelMatrix,
    pub watch: &'a Watch,
    pub precision: Precision,
    /// Here each variable's `sample` is its row.
    pub variables: Vec<Variable>,
    pub values: Vec<f64>,
    pub mobility: Vec<Mobility>,
    /// For each row: its sample, the sum of its variables, its output and its rounding.
    pub samples: Vec<u32>,
    pub coefficients: Vec<f64>,
    pub outputs: Vec<f64>,
    pub rounding: Vec<Rounding>,
    /// See [`Point::drift`].
    pub drift: f64,
    /// The sum of the squares of the scaled coefficients.
    squared_length: f64,
    /// The last gap seen, for progress reports.
    pub gap: f64,
    /// Whether anything has been solved, so that the time limit applies in full.
    pub has_started: bool,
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

/// Some rows, ascending, and their samples.
#[derive(Default)]
pub struct Rows {
    pub rows: Vec<u32>,
    pub samples: Vec<u32>,
}

impl<'a> State<'a> {
    /// `variables` must ascend by sample.
    pub fn new(
        variables: &[Variable],
        matrix: &'a mut dyn KernelMatrix,
        start: &Point,
        watch: &'a Watch,
    ) -> Self {
        let (mut variables, size) = (variables.to_vec(), variables.len());
        let (mut samples, mut coefficients, mut outputs) =
            (Vec::with_capacity(size), Vec::with_capacity(size), Vec::with_capacity(size));
        for ((variable, value), &output) in variables.iter_mut().zip(&start.values).zip(&start.outputs) {
            if samples.last() != Some(&variable.sample) {
                samples.push(variable.sample);
                coefficients.push(0.0);
                outputs.push(output);
            }
            variable.sample = samples.len() as u32 - 1;
            coefficients[variable.sample as usize] += value;
        }
        let rounding: Vec<Rounding> = samples.iter().map(|&sample| matrix.rounding(sample)).collect();
        let squared_length = coefficients
            .iter()
            .zip(&rounding)
            .map(|(coefficient, row): (&f64, _)| (coefficient * row.scale).powi(2))
            .sum();
        let is_huge = variables.iter().any(|variable| variable.linear.abs() > 1e10);
        let precision = if is_huge { Precision::Double } else { matrix.coarsest() };
        let (values, drift) = (start.values.clone(), start.drift);
        let mobility =
            variables.iter().zip(&values).map(|(variable, &value)| Mobility::new(variable, value)).collect();
        Self {
            matrix,
            watch,
            precision,
            variables,
            values,
            mobility,
            samples,
            coefficients,
            outputs,
            rounding,
            drift,
            squared_length,
            gap: f64::INFINITY,
            has_started: false,
        }
    }

    #[inline(always)]
    pub fn gradient(&self, at: u32) -> f64 {
        let variable = &self.variables[at as usize];
        self.outputs[variable.sample as usize] + variable.linear
    }

    #[inline(always)]
    pub fn entry(&self, at: u32) -> (&Variable, f64, f64) {
        (&self.variables[at as usize], self.values[at as usize], self.gradient(at))
    }

    pub fn rows(&self, rows: Vec<u32>) -> Rows {
        Rows { samples: rows.iter().map(|&row| self.samples[row as usize]).collect(), rows }
    }

    /// The length of the vector of scaled coefficients.
    pub fn length(&self) -> f64 {
        self.squared_length.max(0.0).sqrt()
    }

    /// The typical rounding error of the gradients of these variables.
    pub fn noise(&self, variables: impl ExactSizeIterator<Item = u32>, precision: Precision) -> f64 {
        let (count, length) = (variables.len().max(1) as f64, self.length());
        let each = variables
            .map(|at| &self.variables[at as usize])
            .map(|v| self.rounding[v.sample as usize].error * length + v.linear.abs());
        precision.roundoff() * each.sum::<f64>() / count
    }

    /// Sets variables, which must ascend, and returns the rows whose coefficients changed, and by how much.
    pub fn assign(&mut self, moves: impl Iterator<Item = (u32, f64)>) -> Vec<(u32, f64)> {
        let mut changes: Vec<(u32, f64)> = Vec::new();
        for (at, value) in moves {
            let (row, change) = (self.variables[at as usize].sample, value - self.values[at as usize]);

            self.values[at as usize] = value;
            self.mobility[at as usize] = Mobility::new(&self.variables[at as usize], value);
            match changes.last_mut() {
                Some((last, total)) if *last == row => *total += change,
                _ if change != 0.0 => changes.push((row, change)),
                _ => {}
            }
        }
        changes.retain(|&(_, change)| change != 0.0);
        for &(row, change) in &changes {
            let (coefficient, scale) =
                (&mut self.coefficients[row as usize], self.rounding[row as usize].scale);

            self.squared_length += change * (2.0 * *coefficient + change) * scale * scale;
            *coefficient += change;
            self.drift += if self.precision == Precision::Single { change.abs() * scale } else { 0.0 };
        }
        changes
    }

    /// Adds the effect of coefficient changes to the outputs of `rows`. If time runs out, none is added.
    pub fn spread(&mut self, rows: &Rows, changes: &[(u32, f64)]) -> Result<bool> {
        let Some(effect) = self.product(&rows.samples, changes)? else { return Ok(false) };
        rows.rows.iter().zip(effect).for_each(|(&row, effect)| self.outputs[row as usize] += effect);
        Ok(true)
    }

    /// Computes the outputs of `rows` from nothing, unless time runs out.
    pub fn recompute(&mut self, rows: &[u32]) -> Result<bool> {
        if rows.is_empty() {
            return Ok(true);
        }
        // From the values themselves, because the coefficients have been added up over many rounds.
        let mut terms: Vec<(u32, f64)> = Vec::new();
        for (variable, &value) in self.variables.iter().zip(&self.values).filter(|&(_, &value)| value != 0.0)
        {
            match terms.last_mut() {
                Some((row, total)) if *row == variable.sample => *total += value,
                _ => terms.push((variable.sample, value)),
            }
        }
        let Some(outputs) = self.product(&self.rows(rows.to_vec()).samples, &terms)? else {
            return Ok(false);
        };
        rows.iter().zip(outputs).for_each(|(&row, output)| self.outputs[row as usize] = output);
        Ok(true)
    }

    /// A product over these samples. A long one goes in slices, so that limits and cancellation act within it.
    fn product(&mut self, rows: &[u32], terms: &[(u32, f64)]) -> Result<Option<Vec<f64>>> {
        let (columns, coefficients): (Vec<u32>, Vec<f64>) =
            terms.iter().map(|&(row, coefficient)| (self.samples[row as usize], coefficient)).unzip();
        let affordable = WORK_BETWEEN_CHECKS / (rows.len().max(1) as f64 * self.matrix.cost());
        let slice = if self.matrix.features().is_some() {
            usize::MAX
        } else {
            (affordable as usize).max(64).next_multiple_of(64)
        };
        let mut total = Vec::new();
        for (columns, coefficients) in columns.chunks(slice).zip(coefficients.chunks(slice)) {
            if total.is_empty() {
                total = self.matrix.product(rows, columns, coefficients, self.precision)?;
                continue;
            }
            self.watch.report(0, self.gap)?;
            if self.watch.is_out_of_time(self.has_started) {
                return Ok(None);
            }
            let more = self.matrix.product(rows, columns, coefficients, self.precision)?;
            total.iter_mut().zip(more).for_each(|(total, more)| *total += more);
        }
        total.resize(rows.len(), 0.0);
        Ok(Some(total))
    }

    pub fn into_point(self) -> Point {
        let outputs = self.variables.iter().map(|variable| self.outputs[variable.sample as usize]).collect();
        Point { values: self.values, outputs, drift: self.drift }
    }
}
