//! Block decomposition. Each round solves the QP of a working set and spreads its changes over the active
//! rows with one product. Most of the work is in float32, and the answer is certified in float64.

mod newton;
mod pace;
mod round;
mod selection;
mod shrinking;
mod smo;
mod state;
mod survey;

use round::Rounds;
use shrinking::Active;
use state::State;

use super::certificate::{Candidate, Certificate, Entry, Verdict};
use super::duplicates::Merged;
use super::optimality::THINNEST_MARGIN;
use super::refinement::Refinement;
use super::{Extremes, Limits, Optimality, Point, Solution, SolverStats, Status, Unit};
use crate::error::{Error, Result};
use crate::matrix::KernelMatrix;
use crate::numeric::simd::Precision;

/// The steps for each variable after which nu-SVC may give up its search for a margin. LIBSVM takes 2 to 15 in all.
const LONG_SEARCH: u64 = 15;

pub struct Start {
    pub point: Point,
    /// Those that it took to get there.
    pub iterations: u64,
    /// A close start is finished in float64 alone.
    pub is_close: bool,
}

/// If it `needs_tube`, it stalls as soon as the certificate rejects a nu-SVR whose tube has no width.
pub fn solve(
    merged: &Merged<'_>,
    matrix: &mut dyn KernelMatrix,
    start: Start,
    needs_tube: bool,
    limits: Limits<'_>,
) -> Result<Solution> {
    let variables = &merged.problem.variables;
    let mut state = State::new(variables, matrix, &start.point, limits.monitor);
    if start.is_close {
        state.sums.precision = Precision::Double;
    }
    let stats = SolverStats { iterations: start.iterations, ..SolverStats::default() };
    let mut run = Run {
        merged,
        needs_tube,
        limits,
        active: Active::all(&state),
        rounds: Rounds::new(&state, stats),
        state,
        certificate: Certificate::new(limits.tol),
        refinement: Refinement::new(),
    };
    let ending = if run.enter()? { run.descend()? } else { None };

    let mut point = run.state.point();
    let optimality = Optimality::of(variables, &point.beta, &point.kernel_sums);
    let (status, kkt_gap) = ending.unwrap_or((Status::TimeLimit, optimality.extremes.gap()));
    if status == Status::TimeLimit {
        // Some outputs are stale, so a fit that starts from here must compute them all.
        point.error_bounds.fill(f64::INFINITY);
    }
    let stats = SolverStats { found_bound_broken: run.certificate.found_bound_broken, ..run.rounds.stats };
    Ok(Solution { point: merged.split(point), optimality, status, kkt_gap, stats })
}

pub fn inseparable() -> Error {
    Error::Unsolvable("the classes cannot be separated, so there is no hard margin; use a finite C".into())
}

struct Run<'a> {
    merged: &'a Merged<'a>,
    needs_tube: bool,
    limits: Limits<'a>,
    state: State<'a>,
    active: Active,
    rounds: Rounds,
    certificate: Certificate,
    refinement: Refinement,
}

