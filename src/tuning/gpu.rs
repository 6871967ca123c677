//! A GPU's latencies, and the limits of its drivers.

// Whether to use a GPU.

/// The work that a CPU thread does in about half a second, which opening a GPU can take.
pub const WORTH_OPENING: f64 = 2.5e10;
/// About this share of a large job's time is not divided among the threads, so 64 of them count as 15.
pub const SERIAL_SHARE: f64 = 0.05;
/// The work that a thread does in a few round trips to a GPU that is open.
pub const WORTH_SENDING: f64 = 2.5e8;
/// The work that two cores do in one round trip. Under `auto`, a fit keeps smaller products on the CPU.
pub const WORTH_A_TRIP: f64 = 3e7;
/// The solver looks at the clock after this much of a long product: about a second on a weak GPU, and on the fastest
/// still several times what the host spends on the results.
pub const WORK_BETWEEN_TIME_CHECKS: f64 = 4e11;
/// A GPU keeps the gradient of at least this many rows. Fewer come home quicker than they can be scanned there.
pub const MIN_SHARD_ROWS: usize = 512;
/// A block or product gets one more GPU for each so much work, which a slow GPU does while a thread starts.
pub const WORTH_ANOTHER_GPU: f64 = 5e7;
/// On a GPU a linear fit takes quadratic time, and through its weight vector on the CPU linear time. Up to this many
/// rows both are quick, so a fit that asks for the GPU gets it.
pub const MAX_LINEAR_ROWS: usize = 1000;
/// Threads sleep while the GPU works for them. With at least this many, several problems keep it busy.
pub const MIN_THREADS: usize = 8;

/// No tile has fewer rows, so a workgroup that goes wrong spoils at least so many neighbours.
pub const MIN_WORKGROUP_ROWS: usize = 64;

/// The scores in one batch of a prediction: enough to fill a GPU.
pub const BATCH_SCORES: usize = 1 << 22;
/// The rows in one batch of a prediction, which bounds the memory of their prepared copy.
pub const MAX_BATCH_ROWS: usize = 1 << 16;
/// A product has one row checked on the CPU, and one more for each so many. A fast GPU does some thousands meanwhile.
pub const ROWS_PER_SPOT_CHECK: usize = 1 << 14;

/// How a device's memory is divided, which only the wgpu backend reads.
#[cfg(feature = "gpu")]
pub mod memory {
    /// The default budget, as a share of a card's own memory. The rest is for the display and the driver.
    pub const DISCRETE_SHARE: f64 = 0.8;
    /// The same for memory that the CPU uses too, and that already holds the samples once.
    pub const INTEGRATED_SHARE: f64 = 0.5;
    /// The default budget if the driver does not tell the memory. Most cards have this much.
    pub const UNKNOWN_CARD_BUDGET: u64 = 4 << 30;

    /// Samples that stay on the device leave this much of the budget, or half, to dispatches: room for several at once.
    pub const MAX_WORKING_BYTES: u64 = 1 << 30;
    /// Dispatches that are sized for less memory than this would not hold one tile.
    pub const MIN_WORKING_BYTES: u64 = 1 << 18;
    /// Samples stream in pieces of at most this size: milliseconds on the bus, against which a round trip is small.
    pub const MAX_PIECE_BYTES: u64 = 32 << 20;
    /// A thread converts this much at a time, which is still in its cache when it is staged.
    pub const CHUNK_BYTES: u64 = 512 << 10;
    /// Rows that take this little are uploaded in about the time of one more dispatch.
    pub const WORTH_GATHERING_BYTES: usize = 4 << 20;

    /// Samples that do not fit one device are cut so that this many bindings fill it. A device's share of the rows
    /// then wastes at most two of them.
    pub const BINDINGS_IN_FULL_MEMORY: u64 = 16;
    /// Each run of rows in one binding takes a dispatch. A pair of classes may pass through every binding twice.
    pub const MAX_RUNS_PER_BINDING: usize = 2;
    /// An upload that evicts other samples brings at most this many rows for each that was asked for.
    pub const MAX_ROWS_PER_ROW_ASKED: usize = 4;

    /// The pool keeps at most this much in idle buffers: those of two of the largest dispatches.
    pub const MAX_POOL_BYTES: u64 = 256 << 20;
    /// Drivers align buffers to about this size anyway.
    pub const MIN_BUFFER_BYTES: u64 = 256;
}

