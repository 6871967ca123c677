//! The solvers' cost models and size thresholds. They decide the path that a solver takes, never its answer.
//!
//! They are constants and not measurements, so that a fit gives the same bits on any number of threads.

/// The multiply-adds of a product between two looks at the clock: a fifth of a second on one slow core.
pub const WORK_BETWEEN_TIME_CHECKS: f64 = 8e9;

/// The price of a double-double kernel value, over that of a float32 one. It is computed without SIMD.
pub const DOUBLE_DOUBLE_COST: f64 = 200.0;

/// The first working set is as good as random, so it is small.
pub const FIRST_WORKING_SET: usize = 128;

/// Below this size, a round's fixed costs outweigh its block.
pub const SMALLEST_WORKING_SET: usize = 64;

/// A working set is usually a sixth of the active rows, within this range. Its block then fits in the
/// second-level cache, and costs less than the product that follows it.
pub const USUAL_WORKING_SET: std::ops::RangeInclusive<usize> = 256..=768;

/// The largest working set. Its block takes 32 MiB in float64.
pub const LARGEST_WORKING_SET: usize = 2048;

/// Up to this many variables, the whole matrix in float64 costs less than the bookkeeping that would spare some of it.
pub const LARGEST_TINY_PROBLEM: usize = 128;
/// Up to this many variables, one block with all of them is quicker than rounds. Its rows then take at most 13 MB.
pub const LARGEST_SMALL_PROBLEM: usize = 1280;
/// The same where values cost so much that its longer steps hardly count. In float32 its rows take at most 26 MB.
pub const LARGEST_COSTLY_SMALL_PROBLEM: usize = 2560;
/// Such a block gets this many rows at a time. Fewer waste fewer values, but each batch costs a few passes.
pub const ROWS_PER_BATCH: usize = 48;

/// Rounds overlap where there are this many active rows for each member of the working set. With fewer, correcting the
/// candidates would cost a good part of the product.
pub const LEAST_ROWS_PER_MEMBER_TO_OVERLAP: usize = 16;

/// When rounds overlap, a scan offers this many times the usual candidates, because the update that it lacks reorders
/// them. On the race's workloads, three cost the fewest kernel values.
pub const CANDIDATE_FACTOR_IN_OVERLAP: usize = 3;

/// The share of the active variables that could be shrunk is estimated from about this many, to within a few percent.
pub const SHRINKING_PROBES: usize = 128;

/// Shards on devices shrink only to save this much work a round. Less would vanish in the time of the trip.
pub const WORTH_RELOADING_DEVICES: f64 = 1e8;

/// The price of reading a cached kernel value from main memory, in multiply-adds.
pub const CACHE_READ_COST: f64 = 30.0;

/// The kernel values that a problem can cache under the default budget, on a machine with 8 GB.
pub const USUAL_CACHED_VALUES: usize = 250_000_000;

/// From so many rows on, the certificate gains by using each value twice, although it must then store and read it.
pub const LEAST_ROWS_TO_MIRROR: usize = 200;
/// The rows of a tile of those values: enough to repay fetching or scattering its columns.
pub const MIRRORED_TILE_ROWS: usize = 256;
/// It takes at least this many columns at a time, which repay fetching the rows.
pub const NARROWEST_MIRRORED_BAND: usize = 64;

/// The cycles of one SMO step in a block whose rows take so many bytes, as measured with AVX-512.
pub fn smo_step_cycles(row_bytes: usize) -> f64 {
    200.0 + 0.16 * row_bytes as f64
}

/// The cycles of an active-set step's Cholesky factorisation, with the gathering of its matrix.
pub fn factorisation_cycles(n_unknowns: usize) -> f64 {
    let size = n_unknowns as f64;
    1e4 + size * size * (8.0 + size / 40.0)
}

/// The cycles that it takes an active-set step to fix one variable at its bound.
pub fn fixing_cycles(n_unknowns: usize) -> f64 {
    (n_unknowns * n_unknowns) as f64 / 2.0
}

/// The cycles after which an active-set step ends where it is, which keeps it to a few tenths of a second.
pub fn active_set_budget_cycles(n_unknowns: usize) -> f64 {
    8.0 * factorisation_cycles(n_unknowns).clamp(1e7, 1e8)
}

/// Below this many variables, decomposition alone is as quick as with a linear solver before it.
pub const LEAST_VARIABLES_FOR_LINEAR_SOLVER: usize = 1000;

/// Above this many features, rows are nearly orthogonal and most variables are free. That suits coordinate descent,
/// and makes a Newton system dear.
pub const MOST_FEATURES_FOR_SSNAL: usize = 5000;

/// From this many features on, very sparse rows try coordinate descent first. A few passes usually do, and each costs less
/// than a Newton system.
pub const FEWEST_FEATURES_FOR_DESCENT: usize = 200;

/// SSNAL pays in Crammer and Singer's problem up to this many weights, or more with so many rows for each.
pub const FEW_CRAMMER_SINGER_WEIGHTS: usize = 500;
pub const ROWS_PER_CRAMMER_SINGER_WEIGHT: usize = 25;

/// The price of a multiply-add in a conjugate-gradient step, over one in a matrix product. A step is two passes
/// over the rows, each at a quarter of the speed.
pub const CONJUGATE_GRADIENT_COST: f64 = 8.0;

/// A preconditioner takes in this many rows at a time, in bands of so many columns for each thread. Both then stay in the
/// second-level cache.
pub const PRECONDITIONER_ROWS: usize = 256;
pub const PRECONDITIONER_COLUMNS: usize = 96;

/// Landmark features are stored if they take no more than this. Computing a kernel value again takes two or three times as
/// long as reading a feature.
pub const MOST_STORED_FEATURE_BYTES: usize = 1 << 30;
/// Otherwise rows meet the landmarks this many at a time, unless their features are more than so many values.
pub const LANDMARK_BATCH_ROWS: usize = 1 << 13;
pub const LANDMARK_BATCH_VALUES: usize = 1 << 22;

/// The pairs of so many classes, of up to so many rows each, share a stored matrix. They use most of their values.
pub const LEAST_SMALL_CLASSES: usize = 8;
pub const MOST_ROWS_IN_SMALL_CLASS: usize = 64;
/// That matrix has two sides of about this many rows, and then stays in the second-level cache.
pub const ROWS_PER_SIDE: usize = 128;

/// Kernel ridge is solved from its whole matrix up to this many rows, and where that may be indefinite up to so many.
pub const LARGEST_DIRECT_RIDGE: usize = 1500;
pub const LARGEST_INDEFINITE_RIDGE: usize = 5000;
/// Its preconditioner may cost about as much as this many products, and hold so many float32 values, which are 1.2 GB.
pub const PRODUCTS_FOR_RIDGE_PRECONDITIONER: f64 = 14.0;
pub const MOST_RIDGE_PRECONDITIONER_VALUES: usize = 300_000_000;
/// It gains this many columns at a time: enough for matrix products to run near their peak.
pub const PIVOTS_PER_BLOCK: usize = 128;
