//! Time limits, progress and cancellation, shared by all the problems of a fit.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::status::Stop;
use crate::cancel::{self, cancellable};
use crate::error::{Error, Result};

/// How far a fit has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The QPs that are solved: one for each class pair, fold and candidate.
    pub problems_done: usize,
    /// The QPs in all.
    pub problems: usize,
    /// Solver steps so far.
    pub iterations: u64,
    /// The KKT gap of the QP that reports.
    pub kkt_gap: f64,
}

/// Hears of a fit's progress many times a second, from any of its threads. `Break` cancels the fit.
#[derive(Clone)]
pub struct Observer(Arc<Callback>);

type Callback = dyn Fn(&Progress) -> ControlFlow<()> + Send + Sync;

impl Observer {
    /// Wraps a callback.
    pub fn new(callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }
}

/// An observer equals its own clones, and no other.
impl PartialEq for Observer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// A solve that has yet to take its first round may run this long past the time limit. That round is quick, and
/// makes its machine usable.
const GRACE: Duration = Duration::from_millis(300);

/// When a solve must stop.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub tol: f64,
    pub max_iterations: u64,
    pub monitor: &'a Monitor,
}

/// Holds a fit's deadline and its counts of progress. Clones share the counts.
#[derive(Clone)]
pub struct Monitor {
    deadline: Option<Instant>,
    observer: Option<Observer>,
    counters: Arc<Counters>,
}

#[derive(Default)]
struct Counters {
    problems: AtomicUsize,
    problems_done: AtomicUsize,
    iterations: AtomicU64,
    is_cancelled: AtomicBool,
}

impl Monitor {
    /// The time limit counts from now.
    pub fn new(time_limit: Option<Duration>, observer: Option<Observer>) -> Self {
        let deadline = time_limit.and_then(|limit| Instant::now().checked_add(limit));
        Self { deadline, observer, counters: Arc::default() }
    }

    /// Adds to the number of QPs that the fit will solve.
    pub fn expect(&self, problems: usize) {
        self.counters.problems.fetch_add(problems, Relaxed);
    }

    /// Counts one QP as solved.
    pub fn finish_one(&self) {
        self.counters.problems_done.fetch_add(1, Relaxed);
    }

    /// Reports more iterations, and fails if the fit is cancelled.
    pub fn report(&self, iterations: u64, kkt_gap: f64) -> Result<()> {
        cancel::check()?;
        self.tell_observer(iterations, kkt_gap)
    }

    fn tell_observer(&self, new_iterations: u64, kkt_gap: f64) -> Result<()> {
        let Some(Observer(callback)) = &self.observer else { return Ok(()) };
        let counters = &self.counters;
        let progress = Progress {
            problems_done: counters.problems_done.load(Relaxed),
            problems: counters.problems.load(Relaxed),
            iterations: counters.iterations.fetch_add(new_iterations, Relaxed) + new_iterations,
            kkt_gap,
        };
        if counters.is_cancelled.load(Relaxed) || callback(&progress).is_break() {
            counters.is_cancelled.store(true, Relaxed);
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    /// Runs a step other than a solve, which the observer can cancel. The result is `None` if the time limit cut the
    /// step short.
    pub fn within_time_limit<R>(&self, step: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        let monitor = self.clone();
        let should_stop =
            move || monitor.tell_observer(0, f64::INFINITY).is_err() || monitor.is_out_of_time(true);
        match cancellable(should_stop, step) {
            Err(Error::Cancelled) => self.report(0, f64::INFINITY).map(|()| None),
            outcome => outcome.map(Some),
        }
    }

    /// A solve that does not yet have a usable point gets a little longer.
    pub fn is_out_of_time(&self, has_usable_point: bool) -> bool {
        let grace = if has_usable_point { Duration::ZERO } else { GRACE };
        let lateness = self.deadline.and_then(|deadline| Instant::now().checked_duration_since(deadline));
        lateness.is_some_and(|lateness| lateness >= grace)
    }

    /// They are infinite if there is no limit.
    pub fn seconds_left(&self) -> f64 {
        self.deadline.map_or(f64::INFINITY, |deadline| {
            deadline.saturating_duration_since(Instant::now()).as_secs_f64()
        })
    }

    pub fn check_time(&self, has_usable_point: bool) -> Result<(), Stop> {
        if self.is_out_of_time(has_usable_point) { Err(Stop::TimeLimit) } else { Ok(()) }
    }
}
