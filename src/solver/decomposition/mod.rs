//! Block decomposition. Each round solves the QP of a working set and spreads its changes over the active
//! rows with one product. Most of the work is in float32, and the answer is certified in float64.

mod certificate;
mod newton;
mod round;
mod selection;
mod shrinking;
mod smo;
mod state;

use certificate::Doubt;
pub(crate) use newton::Cholesky;
use round::Rounds;
use shrinking::Active;
use state::State;

use super::{Effort, Extremes, Limits, Optimality, Point, Problem, Solution, Status};
use crate::error::{Error, Result};
use crate::matrix::KernelMatrix;
use crate::simd::Precision;

pub fn knob(name: &'static str, default: f64) -> f64 {
    static KNOBS: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_owned(), v.parse().ok()?)))
            .collect()
    });
    KNOBS.iter().find(|(k, _)| k == name).map_or(default, |kv| kv.1)
}

/// `start` comes with the iterations that it took.
pub fn solve(
    problem: &Problem,
    matrix: &mut dyn KernelMatrix,
    start: (&Point, u64),
    limits: Limits<'_>,
) -> Result<Solution> {
    let state = State::new(&problem.variables, matrix, start.0, limits.watch);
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
            let extremes = self.state.extremes(&self.active.variables);
            let (gap, tolerance) = (extremes.gap(), extremes.tolerance(self.limits.tol, self.problem.unit));
            let (goal, steps_left) = (
                self.goal(&extremes, tolerance)?,
                self.limits.max_iterations.saturating_sub(self.rounds.effort.iterations),
            );
            let is_over = gap <= goal || steps_left == 0 || self.rounds.is_stuck();
            if knob("TRACE", 0.0) > 0.0 {
                eprintln!(
                    "gap {gap:.5} goal {goal:.5} active {} steps {} {:?} set {}",
                    self.active.variables.len(),
                    self.rounds.effort.iterations,
                    self.state.precision,
                    self.rounds.working_set().len()
                );
            }
            self.state.gap = gap;
            let in_time = if self.limits.watch.is_out_of_time(self.state.has_started) {
                false
            } else if !self.active.is_all(&self.state) && (is_over || self.active.is_due(gap)) {
                self.rounds.forgive();
                self.active.restore(&mut self.state)?
            } else if !is_over {
                self.active.shrink(&mut self.state, &extremes);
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
        let unknown: Vec<u32> =
            state.all_rows().into_iter().filter(|&row| state.outputs[row as usize].is_nan()).collect();
        unknown.iter().for_each(|&row| state.outputs[row as usize] = 0.0);
        if unknown.len() == state.samples.len() {
            (state.precision, state.drift) = (Precision::Double, 0.0);
        } else if !unknown.is_empty() && state.precision == Precision::Single {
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
        let changes = state.assign((0..).zip(feasible));
        self.rounds.objective = (0..state.values.len() as u32)
            .map(|at| state.entry(at))
            .map(|(v, value, gradient)| value * (gradient + v.linear) / 2.0)
            .sum();
        Ok(in_time && state.spread(&self.active.rows, &changes)?)
    }

    /// The gap to reach in the present precision, which is no use below its noise.
    fn goal(&self, extremes: &Extremes, tolerance: f64) -> Result<f64> {
        let noise = self.noise(Precision::Double);
        if !(noise + extremes.gap() + self.rounds.objective).is_finite() {
            return Err(Error::Unsolvable(
                "the solution overflows float64; scale the features and targets, or lower C".into(),
            ));
        }
        // Without a bound, coefficients grow until no score has a digit left. A margin that thin is none.
        let is_unbounded = |at: &u32| self.problem.variables[*at as usize].upper.is_infinite();
        if noise > self.limits.tol.max(1e-3) && self.rounds.working_set().iter().any(is_unbounded) {
            return Err(inseparable());
        }
        Ok(match self.state.precision {
            // Going a little further leaves room for the correction in float64.
            Precision::Single => {
                (knob("UNDER", 0.9) * tolerance).max(knob("NOISE", 1.0) * self.noise(Precision::Single))
            }
            Precision::Double => tolerance.max(noise) * (1.0 - 1e-6),
        })
    }

    fn noise(&self, precision: Precision) -> f64 {
        match self.rounds.working_set() {
            [] => self.state.noise(self.active.variables.iter().copied(), precision),
            members => self.state.noise(members.iter().copied(), precision),
        }
    }

    /// Goes on in float64 and settles the rows in doubt. `None` if that changes nothing, or else whether it was in time.
    fn certify(&mut self) -> Result<Option<bool>> {
        let was_single = self.state.precision == Precision::Single;
        let doubt = self.doubt.get_or_insert_with(|| Doubt::new(&mut self.state, self.rounds.objective));
        let rows = doubt.rows(&self.state);
        if knob("TRACE", 0.0) > 0.0 {
            eprintln!("certify {}", rows.len());
        }
        if rows.is_empty() && !was_single {
            return Ok(None);
        }
        self.rounds.forgive();
        doubt.settle(&mut self.state, &rows).map(Some)
    }
}
