//! A GPU's latencies, and the limits of its drivers.

/// The scores in one batch of a prediction: enough to fill a GPU.
pub const BATCH_SCORES: usize = 1 << 22;
/// The rows in one batch of a prediction, which bounds the memory of their prepared copy.
pub const MAX_BATCH_ROWS: usize = 1 << 16;
