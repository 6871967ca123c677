//! The CPU's speeds and cache sizes.

/// The scores in one batch of a prediction: few enough to stay in the second-level cache.
pub const BATCH_SCORES: usize = 1 << 16;
/// The rows in one batch of a prediction: few enough that every thread gets several batches.
pub const MAX_BATCH_ROWS: usize = 2048;
/// Fewer rows than this do not repay reading the support vectors.
pub const MIN_BATCH_ROWS: usize = 24;

/// Above this cost, mirroring a value of a symmetric matrix is quicker than computing it.
pub const WORTH_MIRRORING: f64 = 200.0;

/// The cost of each value in a pass that reads rows once, and so waits for memory.
pub const PASS_COST: f64 = 10.0;
/// The rows that one thread takes at a time in such a pass: enough to repay handing them out.
pub const ROWS_PER_PASS_TASK: usize = 2048;
