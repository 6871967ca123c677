//! One round: choose a working set, solve its block, and spread the changes.

use std::time::Instant;

use super::knob;
use super::selection::Selection;
use super::shrinking::Active;
use super::smo::{Block, Outcome};
use super::state::State;
use crate::error::Result;
use crate::simd::{Aligned, Precision, Real};
use crate::solver::{Effort, Extremes, Variable};

/// A block is solved to this share of the gap: further is wasted, as the other variables will move too.
const INNER_SHARE: f64 = 0.1;
/// After this many rounds without progress, the present precision has no more to give.
const PATIENCE: u32 = 30;

pub struct Rounds {
    pub effort: Effort,
    /// Kept up from each round's change, so it is right even while rows are parked.
    pub objective: f64,
    selection: Selection,
    size: usize,
    /// The block, in either precision.
    kernel: Aligned<f64>,
    best_gap: f64,
    idle: u32,
}

impl Rounds {
    pub fn new(state: &State<'_>, effort: Effort) -> Self {
        let selection = Selection::new(state.variables.len());
        Self {
            effort,
            objective: 0.0,
            selection,
            size: knob("FIRST", 128.0) as usize,
            kernel: Aligned::default(),
            best_gap: f64::INFINITY,
            idle: 0,
        }
    }

    pub fn working_set(&self) -> &[u32] {
        &self.selection.members
    }

    pub fn is_stuck(&self) -> bool {
        self.idle >= PATIENCE
    }

    /// Allows one more round, now that the gradient has changed.
    pub fn forgive(&mut self) {
        self.idle = self.idle.min(PATIENCE - 1);
    }

    /// Returns false if time ran out.
    pub fn next(
        &mut self,
        state: &mut State<'_>,
        active: &mut Active,
        extremes: &Extremes,
        goal: f64,
        steps_left: u64,
    ) -> Result<bool> {
        let started = Instant::now();
        state.matrix.focus(&active.rows.iter().map(|&row| state.samples[row as usize]).collect::<Vec<_>>());
        let members = self.selection.next(state, &active.variables, extremes, self.size);
        self.effort.serial_seconds += started.elapsed().as_secs_f64();

        let share = if members.len() == active.variables.len() {
            knob("WHOLE", 0.01)
        } else {
            knob("INNER", INNER_SHARE)
        };
        let limits = (
            (share * extremes.gap()).max(knob("LAST", 0.7) * goal),
            steps_left.min(100 * members.len() as u64),
        );
        let (values, outcome, gain) = match state.precision {
            Precision::Single => self.solve::<f32>(state, &members, extremes, limits)?,
            Precision::Double => self.solve::<f64>(state, &members, extremes, limits)?,
        };
        let changes = state.assign(members.iter().copied().zip(values));
        self.record(&outcome, gain, extremes.gap());
        self.resize(state, active, &outcome, changes.len());
        state.watch.report(outcome.steps, extremes.gap())?;
        active.columns_spread += changes.len();
        let in_time = state.spread(&active.rows, &changes);
        state.has_started = true;
        in_time
    }

    /// The members' new values, the steps taken, and how far the objective fell.
    fn solve<T: Real>(
        &mut self,
        state: &mut State<'_>,
        members: &[u32],
        extremes: &Extremes,
        limits: (f64, u64),
    ) -> Result<(Vec<f64>, Outcome, f64)> {
        let (variables, values): (Vec<Variable>, Vec<f64>) =
            members.iter().map(|&at| (state.variables[at as usize], state.values[at as usize])).unzip();
        let middles = [0, 1].map(|group| extremes.middle(group));
        let slopes = members
            .iter()
            .zip(&variables)
            .map(|(&at, variable)| T::of(state.gradient(at) - middles[usize::from(variable.group)]));
        let before = Aligned::collect(slopes, T::zero());
        let samples: Vec<u32> =
            variables.iter().map(|variable| state.samples[variable.sample as usize]).collect();
        let kernel = self.kernel.lend::<T>(members.len() * before.len());
        state.matrix.block(&samples, T::values(kernel), before.len())?;
        kernel.chunks_exact_mut(before.len()).for_each(|row| row[members.len()..].fill(T::zero()));

        let started = Instant::now();
        let mut block = Block::new(&variables, values.clone(), before.clone(), kernel);
        let outcome = block.solve(limits.0, limits.1);
        let gain = (0..members.len())
            .map(|at| (values[at] - block.values[at]) * (before[at] + block.gradient[at]).wide() / 2.0)
            .sum();
        self.effort.serial_seconds += started.elapsed().as_secs_f64();
        Ok((block.values, outcome, gain))
    }

    fn record(&mut self, outcome: &Outcome, gain: f64, gap: f64) {
        self.effort.iterations += outcome.steps;
        self.effort.rounds += 1;
        self.objective -= gain;
        let has_progressed = gap < self.best_gap || gain > 1e-13 * self.objective.abs();
        self.idle = if has_progressed { 0 } else { self.idle + 1 };
        self.best_gap = self.best_gap.min(gap);
    }

    /// A block costs its size squared, so it grows only while most of it moves, and no further than
    /// the product over the active rows can pay for. Where pair steps crawl, it grows to hold the free variables.
    fn resize(&mut self, state: &State<'_>, active: &Active, outcome: &Outcome, moved: usize) {
        let free = self
            .working_set()
            .iter()
            .filter(|&&at| state.variables[at as usize].is_free(state.values[at as usize]))
            .count();
        let usual = (active.rows.len() / knob("PER", 16.0) as usize)
            .clamp(knob("MIN", 256.0) as usize, knob("MAX", 512.0) as usize);
        let hard = if outcome.newton_steps > 0 { (free as f64 * knob("HARD", 2.5)) as usize } else { 0 };
        let size = ((moved as f64 * knob("GROW", 2.0)) as usize).min(usual).max(hard).max(self.size * 7 / 8);
        self.size = size.clamp(knob("LEAST", 64.0) as usize, knob("MOST", 2048.0) as usize) / 16 * 16;
    }
}