impl Run<'_> {
    /// Completes the start's sums, and moves it into the feasible set. Returns false if time ran out.
    fn enter(&mut self) -> Result<bool> {
        self.state.sums.announce_active_rows();
        let is_complete =
            self.state.complete_sums(self.merged.original.variables.len() - self.state.values.len())?;
        let is_feasible = self.make_feasible()?;
        self.rounds.objective = self.state.objective();
        Ok(is_complete && is_feasible)
    }

    /// The status and the KKT gap at the end, or `None` if time ran out.
    fn descend(&mut self) -> Result<Option<(Status, f64)>> {
        loop {
            if self.limits.monitor.is_out_of_time(self.state.sums.has_started) {
                return Ok(None);
            }
            let extremes = self.active.survey(&self.state);
            let gap = extremes.gap();
            let noise = self.noise();
            self.state.sums.gap = gap;
            self.check_for_overflow(gap, noise)?;

            let tolerance = self.tolerance(&extremes);
            let goal = self.refinement.goal(tolerance, noise, self.state.sums.precision);
            let steps_left = self.limits.max_iterations.saturating_sub(self.rounds.stats.iterations);
            let is_stuck = self.rounds.pace.is_stuck(self.state.sums.precision, noise / tolerance);
            let is_over = gap <= goal || steps_left == 0 || is_stuck;

            if self.active.has_parked() && (is_over || self.active.is_due(gap)) {
                self.rounds.pace.forgive();
                if !self.active.restore(&mut self.state)? {
                    return Ok(None);
                }
            } else if !is_over {
                if !self.take_round(&extremes, goal, steps_left)? {
                    return Ok(None);
                }
            } else {
                let was_stuck_in_float64 = is_stuck && self.state.sums.precision == Precision::Double;
                let Some(verdict) = self.certify()? else { return Ok(None) };
                let status =
                    self.refinement.status(&verdict, tolerance, noise, steps_left, was_stuck_in_float64);
                if let Some(status) = status {
                    return Ok(Some((status, verdict.gap)));
                }
                if self.needs_tube && self.returned_values().1 {
                    return Ok(Some((Status::Stalled, verdict.gap)));
                }
                self.rounds.pace.restart();
                self.rounds.objective = self.state.objective();
                self.state.measure_length();
            }
        }
    }

    /// The gap at which to stop. Nu-SVC's is `tol` times its margin. But where a long search has shown no margin, and
    /// `|w|²` says that any would be too thin to use, it is plain `tol`, as in LIBSVM. The fit then stalls.
    fn tolerance(&self, extremes: &Extremes) -> f64 {
        let problem = &self.merged.problem;
        let is_long = self.rounds.stats.iterations > LONG_SEARCH * problem.variables.len() as u64;
        // At the optimum, |w|² is νW times the margin, less the margin errors.
        let has_no_margin = matches!(problem.unit, Unit::Margin)
            && extremes.margin() < extremes.gap().max(THINNEST_MARGIN)
            && self.rounds.objective / problem.sums[0] < THINNEST_MARGIN;
        if is_long && has_no_margin {
            self.limits.tol
        } else {
            extremes.tolerance(self.limits.tol, problem.unit)
        }
    }

    /// Returns false if time ran out.
    fn take_round(&mut self, extremes: &Extremes, goal: f64, steps_left: u64) -> Result<bool> {
        self.active.shrink(&mut self.state, extremes);
        self.rounds.next(&mut self.state, &mut self.active, extremes, goal, steps_left)
    }

    /// Mends the bounds and the sums of a start, or the rounding that steps have left in the sums. No row may be
    /// parked. Returns false if time ran out.
    fn make_feasible(&mut self) -> Result<bool> {
        let state = &self.state;
        if self.merged.problem.is_feasible(&state.values) {
            return Ok(true);
        }
        let feasible = self.merged.problem.nearest_feasible(&state.values, |at| state.gradient(at as u32));
        let changes = self.state.assign((0..).zip(feasible));
        self.state.sums.update(0, &changes)
    }

    /// Has the certificate judge the values as the model will hold them. `None` if time ran out.
    fn certify(&mut self) -> Result<Option<Verdict>> {
        self.state.sums.precision = Precision::Double;
        if !self.make_feasible()? {
            return Ok(None);
        }
        let problem = self.merged.original;
        let (values, is_one_group) = self.returned_values();
        let entries =
            problem.variables.iter().zip(&values).enumerate().map(|(at, (variable, &value))| Entry {
                row: self.state.mobility[self.merged.target(at)].row,
                output: 0,
                group: if is_one_group { 0 } else { variable.group.into() },
                linear: variable.linear,
                lower: variable.lower,
                upper: variable.upper,
                value,
            });
        let group_sums = if is_one_group { &[0.0; 2] } else { &problem.sums };
        let candidate =
            Candidate { entries, group_sums, unit: problem.unit, is_rescaled: problem.is_rescaled };
        self.certificate.judge(&candidate, &mut self.state.sums)
    }

    /// The original variables' values as the model will hold them, and whether those make one group of two.
    fn returned_values(&self) -> (Vec<f64>, bool) {
        let mut values = self.merged.split_values(&self.state.values);
        let is_one_group = self.merged.original.cancel_pairs(&mut values);
        (values, is_one_group)
    }

    fn check_for_overflow(&self, gap: f64, noise: f64) -> Result<()> {
        // Without a bound, values grow until no score has a digit left. A margin that thin is none.
        let has_run_away = |&at: &u32| {
            let (variable, value, _) = self.state.entry(at);
            let row = self.state.sums.rounding[variable.sample as usize];
            variable.upper.is_infinite()
                && value * row.scale * row.error * Precision::Double.roundoff() > 1e-2
        };
        if self.rounds.working_set().iter().any(has_run_away) {
            return Err(inseparable());
        }
        if (noise + gap + self.rounds.objective).is_finite() {
            return Ok(());
        }
        let is_hard = self.state.variables.iter().any(|variable| variable.upper.is_infinite());
        Err(if is_hard { inseparable() } else { Error::Unsolvable(super::OVERFLOW.into()) })
    }

    /// The typical rounding error of a gradient, in roundoffs.
    fn noise(&self) -> f64 {
        match self.rounds.working_set() {
            [] => self.state.noise(0..self.state.values.len() as u32),
            members => self.state.noise(members.iter().copied()),
        }
    }
}
