//! One round: choose a working set, solve its block, and spread the changes.

use std::time::Instant;

use super::pace::Pace;
use super::selection::Selection;
use super::shrinking::Active;
use super::smo::{Block, Outcome};
use super::state::State;
use crate::error::Result;
use crate::numeric::simd::{Aligned, Precision, Real};
use crate::solver::{Extremes, SolverStats, Variable};

pub struct Rounds {
    pub stats: SolverStats,
    /// Kept up from each round's change, so it is right even while rows are parked.
    pub objective: f64,
    pub pace: Pace,
    selection: Selection,
    /// The block, in either precision.
    kernel: Aligned<f64>,
}

impl Rounds {
    pub fn new(state: &State<'_>, stats: SolverStats) -> Self {
        Self {
            stats,
            objective: 0.0,
            pace: Pace::new(),
            selection: Selection::new(state.variables.len()),
            kernel: Aligned::default(),
        }
    }

    pub fn working_set(&self) -> &[u32] {
        &self.selection.members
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
        let (started, gap) = (Instant::now(), extremes.gap());
        state.sums.announce_active_rows();
        let members = self.selection.next(state, active, extremes, self.pace.size(active.len()));
        self.stats.serial_seconds += started.elapsed().as_secs_f64();

        // Stopping a little under the goal spares a last round. The step limit keeps a round well under a second.
        let inner_goal = (self.pace.inner_share(members.len() == active.len()) * gap).max(0.7 * goal);
        let limits = (inner_goal, steps_left.min(100 * members.len().min(1024) as u64));
        let (values, outcome, gain) = match block_precision(state, &members) {
            Precision::Single => self.solve::<f32>(state, &members, extremes, limits)?,
            Precision::Double => self.solve::<f64>(state, &members, extremes, limits)?,
        };
        let changes = state.assign(members.iter().copied().zip(values));

        self.stats.iterations += outcome.steps;
        self.stats.rounds += 1;
        if outcome.steps == limits.1 {
            self.pace.record_unsolved_block();
        }
        self.objective -= gain;
        self.pace.record(gap, gain / self.objective.abs(), active.len());
        let free = members
            .iter()
            .filter(|&&at| state.variables[at as usize].is_free(state.values[at as usize]))
            .count();
        self.pace.resize(
            state.sums.active().rows.len(),
            changes.len(),
            if outcome.newton_steps > 0 { free } else { 0 },
        );
        state.sums.monitor.report(outcome.steps, gap)?;

        active.columns_spread += changes.len();
        let in_time = state.sums.update(0, &changes);
        state.sums.has_started = true;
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
            variables.iter().map(|variable| state.sums.samples[variable.sample as usize]).collect();
        let kernel = self.kernel.lend::<T>(members.len() * before.len());
        state.sums.matrix.block(&samples, T::values(kernel), before.len())?;
        kernel.chunks_exact_mut(before.len()).for_each(|row| row[members.len()..].fill(T::zero()));

        let started = Instant::now();
        let mut block = Block::new(&variables, values.clone(), before.clone(), kernel);
        let outcome = block.solve(limits.0, limits.1);
        let gain = (0..members.len())
            .map(|at| (values[at] - block.values[at]) * (before[at] + block.gradient[at]).wide() / 2.0)
            .sum();
        self.stats.serial_seconds += started.elapsed().as_secs_f64();
        Ok((block.values, outcome, gain))
    }
}

/// Float64 serves a block whose kernel values or gradients would overflow float32 when squared.
fn block_precision(state: &State<'_>, members: &[u32]) -> Precision {
    if members.iter().any(|&at| state.gradient(at).abs() > 1e15) {
        return Precision::Double;
    }
    state.sums.block_precision(members.iter().map(|&at| state.variables[at as usize].sample))
}
