//! The threads that work runs on.
//!
//! Rayon's global pool hangs in the child of a `fork`, so it is never used: work enters a pool of this
//! process through [`run`], and outside any pool [`for_each`] is a plain loop. Work that moves to
//! another thread takes its cancellation [`Scope`] along.
//!
//! Each argument called `work` is a rough count of multiply-adds, which decides whether threads are worth waking.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, mpsc};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cancel::{self, Scope};
use crate::error::{Error, Result};
use crate::tuning::cpu::{MAX_BRIEF_WORK, WORTH_ENTERING_POOL, WORTH_SHARING};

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
    if is_in_pool() { rayon::current_num_threads() } else { 1 }
}

fn is_in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// Runs `body` in a pool of `n_threads`. It stays where it is if its work is small, or if it is in such a pool already.
pub fn run<R: Send>(
    n_threads: Option<usize>,
    work: f64,
    body: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    let is_in_right_pool = is_in_pool() && n_threads.is_none_or(|n_threads| n_threads == available());
    if work < WORTH_ENTERING_POOL || is_in_right_pool {
        return body();
    }
    let pool = pool(n_threads.unwrap_or_else(default_count))?;
    let scope = Scope::current();
    if is_in_pool() || !scope.can_cancel() {
        return pool.install(|| scope.enter(body));
    }
    let mut result = Err(Error::Cancelled);
    pool.in_place_scope(|spawner| {
        let (done, finished) = mpsc::channel();
        let result = &mut result;
        let scope = &scope;
        spawner.spawn(move |_| {
            *result = scope.enter(body);
            _ = done.send(());
        });
        // This thread keeps asking whether to stop while it waits. `body` sees the answer through the scope.
        _ = cancel::receive(&finished);
    });
    result
}

/// Runs a `body` that cannot be interrupted, in a pool of its own that is as large as the caller's.
/// If the call is cancelled, it returns at once, and those threads end when `body` does.
pub fn run_detached<R: Send + 'static>(body: impl FnOnce() -> Result<R> + Send + 'static) -> Result<R> {
    let (sender, result) = mpsc::channel();
    let pool = start_pool(available())?;
    let thread = std::thread::spawn(move || _ = sender.send(pool.install(body)));
    match cancel::receive(&result)? {
        Some(result) => result,
        None => std::panic::resume_unwind(thread.join().unwrap_err()),
    }
}

/// The pool of so many threads. Starting one ends those that are idle, apart from the default one.
fn pool(n_threads: usize) -> Result<Arc<ThreadPool>> {
    /// Each pool, with the process that started it.
    static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    for (owner, pool) in pools.iter() {
        if *owner == process && pool.current_num_threads() == n_threads {
            return Ok(pool.clone());
        }
    }
    pools.retain(|(owner, pool)| {
        // A pool from before a fork has no threads here, and ending it could wait for a lock that one of them held.
        let is_inherited = *owner != process;
        let is_in_use = Arc::strong_count(pool) > 1;
        is_inherited || is_in_use || pool.current_num_threads() == default_count()
    });
    let pool = Arc::new(start_pool(n_threads)?);
    pools.push((process, pool.clone()));
    Ok(pool)
}

/// A pool that is shared with nothing else.
pub fn start_pool(n_threads: usize) -> Result<ThreadPool> {
    let builder =
        ThreadPoolBuilder::new().num_threads(n_threads).thread_name(|index| format!("gramsvm-{index}"));
    builder
        .build()
        .map_err(|cause| Error::parameter("threads", n_threads, format!("possible to start: {cause}")))
}

/// Runs `here` on this thread, which may share it out further, and `elsewhere` at the same time if a thread is free.
pub fn join<A, B: Send>(here: impl FnOnce() -> A, elsewhere: impl FnOnce() -> B + Send) -> (A, B) {
    if available() == 1 {
        return (here(), elsewhere());
    }
    let scope = Scope::current();
    let mut second = None;
    let first = rayon::in_place_scope(|spawner| {
        spawner.spawn(|_| second = Some(scope.enter(elsewhere)));
        here()
    });
    (first, second.expect("the scope waits for its job"))
}

