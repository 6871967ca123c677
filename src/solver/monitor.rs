//! Time limits, progress and cancellation, shared by all the problems of a fit.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::cancel::{self, cancellable};
use crate::choice::choice;
use crate::error::{Error, Result};

choice! {
    /// How a fit ended. A model is usable whatever its status.
    #[derive(PartialOrd, Ord)]
    Status as "status" {
        /// The coefficients are feasible, and their KKT gap is certified to be at most `tol`.
        Converged = "converged",
        /// The problem is too ill-conditioned for float64 to reach `tol`. Scaling the features or lowering C would help, or in nu-SVC raising nu.
        Stalled = "stalled",
        /// The iteration limit was reached.
        IterationLimit = "iteration-limit",
        /// The time limit was reached. The report's gap and objectives are then estimates.
        TimeLimit = "time-limit",
        /// The model came from a LIBSVM file, which does not say. The rest of the report is empty.
        Unknown = "unknown",
        /// A search's trial gave no model, and its `failure` says why. No model has this status.
        Failed = "failed",
    }
}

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

/// Problems that start this long after the time limit get no round at all. Before that they get one,
/// which is quick and makes them usable.
const GRACE: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct Monitor {
    deadline: Option<Instant>,
    observer: Option<Observer>,
    counters: Arc<Counters>,
}

#[derive(Default)]
struct Counters {
    problems: AtomicUsize,
    done: AtomicUsize,
    iterations: AtomicU64,
    cancelled: AtomicBool,
}

impl Monitor {
    pub fn new(time_limit: Option<Duration>, observer: Option<Observer>) -> Self {
        Self {
            deadline: time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            observer,
            counters: Arc::default(),
        }
    }

    pub fn expect(&self, problems: usize) {
        self.counters.problems.fetch_add(problems, Relaxed);
    }

    pub fn finish_one(&self) {
        self.counters.done.fetch_add(1, Relaxed);
    }

    /// Reports more iterations, and fails if the fit is cancelled.
    pub fn report(&self, iterations: u64, kkt_gap: f64) -> Result<()> {
        cancel::check()?;
        self.tell_observer(iterations, kkt_gap)
    }

    fn tell_observer(&self, iterations: u64, kkt_gap: f64) -> Result<()> {
        let Some(Observer(callback)) = &self.observer else { return Ok(()) };
        let Counters { problems, done, iterations: total, cancelled } = &*self.counters;
        let iterations = total.fetch_add(iterations, Relaxed) + iterations;
        let progress = Progress {
            problems_done: done.load(Relaxed),
            problems: problems.load(Relaxed),
            iterations,
            kkt_gap,
        };
        if cancelled.load(Relaxed) || callback(&progress).is_break() {
            cancelled.store(true, Relaxed);
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    /// Runs a step other than a solve, which the observer can cancel. `None` if the time limit cut it short.
    pub fn within_time_limit<R>(&self, step: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        let monitor = self.clone();
        let should_stop =
            move || monitor.tell_observer(0, f64::INFINITY).is_err() || monitor.is_out_of_time(true);
        match cancellable(should_stop, step) {
            Err(Error::Cancelled) => self.report(0, f64::INFINITY).map(|()| None),
            outcome => outcome.map(Some),
        }
    }

    pub fn is_out_of_time(&self, has_started: bool) -> bool {
        let grace = if has_started { Duration::ZERO } else { GRACE };
        self.deadline.is_some_and(|deadline| {
            Instant::now().checked_duration_since(deadline).is_some_and(|late| late >= grace)
        })
    }
}
