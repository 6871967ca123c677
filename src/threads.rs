//! The threads that work runs on.
//!
//! Rayon's global pool hangs in the child of a `fork`, so it is never used: work enters a pool of this
//! process through [`run`], and outside any pool [`for_each`] is a plain loop.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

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
    pool(count.unwrap_or_else(default_count))?.install(job)
}

fn pool(count: usize) -> Result<Arc<ThreadPool>> {
    static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let (mut pools, process) = (POOLS.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    if let Some((_, pool)) =
        pools.iter().find(|(owner, pool)| *owner == process && pool.current_num_threads() == count)
    {
        return Ok(pool.clone());
    }
    let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|index| format!("gramsvm-{index}"));
    let pool = builder
        .build()
        .map_err(|cause| Error::parameter("threads", count, format!("possible to start: {cause}")))?;
    pools.push((process, Arc::new(pool)));
    Ok(pools[pools.len() - 1].1.clone())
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
    items.collect::<Vec<_>>().into_par_iter().with_max_len(1).map(each).collect()
}

pub fn for_each<I: Send>(items: impl Iterator<Item = I>, multiply_adds: f64, each: impl Fn(I) + Sync + Send) {
    map(items, multiply_adds, each);
}

/// Runs long jobs in order, at most one a thread at a time, and stops at the first error.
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
    drain(count, job, |worker| {
        pool.in_place_scope(|scope| {
            (1..threads.min(count)).for_each(|_| scope.spawn(|_| worker()));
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
            failed.fetch_or(slot.get_or_init(|| job(index)).is_err(), Relaxed);
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
