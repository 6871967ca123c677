//! How large the next block is, how far to solve it, and when rounds no longer help.

use crate::numeric::simd::Precision;

/// After this many rounds without progress, the present precision has no more to give.
const PATIENCE: u32 = 30;
/// The largest block, which takes 32 MiB in float64.
const MAX_SIZE: usize = 2048;

pub struct Pace {
    size: usize,
    best_gap: f64,
    idle_rounds: u32,
    /// The gap when it last halved or was found not to, and the rounds since.
    mark: f64,
    rounds_since_mark: usize,
    /// How often rounds have been found to crawl: in all, and since the best gap last halved.
    crawls: i32,
    crawls_in_a_row: u32,
    halved_gap: f64,
    unsolved_blocks: u32,
}

impl Pace {
    /// The first working set is as good as random, so it is small.
    pub fn new() -> Self {
        let gap = f64::INFINITY;
        Self {
            size: 128,
            best_gap: gap,
            idle_rounds: 0,
            mark: gap,
            rounds_since_mark: 0,
            crawls: 0,
            crawls_in_a_row: 0,
            halved_gap: gap,
            unsolved_blocks: 0,
        }
    }

    /// One block of all the active variables beats several rounds, up to twice the usual size.
    pub fn size(&self, n_active: usize) -> usize {
        if n_active <= (2 * self.size).min(MAX_SIZE) { n_active } else { self.size }
    }

    /// The share of the gap to solve a block to. Further is wasted while other variables have yet to move.
    pub fn inner_share(&self, is_everything: bool) -> f64 {
        (if is_everything { 0.01 } else { 0.05 }) * 0.01f64.powi(self.crawls)
    }

    /// `noise` is a gradient's error in roundoffs, over the tolerance. Once rounding the values in float64 moves the
    /// gradients by the tolerance, crawling soon means that the answer is out of reach.
    pub fn is_stuck(&self, precision: Precision, noise: f64) -> bool {
        let allowed_crawls = if noise * Precision::Double.roundoff() >= 1.0 { 2 } else { 100 };
        // Float32 blurs small curvatures, so that Newton steps along a flat direction stay short.
        let is_too_flat = precision == Precision::Single && self.unsolved_blocks >= 2;
        self.idle_rounds >= PATIENCE || self.crawls_in_a_row >= allowed_crawls || is_too_flat
    }

    /// Notes a block that ran out of steps before it reached its goal.
    pub fn record_unsolved_block(&mut self) {
        self.unsolved_blocks += 1;
    }

    /// Allows one more round, now that the gradient has changed.
    pub fn forgive(&mut self) {
        self.idle_rounds = self.idle_rounds.min(PATIENCE - 1);
    }

    /// Gives a fresh chance, now that the certificate has corrected the gradient.
    pub fn restart(&mut self) {
        self.idle_rounds = 0;
        self.crawls_in_a_row = 0;
    }

    /// Takes a round's gap at its start, and its gain as a share of the objective.
    ///
    /// Rounds crawl in a kernel of low rank with a large C: the gap comes from a few long samples, and small
    /// blocks only trade it among them. Each time that it fails to halve, blocks grow and are solved further.
    pub fn record(&mut self, gap: f64, gain: f64, n_active: usize) {
        self.idle_rounds = if gap < self.best_gap || gain > 1e-13 { 0 } else { self.idle_rounds + 1 };
        self.best_gap = self.best_gap.min(gap);
        if gap < self.halved_gap / 2.0 {
            (self.halved_gap, self.crawls_in_a_row) = (gap, 0);
        }
        self.rounds_since_mark += 1;
        let is_crawling = self.rounds_since_mark > 50 + 8 * n_active / self.size;
        if is_crawling {
            (self.crawls, self.crawls_in_a_row) = ((self.crawls + 1).min(3), self.crawls_in_a_row + 1);
        }
        if is_crawling || gap < self.mark / 2.0 {
            (self.mark, self.rounds_since_mark) = (gap, 0);
        }
    }

    /// A block costs its size squared, so it is large only while a good part of it moves, and no larger than the
    /// product over the active rows can pay for. Where Newton steps were needed, it grows to hold their variables.
    pub fn resize(&mut self, n_rows: usize, moved: usize, newton_variables: usize) {
        let usual = (8 * moved).min((n_rows / 6).clamp(256, 768));
        let least = if self.crawls > 0 { 256 << self.crawls } else { 64 };
        self.size =
            usual.max(newton_variables * 5 / 2).max(self.size * 7 / 8).clamp(least, MAX_SIZE) / 16 * 16;
    }
}
