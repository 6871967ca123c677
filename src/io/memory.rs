//! Refuses data that memory cannot hold, while that is still an error and not an abort.
//!
//! A small gzip file can hold any amount of data, so readers check as their buffers grow.

/// The copies of its values that a file needs besides the reader's: a growing buffer doubles, and a fit
/// makes a scaled copy and a packed one.
const SPARE_COPIES: usize = 2;
/// The memory that a row needs besides its values: its label and its prediction, or in a fit the solver's
/// variables, gradients and bounds. Regression, with two variables a row, was measured at 480 bytes.
const PREDICTION_ROW_BYTES: usize = 96;
const TRAINING_ROW_BYTES: usize = 512;

/// Checks that the system would grant what it takes to use `rows` rows, whose values fill `bytes`.
pub fn check_rows(bytes: usize, rows: usize, is_training: bool) -> Result<(), String> {
    let row_bytes = if is_training { TRAINING_ROW_BYTES } else { PREDICTION_ROW_BYTES };
    check(bytes.saturating_mul(SPARE_COPIES).saturating_add(rows.saturating_mul(row_bytes)))
}

/// Checks that the system would grant `bytes` more. No page is touched, so asking costs microseconds.
pub fn check(bytes: usize) -> Result<(), String> {
    let mut probe = Vec::<u8>::new();
    let outcome = probe.try_reserve_exact(bytes);
    // The optimiser may remove an allocation that nothing uses.
    std::hint::black_box(&probe);
    outcome.map_err(|_| {
        format!(
            "the data do not fit in memory: what has been read needs {} MiB more, which the system refuses; \
             use fewer rows, or allow more memory",
            bytes >> 20
        )
    })
}
