//! Block decomposition. Each round solves the QP of a working set and spreads its changes over the active
//! rows with one product. Most of the work is in float32, and the answer is certified in float64.

mod certificate;
mod newton;
mod pace;
mod round;
mod selection;
mod shrinking;
mod smo;
mod state;
mod survey;

use certificate::Doubt;
use round::Rounds;
use shrinking::Active;
use state::State;

use super::{Effort, Extremes, Limits, Optimality, Point, Problem, Solution, Status};
use crate::error::{Error, Result};
use crate::matrix::KernelMatrix;
use crate::simd::Precision;

/// Float32 goes on to this share of the tolerance, which leaves room for the correction in float64.
const HEADROOM: f64 = 0.9;
/// The noise estimate is about three times the true noise.
const NOISE_SHARE: f64 = 0.3;

/// `start` comes with the iterations that it took. One that `is_close` is finished in float64 alone.
pub fn solve(
    problem: &Problem,
    matrix: &mut dyn KernelMatrix,
    start: (&Point, u64),
    is_close: bool,
    limits: Limits<'_>,
) -> Result<Solution> {
    let mut state = State::new(&problem.variables, matrix, start.0, limits.watch);
    state.precision = if is_close { Precision::Double } else { state.precision };
    let effort = Effort { iterations: start.1, ..Effort::default() };
    let mut run = Run {
        problem,
        limits,
        active: Active::all(&state),
        rounds: Rounds::new(&state, effort),
        state,
        doubt: None,
    };
    let status = if run.enter(start.0)? { run.descend()? } else { Status::TimeLimit };
    if status == Status::TimeLimit {
        // Some outputs are stale, so a fit that starts from here must doubt them all.
        run.state.drift = 1e100;
    }
    let point = run.state.into_point();
    let optimality = Optimality::of(&problem.variables, &point.values, &point.outputs);
    Ok(Solution { point, optimality, status, effort: run.rounds.effort })
}

pub fn inseparable() -> Error {
    Error::Unsolvable("the classes cannot be separated, so there is no hard margin; use a finite C".into())
}

struct Run<'a> {
    problem: &'a Problem,
    limits: Limits<'a>,
    state: State<'a>,
    active: Active,
    rounds: Rounds,
    /// `None` until the work in float32 is over.
    doubt: Option<Doubt>,
}

impl Run<'_> {
    fn descend(&mut self) -> Result<Status> {
        loop {
            let extremes = self.active.survey(&self.state);
            let (gap, tolerance) = (extremes.gap(), extremes.tolerance(self.limits.tol, self.problem.unit));
            let (goal, steps_left) = (
                self.goal(&extremes, tolerance)?,
                self.limits.max_iterations.saturating_sub(self.rounds.effort.iterations),
            );
            let is_over =
                gap <= goal || steps_left == 0 || self.rounds.pace.is_stuck(self.noise(Precision::Double));
            self.state.gap = gap;
            let in_time = if self.limits.watch.is_out_of_time(self.state.has_started) {
                false
            } else if self.active.has_parked() && (is_over || self.active.is_due(gap)) {
                self.rounds.pace.forgive();
                self.active.restore(&mut self.state)?
            } else if !is_over {
                self.active.shrink(&self.state, &extremes);
                self.rounds.next(&mut self.state, &mut self.active, &extremes, goal, steps_left)?
            } else if let Some(in_time) = self.certify()? {
                in_time
            } else {
                let is_sure = gap <= tolerance && self.noise(Precision::Double) <= tolerance;
                return Ok(if is_sure {
                    Status::Converged
                } else if steps_left == 0 {
                    Status::IterationLimit
                } else {
                    Status::Stalled
                });
            };
            if !in_time {
                return Ok(Status::TimeLimit);
            }
        }
    }

    /// Completes the start's outputs, and moves it into the feasible set. Returns false if time ran out.
    fn enter(&mut self, start: &Point) -> Result<bool> {
        let state = &mut self.state;
        state.matrix.focus(&self.active.rows.samples);
        let unknown: Vec<u32> =
            (0..state.samples.len() as u32).filter(|&row| state.outputs[row as usize].is_nan()).collect();
        unknown.iter().for_each(|&row| state.outputs[row as usize] = 0.0);
        if !unknown.is_empty() && state.precision == Precision::Single {
            state.drift = state.drift.max(
                state
                    .coefficients
                    .iter()
                    .zip(&state.rounding)
                    .map(|(value, row)| value.abs() * row.scale)
                    .sum(),
            );
        }
        let in_time = state.recompute(&unknown)?;
        let outputs =
            state.variables.iter().map(|variable| state.outputs[variable.sample as usize]).collect();
        let feasible =
            self.problem.nearest_feasible(&Point { outputs, values: start.values.clone(), drift: 0.0 });
        let changes =
            state.assign((0..).zip(feasible).filter(|&(at, value)| value != start.values[at as usize]));
        self.rounds.objective = (0..state.values.len() as u32)
            .map(|at| state.entry(at))
            .map(|(v, value, gradient)| value * (gradient + v.linear) / 2.0)
            .sum();
        Ok(in_time && state.spread(&self.active.rows, &changes)?)
    }

    /// The gap to reach in the present precision, which is no use below its noise.
    fn goal(&self, extremes: &Extremes, tolerance: f64) -> Result<f64> {
        // Without a bound, values grow until no score has a digit left. A margin that thin is none.
        let has_run_away = |&at: &u32| {
            let (variable, value, _) = self.state.entry(at);
            let row = self.state.rounding[variable.sample as usize];
            variable.upper.is_infinite()
                && value * row.scale * row.error * Precision::Double.roundoff() > 1e-2
        };
        if self.rounds.working_set().iter().any(has_run_away) {
            return Err(inseparable());
        }
        let noise = self.noise(Precision::Double);
        if !(noise + extremes.gap() + self.rounds.objective).is_finite() {
            let is_hard = self.problem.variables.iter().any(|variable| variable.upper.is_infinite());
            let overflow = "the solution overflows float64; scale the features and targets, or lower C";
            return Err(if is_hard { inseparable() } else { Error::Unsolvable(overflow.into()) });
        }
        Ok(match self.state.precision {
            Precision::Single => (HEADROOM * tolerance).max(NOISE_SHARE * self.noise(Precision::Single)),
            Precision::Double => tolerance.max(noise) * (1.0 - 1e-6),
        })
    }

    fn noise(&self, precision: Precision) -> f64 {
        match self.rounds.working_set() {
            [] => self.state.noise(0..self.state.values.len() as u32, precision),
            members => self.state.noise(members.iter().copied(), precision),
        }
    }

    /// Goes on in float64 and settles the rows in doubt. `None` if that changes nothing, or else whether it was in time.
    fn certify(&mut self) -> Result<Option<bool>> {
        let was_single = self.state.precision == Precision::Single;
        let doubt = self.doubt.get_or_insert_with(|| Doubt::new(&mut self.state, self.rounds.objective));
        let rows = doubt.rows(&self.state);
        if rows.is_empty() && !was_single {
            return Ok(None);
        }
        if was_single {
            self.rounds.pace.restart()
        } else {
            self.rounds.pace.forgive()
        }
        doubt.settle(&mut self.state, &rows).map(Some)
    }
}
