//! Runs long work so that Ctrl-C stops it.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use gramsvm::{Observer, Progress};
use pyo3::prelude::*;

use crate::convert::raise;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Python runs signal handlers only on its main thread, so the work goes to another while this one
/// waits without the GIL. `report` hears of the progress twice a second.
pub fn run<R: Send>(
    py: Python<'_>,
    report: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(Observer) -> gramsvm::Result<R> + Send,
) -> PyResult<R> {
    // `None` asks the work to stop.
    let latest = Arc::new(Mutex::new(Some(Progress::default())));
    let (shared, lock) = (latest.clone(), || latest.lock().unwrap_or_else(PoisonError::into_inner));
    let observer =
        Observer::new(move |progress| match &mut *shared.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(latest) => {
                *latest = *progress;
                ControlFlow::Continue(())
            }
            None => ControlFlow::Break(()),
        });
    std::thread::scope(|scope| {
        let (running, mut finished) = mpsc::channel::<()>();
        let worker = scope.spawn(move || (work(observer), drop(running)).0);
        let (mut outcome, mut reported, finished) = (Ok(()), Instant::now(), &mut finished);
        while outcome.is_ok()
            && py.detach({
                let finished = &mut *finished;
                move || finished.recv_timeout(SIGNAL_INTERVAL)
            }) == Err(mpsc::RecvTimeoutError::Timeout)
        {
            outcome = py.check_signals();
            let progress = lock().unwrap_or_default();
            if let Some(report) = report.filter(|_| outcome.is_ok() && reported.elapsed() >= REPORT_INTERVAL)
            {
                outcome = report
                    .call1((progress.problems_done, progress.problems, progress.iterations, progress.kkt_gap))
                    .map(drop);
                reported = Instant::now();
            }
        }
        *lock() = None;
        let result = py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.and_then(|()| result.map_err(raise))
    })
}
