//! The default budget of the cache of kernel columns.

use std::num::NonZero;
use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::backend::device::Compute;
use crate::threads;
use crate::tuning::cpu::{CACHE_SHARE_OF_MEMORY, LEAST_DEFAULT_CACHE_BYTES};

/// A fit on only some of the cores is probably one of several, and so gets only their share.
pub(crate) fn default_cache_bytes(compute: &Compute) -> usize {
    static BYTES_PER_CORE: LazyLock<(f64, usize)> = LazyLock::new(|| {
        let n_cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        (CACHE_SHARE_OF_MEMORY * usable_memory_bytes() as f64 / n_cores as f64, n_cores)
    });
    let (bytes_per_core, n_cores) = *BYTES_PER_CORE;
    let n_threads = compute.threads.unwrap_or_else(threads::default_count).min(n_cores);
    ((bytes_per_core * n_threads as f64) as usize).max(LEAST_DEFAULT_CACHE_BYTES)
}

/// The machine's memory, or less under a container's limit or one on the address space.
fn usable_memory_bytes() -> usize {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(ram) else { return 0 };
    let of_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let mut bytes = usize::try_from(system.total_memory().min(of_container)).unwrap_or(usize::MAX);
    while bytes > LEAST_DEFAULT_CACHE_BYTES && memmap2::MmapMut::map_anon(bytes / 2).is_err() {
        bytes /= 2;
    }
    bytes
}
