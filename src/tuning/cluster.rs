//! The sizes of a cluster's messages, and what its coordinator does itself.

use std::time::Duration;

/// The samples in one message: enough that its latency does not show, and little beside a machine's memory.
pub const MESSAGE_BYTES: usize = 16 << 20;

/// The most samples that the coordinator caches for one problem. Working sets overlap mostly with the last few, so
/// more would save few trips.
pub const SAMPLE_CACHE_BYTES: usize = 32 << 20;

/// The coordinator computes a product itself if its rows times the cost of a value are at most this. A round then
/// takes a few milliseconds, as a trip to the workers would.
pub const MAX_LOCAL_COLUMN_COST: f64 = 5e5;

/// The evenly spaced rows from which every machine chooses the same centre and format. A centre near the data will do.
pub const LAYOUT_ROWS: usize = 256;

/// How long the coordinator waits for a reply before it looks for cancellation, and for the worker. A person does not
/// notice this delay, and most replies come sooner.
pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A request that loses its worker this many times running is probably what kills it. Dask's own limit is the same.
pub const MOST_LOSSES: usize = 3;

/// The coordinator fetches at most this many rows to see whether a model gives them all one class. That is no more
/// than a working set may have.
pub const MOST_ROWS_TO_DIAGNOSE: usize = 2000;
