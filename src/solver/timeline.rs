//! Divides a solve's time into that which threads or devices share, and the serial rest.
//!
//! Each span is also logged at the trace level, as `stage start end rows multiply-adds`, with the times in seconds
//! since the solve began. `benches/replay.rs` reads that log.

use std::ops::Range;
use std::time::Instant;

const LOG_TARGET: &str = "gramsvm::timeline";

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// Kernel values that the CPU always computes: those of a working set, and those in double-double.
    Block,
    /// Solving a block, on one thread.
    Solve,
    /// Handing an update to the shards.
    Submit,
    /// An update's product, or its scan, in the host's shards.
    Update,
    /// Waiting for the scan of the oldest update.
    Wait,
    /// Waiting for every update, and for all the rows' sums.
    Collect,
    /// A product outside the rounds, which a device can take.
    Product,
}

/// The size of a span's work.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub n_rows: usize,
    /// A float64 one counts as two.
    pub multiply_adds: f64,
}

pub struct Timeline {
    started: Instant,
    shared_seconds: f64,
}

/// A moment, and how much time had been shared until then.
#[derive(Clone, Copy)]
pub struct Mark {
    pub at: Instant,
    shared_seconds: f64,
}

impl Timeline {
    pub fn new() -> Self {
        Self { started: Instant::now(), shared_seconds: 0.0 }
    }

    pub fn mark(&self) -> Mark {
        Mark { at: Instant::now(), shared_seconds: self.shared_seconds }
    }

    /// Counts all the time since the mark as shared, whatever part of it was already.
    pub fn share_since(&mut self, mark: Mark) {
        self.shared_seconds = mark.shared_seconds + mark.at.elapsed().as_secs_f64();
    }

    /// The same for one stage, which it logs.
    pub fn share_stage(&mut self, stage: Stage, start: Mark, work: Work) {
        self.share_since(start);
        self.log(stage, start.at..Instant::now(), work);
    }

    pub fn log(&self, stage: Stage, span: Range<Instant>, work: Work) {
        let [start, end] = [span.start, span.end].map(|at| at.duration_since(self.started).as_secs_f64());
        log::trace!(target: LOG_TARGET, "{stage:?} {start} {end} {} {}", work.n_rows, work.multiply_adds);
    }

    pub fn serial_seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64() - self.shared_seconds
    }
}
