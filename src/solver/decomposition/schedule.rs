//! How large the next working set is, and how far its block is solved.

use super::decomposable::{BlockLimits, BlockOutcome, NextRound};
use crate::solver::kernel_sums::KernelSums;
use crate::tuning::solver::{
    FIRST_WORKING_SET, LARGEST_WORKING_SET, SMALLEST_WORKING_SET, USUAL_WORKING_SET,
};

/// A block is solved to this share of the present gap. Further is wasted while other members have yet to move.
const GAP_REDUCTION: f64 = 0.05;
/// The same, for a block that holds every active member.
const GAP_REDUCTION_OF_ALL: f64 = 0.01;
/// A block is solved no further than this share of the final goal. Ending a little under it spares a last round.
const SHARE_OF_GOAL: f64 = 0.7;
/// After this many escalations, a working set has the largest size.
const MOST_ESCALATIONS: i32 = 3;

pub struct BlockSchedule {
    size: usize,
    /// Each escalation doubles the least size, and solves blocks a hundred times further.
    escalations: i32,
}

impl BlockSchedule {
    pub fn new() -> Self {
        Self { size: FIRST_WORKING_SET, escalations: 0 }
    }

    /// One block of all the active members beats several rounds, up to twice the scheduled size. Rounds stop
    /// overlapping at the first slowdown, in case stale selections caused it.
    pub fn next_round(&self, n_active: usize) -> NextRound {
        let takes_all = n_active <= (2 * self.size).min(LARGEST_WORKING_SET);
        NextRound { size: if takes_all { n_active } else { self.size }, may_overlap: self.escalations == 0 }
    }

    /// `gap` is the present KKT gap, and `goal` the one at which rounds will end.
    pub fn block_limits(&self, n_members: usize, n_active: usize, gap: f64, goal: f64) -> BlockLimits {
        let reduction = if n_members == n_active { GAP_REDUCTION_OF_ALL } else { GAP_REDUCTION };
        let reduction = reduction * 0.01f64.powi(self.escalations);
        // The step limit keeps a round well under a second.
        BlockLimits {
            gap: (reduction * gap).max(SHARE_OF_GOAL * goal),
            steps: 100 * n_members.min(1024) as u64,
        }
    }

    /// The rounds within which the gap should halve: eight passes over the active members, and fifty more.
    pub fn rounds_to_halve_gap(&self, n_active: usize) -> usize {
        50 + 8 * n_active / self.size
    }

    /// Answers a slowdown. Those come with a kernel of low rank and a large C: the gap is due to a few long samples,
    /// and small blocks only pass it from one to another.
    pub fn escalate(&mut self) {
        self.escalations = (self.escalations + 1).min(MOST_ESCALATIONS);
    }

    /// Sets the next size from the last block. A block costs its size squared, so it is large only while a good part
    /// of it moves, and no larger than the product over the active rows can pay for. Where Newton steps were needed,
    /// it grows to hold their members. It falls by at most an eighth a round.
    pub fn adapt(&mut self, sums: &KernelSums<'_>, last: &BlockOutcome) {
        // Larger blocks save kernel values, and the longer SMO steps pay for that only beside large products on the CPU.
        let balanced = (2.0 * sums.n_rows() as f64 * sums.matrix.cost()).sqrt() as usize;
        let has_cheap_products = sums.is_on_devices || sums.matrix.caches_columns();
        let usual = *USUAL_WORKING_SET.end();
        let most = if has_cheap_products { usual } else { balanced.clamp(usual, 2 * usual) };
        let affordable = (sums.active_rows().len() / 6).clamp(*USUAL_WORKING_SET.start(), most);
        let wanted =
            (8 * last.n_moved).min(affordable).max(last.n_newton_members * 5 / 2).max(self.size * 7 / 8);
        let least = if self.escalations > 0 {
            USUAL_WORKING_SET.start() << self.escalations
        } else {
            SMALLEST_WORKING_SET
        };
        // Sixteen float32 values fill a cache line.
        self.size = wanted.clamp(least, LARGEST_WORKING_SET) / 16 * 16;
    }
}
