//! The threads that work runs on.
//!
//! Rayon's global pool hangs in the child of a `fork`, so it is never used: work enters a pool of this
//! process through [`run`], and outside any pool [`for_each`] is a plain loop. Work that moves to
//! another thread takes its cancellation [`Scope`] along.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, mpsc};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cancel::{self, Scope};
use crate::error::{Error, Result};

/// Multiply-adds that take about as long as waking a thread, some 30 microseconds.
const WORTH_SHARING: f64 = 2e6;

/// `RAYON_NUM_THREADS` if it is set, and otherwise the cores that this process may use.
pub fn default_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
        asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    });
    *COUNT
}

/// The threads that the caller can share work with, itself included.
pub fn available() -> usize {
    if rayon::current_thread_index().is_some() { rayon::current_num_threads() } else { 1 }
}

/// Runs `job` in a pool of `count` threads. Small jobs, and jobs that are in a pool already, stay where they are.
pub fn run<R: Send>(
    count: Option<usize>,
    multiply_adds: f64,
    job: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    let in_pool = rayon::current_thread_index().is_some();
    if multiply_adds < 4.0 * WORTH_SHARING || (in_pool && count.is_none_or(|count| count == available())) {
        return job();
    }
    let pool = pool(count.unwrap_or_else(default_count))?;
    let scope = Scope::current();
    if in_pool || !scope.can_cancel() {
        return pool.install(|| scope.enter(job));
    }
    let mut result = Err(Error::Cancelled);
    pool.in_place_scope(|jobs| {
        let (done, finished) = mpsc::channel();
        let (result, scope) = (&mut result, &scope);
        jobs.spawn(move |_| {
            *result = scope.enter(job);
            _ = done.send(());
        });
        // This thread keeps asking whether to stop while it waits. The job sees the answer through the scope.
        _ = cancel::receive(&finished);
    });
    result
}

/// Runs a job that cannot be interrupted, in a pool of its own that is as large as the caller's.
/// If the call is cancelled, it returns at once, and those threads end when the job does.
pub fn run_detached<R: Send + 'static>(job: impl FnOnce() -> Result<R> + Send + 'static) -> Result<R> {
    let (sender, result) = mpsc::channel();
    let pool = start_pool(available())?;
    let thread = std::thread::spawn(move || _ = sender.send(pool.install(job)));
    cancel::receive(&result)?.unwrap_or_else(|| std::panic::resume_unwind(thread.join().unwrap_err()))
}

/// The pool of so many threads. Starting one ends those that are idle, apart from the default one.
fn pool(count: usize) -> Result<Arc<ThreadPool>> {
    static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if let Some((_, pool)) =
        pools.iter().find(|(owner, pool)| *owner == process && pool.current_num_threads() == count)
    {
        return Ok(pool.clone());
    }
    // A pool from before a fork has no threads here, and ending it could wait for a lock that one of them held.
    pools.retain(|(owner, pool)| {
        *owner != process || Arc::strong_count(pool) > 1 || pool.current_num_threads() == default_count()
    });
    let pool = Arc::new(start_pool(count)?);
    pools.push((process, pool.clone()));
    Ok(pool)
}

fn start_pool(count: usize) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|index| format!("gramsvm-{index}"));
    builder.build().map_err(|cause| Error::parameter("threads", count, format!("possible to start: {cause}")))
}

/// Maps the items, on several threads if all of them together are worth it.
pub fn map<I: Send, R: Send>(
    items: impl Iterator<Item = I>,
    multiply_adds: f64,
    each: impl Fn(I) -> R + Sync + Send,
) -> Vec<R> {
    if multiply_adds < WORTH_SHARING || available() == 1 {
        return items.map(each).collect();
    }
    let scope = Scope::current();
    items.collect::<Vec<_>>().into_par_iter().with_max_len(1).map(|item| scope.enter(|| each(item))).collect()
}

pub fn for_each<I: Send>(items: impl Iterator<Item = I>, multiply_adds: f64, each: impl Fn(I) + Sync + Send) {
    map(items, multiply_adds, each);
}

/// The same, but it skips the items that are left once the call is cancelled. Call [`cancel::check`] before
/// using what they wrote.
pub fn for_each_until_cancelled<I: Send>(
    items: impl Iterator<Item = I>,
    multiply_adds: f64,
    each: impl Fn(I) + Sync + Send,
) {
    let scope = Scope::current();
    for_each(items, multiply_adds, |item| {
        if !scope.is_cancelled() {
            each(item);
        }
    });
}

/// Runs long jobs in order, at most one a thread at a time, and stops at the first error or when cancelled.
///
/// Rayon's own iterators would let a thread that waits inside one job start another on top of it,
/// which breaks the memory budget.
pub fn queue<R: Send + Sync>(count: usize, job: impl Fn(usize) -> Result<R> + Sync + Send) -> Result<Vec<R>> {
    drain(count, job, |worker| for_each(0..available().min(count), f64::INFINITY, |_| worker()))
}

/// The same for work of about a millisecond, from outside any pool. The caller starts at once, and does not
/// sleep while it waits for the pool to wake.
pub fn queue_briefly<R: Send + Sync>(
    threads: usize,
    count: usize,
    job: impl Fn(usize) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let pool = pool(threads)?;
    let scope = Scope::current();
    drain(count, job, |worker| {
        pool.in_place_scope(|jobs| {
            (1..threads.min(count)).for_each(|_| jobs.spawn(|_| scope.enter(worker)));
            worker();
        });
    })
}

/// Whether work is large enough to share, yet so short that waking the pool would be much of it.
pub fn is_brief(multiply_adds: f64) -> bool {
    rayon::current_thread_index().is_none()
        && (4.0 * WORTH_SHARING..100.0 * WORTH_SHARING).contains(&multiply_adds)
}

/// `launch` runs the worker that it is given on some threads, and waits for them.
fn drain<R: Send + Sync>(
    count: usize,
    job: impl Fn(usize) -> Result<R> + Sync,
    launch: impl FnOnce(&(dyn Fn() + Sync)),
) -> Result<Vec<R>> {
    let results: Vec<OnceLock<Result<R>>> = (0..count).map(|_| OnceLock::new()).collect();
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    launch(&|| {
        while !failed.load(Relaxed) {
            let index = next.fetch_add(1, Relaxed);
            let Some(slot) = results.get(index) else { break };
            let result = slot.get_or_init(|| cancel::check().and_then(|()| job(index)));
            failed.fetch_or(result.is_err(), Relaxed);
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