/// The limits on one dispatch, which only the wgpu backend reads.
#[cfg(feature = "gpu")]
pub mod dispatch {
    use std::time::Duration;

    /// A dispatch takes about this long at the measured rate. The shortest watchdogs allow a few hundred milliseconds.
    pub const DISPATCH_SECONDS: f64 = 0.04;
    /// Before any rate is measured, a dispatch has the work that the weakest GPUs do in about a tenth of a second.
    pub const UNMEASURED_WORK: f64 = 5e9;
    /// A software adapter does this much in a few tenths of a second. A cancelled call waits for two dispatches.
    pub const SOFTWARE_WORK: f64 = 5e8;
    /// A dispatch is sized to take a fraction of a second, so a device that is silent for this long has hung.
    pub const TIMEOUT: Duration = Duration::from_secs(30);
    /// Results come back at most this much at a time, so that reading them overlaps the next dispatch.
    pub const MAX_RESULT_BYTES: u64 = 32 << 20;

    /// A workgroup sums at most this many columns in float32, which bounds the rounding error. Float64 adds the rest.
    pub const MAX_SLICE_COLUMNS: usize = 1024;
    /// One workgroup runs on one core of a GPU. The slowest such core does this much in about 30 ms.
    pub const MAX_WORKGROUP_WORK: usize = 1 << 29;
    /// The largest GPUs have over a hundred cores, and each runs several workgroups at once.
    pub const WORKGROUPS_TO_FILL: usize = 1024;

    /// Mesa's software adapter silently ends an invocation's loops after 65,535 iterations in all.
    pub const MAX_SOFTWARE_ITERATIONS: usize = 65_000;
    /// The iterations of each tile apart from its dot products: the loops around them, and a wide product's.
    pub const TILE_ITERATIONS: usize = 128;
    /// The cost of each non-zero in the sparse shader, which loads every value that it multiplies.
    pub const SPARSE_TERM_COST: usize = 8;
    /// The cost of applying the kernel's formula to a dot product.
    pub const FORMULA_COST: usize = 16;
}

/// The race in which a device's candidate tiles are checked and timed.
#[cfg(feature = "gpu")]
pub mod race {
    use std::ops::Range;
    use std::time::Duration;

    /// A job of this much work takes a weak GPU several times as long as a race.
    pub const WORTH_RACING: f64 = 2e11;
    /// `auto` takes a GPU whose products are this many times as fast as the CPU's. A job also waits for its trips.
    pub const LEAD_TO_PREFER: f64 = 1.5;
    /// Features are rounded up to a power of two within these. Beyond either, the same tile stays the best.
    pub const MIN_FEATURES: usize = 16;
    pub const MAX_FEATURES: usize = 512;

    /// The made-up samples, which are also the columns of a timed product: one whole slice.
    pub const SAMPLES: usize = 1024;
    /// The product that is checked passes the edges of every tile.
    pub const CHECKED_ROWS: usize = 261;
    pub const CHECKED_COLUMNS: usize = 131;
    /// A sum may be off by this many times its estimated error, since the CPU's own sum is rounded too.
    pub const ERROR_MARGIN: f64 = 2.0;

    /// The rows of a timed product double from the first number until it takes `MIN_SECONDS`, which dwarfs a round trip.
    pub const MIN_ROWS: usize = 256;
    pub const MAX_ROWS: usize = 1 << 21;
    pub const MIN_SECONDS: f64 = 0.004;
    /// Each candidate gets its best of so many rounds, or of those that start within this time.
    pub const MAX_ROUNDS: usize = 3;
    pub const TIME_FOR_ROUNDS: Duration = Duration::from_millis(300);
    /// A rate outside these comes from a damaged file.
    pub const PLAUSIBLE_RATES: Range<f64> = 1e3..1e15;
}

/// What a float64 product on a GPU costs besides its arithmetic.
#[cfg(feature = "gpu")]
pub mod float64 {
    /// One CPU thread does this much in a few milliseconds, so less is not worth a race or a copy of the rows.
    pub const MIN_WORK: f64 = 1e8;
    /// Its uploads, its submission and the wait.
    pub const ROUND_TRIP_SECONDS: f64 = 3e-4;
    /// Converting and sending samples goes at about 4 GB a second.
    pub const SECONDS_PER_BYTE: f64 = 2.5e-10;
    /// A row's index and its sum take as long to gather, move, check and add as so many bytes of samples.
    pub const BYTES_PER_ROW: usize = 48;
}
