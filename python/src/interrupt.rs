//! Runs work without the GIL, so that Ctrl-C stops it.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gramsvm::Progress;
use gramsvm::progress::Observer;
use pyo3::prelude::*;

use crate::convert::raise;

/// Looking for signals takes the GIL, so shorter work never does it.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Runs `work`, and raises what a signal handler raises meanwhile.
pub fn run<R: Send>(py: Python<'_>, work: impl FnOnce() -> gramsvm::Result<R> + Send) -> PyResult<R> {
    run_polling(py, |py| py.check_signals(), work)
}

/// The same for a fit. `on_progress` hears of its progress twice a second.
pub fn run_reporting<R: Send>(
    py: Python<'_>,
    on_progress: Option<Py<PyAny>>,
    work: impl FnOnce(Option<Observer>) -> gramsvm::Result<R> + Send,
) -> PyResult<R> {
    let Some(on_progress) = on_progress else { return run(py, || work(None)) };
    let latest = Arc::new(Mutex::new(Progress::default()));
    let observer = Observer::new({
        let latest = latest.clone();
        move |progress| {
            *lock(&latest) = *progress;
            ControlFlow::Continue(())
        }
    });
    let timer = Timer::new(REPORT_INTERVAL);
    let poll = move |py: Python<'_>| {
        py.check_signals()?;
        if timer.is_due() {
            let Progress { problems_done, problems, iterations, kkt_gap, .. } = *lock(&latest);
            on_progress.call1(py, (problems_done, problems, iterations, kkt_gap))?;
        }
        Ok(())
    };
    run_polling(py, poll, || work(Some(observer)))
}

/// An exception from `poll` cancels the work. Only this thread calls it, because Python runs signal handlers
/// on its main thread alone.
fn run_polling<R: Send>(
    py: Python<'_>,
    poll: impl Fn(Python<'_>) -> PyResult<()> + Send + Sync + 'static,
    work: impl FnOnce() -> gramsvm::Result<R> + Send,
) -> PyResult<R> {
    let caller = thread::current().id();
    let timer = Timer::new(SIGNAL_INTERVAL);
    let exception = Arc::new(Mutex::new(None));
    let should_stop = {
        let exception = exception.clone();
        move || {
            if thread::current().id() != caller || !timer.is_due() {
                return false;
            }
            let Some(Err(raised)) = Python::try_attach(&poll) else { return false };
            *lock(&exception) = Some(raised);
            true
        }
    };
    let result = py.detach(|| gramsvm::cancellable(should_stop, work));
    match lock(&exception).take() {
        Some(raised) => Err(raised),
        None => result.map_err(raise),
    }
}

/// A timer that is due once in each interval.
struct Timer {
    interval: Duration,
    last: Mutex<Instant>,
}

impl Timer {
    fn new(interval: Duration) -> Self {
        Self { interval, last: Mutex::new(Instant::now()) }
    }

    fn is_due(&self) -> bool {
        let mut last = lock(&self.last);
        let is_due = last.elapsed() >= self.interval;
        if is_due {
            *last = Instant::now();
        }
        is_due
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
