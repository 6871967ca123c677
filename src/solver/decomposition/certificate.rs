//! Makes the gap exact in float64, by computing again only the rows that float32 leaves in doubt.

use super::state::State;
use crate::error::Result;
use crate::simd::Precision;
use crate::solver::Extremes;

/// The bound takes every term's error to be this many times the typical one, and all to have one sign.
const SAFETY: f64 = 2.0;
/// The relative error that the reported objective may have.
const OBJECTIVE_ERROR: f64 = 1e-5;

/// For each row, a bound on the error that float32 left in its output. Zero once it is computed again.
pub struct Doubt(Vec<f64>);

impl Doubt {
    /// Ends the work in float32. Changes in float64 add no error that matters, so the bounds stay as they are.
    pub fn new(state: &mut State<'_>, objective: f64) -> Self {
        state.precision = Precision::Double;
        let roundoff = if state.drift > 0.0 { Precision::Single.roundoff() } else { 0.0 };
        let mut bounds: Vec<f64> =
            state.rounding.iter().map(|row| SAFETY * roundoff * row.error * state.drift).collect();
        let terms = state
            .coefficients
            .iter()
            .zip(&state.rounding)
            .map(|(coefficient, row)| (coefficient * row.error).powi(2));
        if roundoff * state.length() * terms.sum::<f64>().sqrt() / 2.0 > OBJECTIVE_ERROR * objective.abs() {
            bounds
                .iter_mut()
                .zip(&state.coefficients)
                .filter(|(_, coefficient)| **coefficient != 0.0)
                .for_each(|(bound, _)| *bound = f64::INFINITY);
        }
        Self(bounds)
    }

    /// The rows that could hold an extreme gradient.
    pub fn rows(&self, state: &State<'_>) -> Vec<u32> {
        let entries =
            (0..state.variables.len() as u32).map(|at| state.entry(at)).map(|(variable, value, gradient)| {
                let bound = self.0[variable.sample as usize];
                (variable, value, [gradient + bound, gradient - bound])
            });
        let certain = Extremes::of(entries.clone());
        let doubtful = entries.filter(|(variable, value, [highest, lowest])| {
            let (group, bound) = (usize::from(variable.group), self.0[variable.sample as usize]);
            let could_be_extreme = ((*value < variable.upper) & (*lowest <= certain.rise[group]))
                | ((*value > variable.lower) & (*highest >= certain.fall[group]));
            (bound > 0.0) & (could_be_extreme | bound.is_infinite())
        });
        let mut rows: Vec<u32> = doubtful.map(|(variable, ..)| variable.sample).collect();
        rows.dedup();
        rows
    }

    /// Returns false if time ran out first.
    pub fn settle(&mut self, state: &mut State<'_>, rows: &[u32]) -> Result<bool> {
        rows.iter().for_each(|&row| self.0[row as usize] = 0.0);
        state.recompute(rows)
    }
}
