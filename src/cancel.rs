//! Stopping a call before it is done.
//!
//! [`cancellable`] opens a [`Scope`] on its thread, and `threads` carries that scope to every thread that
//! shares the work. Long loops call [`check`].

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};

/// How often a thread that only waits asks whether to stop. A person does not notice this delay.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Runs `work`, and makes this crate's fits, predictions, Gram matrices and Nyström maps within it fail
/// with [`Error::Cancelled`] soon after `should_stop` first returns true.
///
/// `should_stop` must be quick. It is called many times a second: on this thread, even while that only waits,
/// and on the threads that share the work. It does not reach threads that `work` itself spawns.
/// A cancelled call leaves its model or learner as it was.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let x = ndarray::array![[0.0, 0.0], [1.0, 1.0]];
/// let deadline = Instant::now() + Duration::from_secs(60);
/// let gram = gramsvm::Gram::new(gramsvm::Kernel::Linear);
/// let matrix = gramsvm::cancellable(move || Instant::now() > deadline, || gram.compute(&x, &x))?;
/// # Ok::<(), gramsvm::Error>(())
/// ```
pub fn cancellable<R>(should_stop: impl Fn() -> bool + Send + Sync + 'static, work: impl FnOnce() -> R) -> R {
    let condition = Condition {
        should_stop: Box::new(should_stop),
        is_met: AtomicBool::new(false),
        outer: Scope::current(),
    };
    Scope(Some(Arc::new(condition))).enter(work)
}

/// The calls of [`cancellable`] that some work runs within, if any.
#[derive(Clone)]
pub(crate) struct Scope(Option<Arc<Condition>>);

struct Condition {
    should_stop: Box<dyn Fn() -> bool + Send + Sync>,
    /// It stays set, so that a check after some work was skipped is sure to fail.
    is_met: AtomicBool,
    outer: Scope,
}

thread_local!(static CURRENT: RefCell<Scope> = const { RefCell::new(Scope(None)) });

impl Scope {
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn can_cancel(&self) -> bool {
        self.0.is_some()
    }

    /// Runs `work` on this thread, in this scope.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Scope);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.with_borrow_mut(|current| std::mem::swap(current, &mut self.0));
            }
        }
        let _restore = Restore(CURRENT.replace(self.clone()));
        work()
    }

    pub fn is_cancelled(&self) -> bool {
        let Some(condition) = &self.0 else { return false };
        if !condition.is_met.load(Relaxed) && ((condition.should_stop)() || condition.outer.is_cancelled()) {
            condition.is_met.store(true, Relaxed);
        }
        condition.is_met.load(Relaxed)
    }
}

/// Whether the current call is cancelled. Work that stops for this reason must be followed by a [`check`].
pub(crate) fn is_cancelled() -> bool {
    Scope::current().is_cancelled()
}

/// Fails if the current call is cancelled.
pub(crate) fn check() -> Result<()> {
    if is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

/// Waits for another thread's result, unless the call is cancelled first. `None` if that thread has panicked.
pub(crate) fn receive<R>(result: &Receiver<R>) -> Result<Option<R>> {
    loop {
        match result.recv_timeout(POLL_INTERVAL) {
            Ok(result) => return Ok(Some(result)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => check()?,
        }
    }
}
