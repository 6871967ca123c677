//! Divides a solve's time into that which threads or devices share, and the serial rest.
//!
//! Each span is also logged at the trace level, as `stage start end multiply-adds`, with the times in seconds since the
//! solve began. `benches/replay.rs` reads that log.

use std::time::Instant;

const LOG_TARGET: &str = "gramsvm::timeline";

/// The kinds of work that is not serial.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// Kernel values that the CPU always computes: those within a working set, and those in double-double.
    Block,
    /// A product over many rows, which a device can take. The solver needs its result to go on.
    Product,
    /// The same, while the next block is solved.
    OverlappedProduct,
    /// A pass of the host's shards over their gradients.
    Scan,
    /// Waiting for shards on devices or on other machines.
    Wait,
}

pub struct Timeline {
    started: Instant,
    shared_seconds: f64,
}

/// A moment, and how much time had been shared until then.
#[derive(Clone, Copy)]
pub struct Mark {
    at: Instant,
    shared_seconds: f64,
}

impl Timeline {
    pub fn new() -> Self {
        Self { started: Instant::now(), shared_seconds: 0.0 }
    }

    pub fn mark(&self) -> Mark {
        Mark { at: Instant::now(), shared_seconds: self.shared_seconds }
    }

    /// Counts all the time since the mark as shared. It may hold other spans.
    pub fn share_since(&mut self, mark: Mark, stage: Stage, work: f64) {
        let seconds = mark.at.elapsed().as_secs_f64();
        self.shared_seconds = mark.shared_seconds + seconds;
        let start = mark.at.duration_since(self.started).as_secs_f64();
        log::trace!(target: LOG_TARGET, "{stage:?} {start} {} {work}", start + seconds);
    }

    /// Logs the solving of a block, which took one thread from `start` to `end`.
    pub fn log_block_solve(&self, start: Instant, end: Instant) {
        let seconds = |moment: Instant| moment.duration_since(self.started).as_secs_f64();
        log::trace!(target: LOG_TARGET, "Solve {} {} 0", seconds(start), seconds(end));
    }

    pub fn serial_seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64() - self.shared_seconds
    }
}