/// Maps the items, on several threads if all of them together are worth it.
pub fn map<I: Send, R: Send>(
    items: impl Iterator<Item = I>,
    work: f64,
    each: impl Fn(I) -> R + Sync + Send,
) -> Vec<R> {
    if work < WORTH_SHARING || available() == 1 {
        return items.map(each).collect();
    }
    let scope = Scope::current();
    items.collect::<Vec<_>>().into_par_iter().with_max_len(1).map(|item| scope.enter(|| each(item))).collect()
}

/// The same, for items that give no result.
pub fn for_each<I: Send>(items: impl Iterator<Item = I>, work: f64, each: impl Fn(I) + Sync + Send) {
    map(items, work, each);
}

/// The same, but it skips the items that are left once the call is cancelled. Call [`cancel::check`] before
/// using what they wrote.
pub fn for_each_until_cancelled<I: Send>(
    items: impl Iterator<Item = I>,
    work: f64,
    each: impl Fn(I) + Sync + Send,
) {
    let scope = Scope::current();
    for_each(items, work, |item| {
        if !scope.is_cancelled() {
            each(item);
        }
    });
}

/// The same for items that can fail. It skips those that are left after the first error, or once the call is cancelled.
pub fn try_for_each<I: Send>(
    items: impl Iterator<Item = I>,
    work: f64,
    each: impl Fn(I) -> Result<()> + Sync + Send,
) -> Result<()> {
    let failure = OnceLock::new();
    for_each_until_cancelled(items, work, |item| {
        if failure.get().is_none()
            && let Err(error) = each(item)
        {
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or_else(cancel::check, Err)
}

/// Maps each item on a thread of its own, the first on the caller's, if all of them together are worth it.
///
/// Unlike [`map`], the caller takes up no other job while it waits, so it may hold a lock.
pub fn map_apart<I: Send, R: Send>(
    mut items: impl Iterator<Item = I>,
    work: f64,
    each: impl Fn(I) -> R + Sync,
) -> Vec<R> {
    if work < WORTH_ENTERING_POOL {
        return items.map(each).collect();
    }
    let Some(first) = items.next() else { return Vec::new() };
    let scope = Scope::current();
    let each = |item: I| scope.enter(|| each(item));
    std::thread::scope(|spawner| {
        let others: Vec<_> = items.map(|item| spawner.spawn(|| each(item))).collect();
        let mut results = vec![each(first)];
        for other in others {
            results.push(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}

/// Runs `n_jobs` long jobs in order, at most one a thread at a time, and stops at the first error or when cancelled.
///
/// Rayon's own iterators would let a thread that waits inside one job start another on top of it,
/// which breaks the memory budget.
pub fn queue<R: Send + Sync>(
    n_jobs: usize,
    job: impl Fn(usize) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    run_queue(n_jobs, job, |worker| for_each(0..available().min(n_jobs), f64::INFINITY, |_| worker()))
}

/// The same for work of about a millisecond, from outside any pool. The caller starts at once, and does not
/// sleep while it waits for the pool to wake.
pub fn queue_briefly<R: Send + Sync>(
    n_threads: usize,
    n_jobs: usize,
    job: impl Fn(usize) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let pool = pool(n_threads)?;
    let scope = Scope::current();
    run_queue(n_jobs, job, |worker| {
        pool.in_place_scope(|spawner| {
            for _ in 1..n_threads.min(n_jobs) {
                spawner.spawn(|_| scope.enter(worker));
            }
            worker();
        });
    })
}

/// Whether work is large enough to share, yet so short that waking the pool would be much of it.
pub fn is_brief(work: f64) -> bool {
    !is_in_pool() && (WORTH_ENTERING_POOL..MAX_BRIEF_WORK).contains(&work)
}

/// `launch` runs the worker that it is given on some threads, and waits for them. Each takes jobs until none is left.
fn run_queue<R: Send + Sync>(
    n_jobs: usize,
    job: impl Fn(usize) -> Result<R> + Sync,
    launch: impl FnOnce(&(dyn Fn() + Sync)),
) -> Result<Vec<R>> {
    let results: Vec<OnceLock<Result<R>>> = (0..n_jobs).map(|_| OnceLock::new()).collect();
    let next_job = AtomicUsize::new(0);
    let has_failed = AtomicBool::new(false);
    launch(&|| {
        while !has_failed.load(Relaxed) {
            let index = next_job.fetch_add(1, Relaxed);
            let Some(slot) = results.get(index) else { break };
            let result = slot.get_or_init(|| cancel::check().and_then(|()| job(index)));
            has_failed.fetch_or(result.is_err(), Relaxed);
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
