//! The active variables' gradients, gathered once a round so that every scan of them is a SIMD loop.

use super::state::State;
use crate::numeric::simd::vectorised;
use crate::solver::Extremes;

/// One group's active variables, ascending.
#[derive(Default)]
pub struct Survey {
    pub variables: Vec<u32>,
    /// The gradient of each that can rise, and otherwise infinity.
    pub rising: Vec<f64>,
    /// Minus the gradient of each that can fall, and otherwise infinity. So in both, lower is worse.
    pub falling: Vec<f64>,
}

impl Survey {
    pub fn refresh(groups: &mut [Self; 2], state: &State<'_>) -> Extremes {
        let [first, second] = groups.each_mut().map(|group| group.gather(state));
        Extremes { min_up: [first.0, second.0], max_low: [-first.1, -second.1] }
    }

    /// Returns the lowest of each list.
    fn gather(&mut self, state: &State<'_>) -> (f64, f64) {
        self.rising.resize(self.variables.len(), 0.0);
        self.falling.resize(self.variables.len(), 0.0);
        let (mobility, outputs) = (&state.mobility[..], &state.sums.sums[..]);
        for ((&at, rising), falling) in self.variables.iter().zip(&mut self.rising).zip(&mut self.falling) {
            let own = &mobility[at as usize];
            let output = outputs[own.row as usize];
            (*rising, *falling) = (own.rising + output, own.falling - output);
        }
        (lowest(&self.rising), lowest(&self.falling))
    }

    /// How many have an entry at or below its limit.
    pub fn count(&self, [rising, falling]: [f64; 2]) -> usize {
        vectorised(
            #[inline(always)]
            || {
                self.rising
                    .iter()
                    .zip(&self.falling)
                    .map(|(&up, &down)| usize::from((up <= rising) | (down <= falling)))
                    .sum()
            },
        )
    }

    /// Keeps only those.
    pub fn retain(&mut self, [rising, falling]: [f64; 2]) {
        let mut kept = 0;
        for at in 0..self.variables.len() {
            let (up, down) = (self.rising[at], self.falling[at]);
            (self.variables[kept], self.rising[kept], self.falling[kept]) = (self.variables[at], up, down);
            kept += usize::from((up <= rising) | (down <= falling));
        }
        self.variables.truncate(kept);
        self.rising.truncate(kept);
        self.falling.truncate(kept);
    }
}

fn lowest(values: &[f64]) -> f64 {
    let lower = |a: f64, &b: &f64| if b < a { b } else { a };
    vectorised(
        #[inline(always)]
        || {
            let ((runs, rest), mut lanes) = (values.as_chunks::<16>(), [f64::INFINITY; 16]);
            for run in runs {
                for (lane, value) in lanes.iter_mut().zip(run) {
                    *lane = lower(*lane, value);
                }
            }
            lanes.iter().chain(rest).fold(f64::INFINITY, lower)
        },
    )
}
