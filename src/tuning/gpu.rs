//! A GPU's latencies, and the limits of its drivers.

// Whether to use a GPU.

/// The work that a CPU thread does in about half a second, which opening a GPU can take.
pub const WORTH_OPENING: f64 = 2.5e10;
/// The work that it does in a few round trips to a GPU that is open.
pub const WORTH_SENDING: f64 = 2.5e8;
/// On a GPU a linear fit takes quadratic time, and through its weight vector on the CPU linear time. Up to this many
/// rows both are quick, so a fit that asks for the GPU gets it.
pub const MAX_LINEAR_ROWS: usize = 1000;
/// Threads sleep while the GPU works for them. With at least this many, several problems share each dispatch.
pub const MIN_THREADS: usize = 8;

/// The scores in one batch of a prediction: enough to fill a GPU.
pub const BATCH_SCORES: usize = 1 << 22;
/// The rows in one batch of a prediction, which bounds the memory of their prepared copy.
pub const MAX_BATCH_ROWS: usize = 1 << 16;
/// A product has one row checked on the CPU, and one more for each so many. A fast GPU does some thousands meanwhile.
pub const ROWS_PER_SPOT_CHECK: usize = 1 << 14;

/// The limits on one dispatch, which only the wgpu backend reads.
#[cfg(feature = "gpu")]
pub mod dispatch {
    use std::time::Duration;

    /// This much work stays under a desktop's two-second watchdog, even on an integrated GPU.
    pub const HARDWARE_WORK: f64 = 5e10;
    /// A software adapter does this much in a few tenths of a second. A cancelled call waits for two dispatches.
    pub const SOFTWARE_WORK: f64 = 5e8;
    /// A dispatch is sized to take under two seconds, so a device that is silent for this long has hung.
    pub const TIMEOUT: Duration = Duration::from_secs(30);
    /// Results come back at most this much at a time, so that reading them overlaps the next dispatch.
    pub const MAX_RESULT_BYTES: u64 = 32 << 20;

    /// Some drivers silently end an invocation's loops after 65,535 iterations in all.
    pub const MAX_ITERATIONS: usize = 65_000;
    /// The iterations of each tile apart from its dot products: a polynomial's powers, and the loops around them.
    pub const TILE_ITERATIONS: usize = 64;
    /// The cost of each non-zero in the sparse shader, whose threads diverge and read global memory.
    pub const SPARSE_TERM_COST: usize = 20;
    /// The cost of applying the kernel's formula to a dot product.
    pub const FORMULA_COST: usize = 16;
}
