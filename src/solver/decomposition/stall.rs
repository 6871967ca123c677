//! Notices when rounds slow down, and when they no longer help.

use super::decomposable::Assessment;
use crate::numeric::simd::Precision;

/// After this many rounds without progress, the present precision has no more to give.
const MOST_IDLE_ROUNDS: u32 = 30;
/// A round that lowers the objective by less than this share has gained only rounding.
const LEAST_RELATIVE_DECREASE: f64 = 1e-13;

/// A round is *idle* if it improves neither the gap nor the objective. A *slowdown* is a run of rounds in which the
/// gap fails to halve.
pub struct StallDetector {
    best_gap: f64,
    idle_rounds: u32,
    /// The gap at the start of the present run of rounds, and the length of that run.
    gap_at_start_of_run: f64,
    rounds_in_run: usize,
    /// The gap when it last fell to half its record, and the slowdowns since then.
    gap_at_last_halving: f64,
    consecutive_slowdowns: u32,
    /// The blocks that ran out of steps before they reached their gap.
    unsolved_blocks: u32,
}

impl StallDetector {
    pub fn new() -> Self {
        Self {
            best_gap: f64::INFINITY,
            idle_rounds: 0,
            gap_at_start_of_run: f64::INFINITY,
            rounds_in_run: 0,
            gap_at_last_halving: f64::INFINITY,
            consecutive_slowdowns: 0,
            unsolved_blocks: 0,
        }
    }

    /// Takes the gap before a round, and the round's decrease as a share of the objective.
    pub fn record_round(&mut self, gap: f64, relative_decrease: f64, ran_out_of_steps: bool) {
        let has_progressed = gap < self.best_gap || relative_decrease > LEAST_RELATIVE_DECREASE;
        self.idle_rounds = if has_progressed { 0 } else { self.idle_rounds + 1 };
        self.best_gap = self.best_gap.min(gap);
        self.unsolved_blocks += u32::from(ran_out_of_steps);
    }

    /// Counts a round, and returns whether the gap has now failed to halve within `allowed_rounds`.
    pub fn detect_slowdown(&mut self, gap: f64, allowed_rounds: usize) -> bool {
        if gap < self.gap_at_last_halving / 2.0 {
            self.gap_at_last_halving = gap;
            self.consecutive_slowdowns = 0;
        }
        self.rounds_in_run += 1;
        let is_slowdown = self.rounds_in_run > allowed_rounds;
        self.consecutive_slowdowns += u32::from(is_slowdown);
        if is_slowdown || gap < self.gap_at_start_of_run / 2.0 {
            self.gap_at_start_of_run = gap;
            self.rounds_in_run = 0;
        }
        is_slowdown
    }

    /// Whether more rounds in this precision would be wasted.
    pub fn is_stalled(&self, assessment: &Assessment, precision: Precision) -> bool {
        // Where float64's own noise exceeds the tolerance, a slowdown soon means that the answer is out of reach.
        let is_below_noise = assessment.noise / assessment.tolerance * Precision::Double.roundoff() >= 1.0;
        let allowed_slowdowns = if is_below_noise { 2 } else { 100 };
        // Float32 blurs small curvatures, so its Newton steps along a flat direction stay short.
        let is_too_flat = precision == Precision::Single && self.unsolved_blocks >= 2;
        self.idle_rounds >= MOST_IDLE_ROUNDS || self.consecutive_slowdowns >= allowed_slowdowns || is_too_flat
    }

    /// Shrunk members have come back, and one of them may be able to move.
    pub fn allow_one_more_round(&mut self) {
        self.idle_rounds = self.idle_rounds.min(MOST_IDLE_ROUNDS - 1);
    }

    /// The certificate has corrected the gradient, so rounds get a fresh chance.
    pub fn restart(&mut self) {
        self.idle_rounds = 0;
        self.consecutive_slowdowns = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WELL_CONDITIONED: Assessment = Assessment { gap: 1.0, tolerance: 1e-3, noise: 1.0 };

    #[test]
    fn only_rounds_that_improve_nothing_lead_to_a_stall() {
        let mut detector = StallDetector::new();
        for _ in 0..100 {
            detector.record_round(1.0, 1e-6, false);
        }
        for _ in 0..MOST_IDLE_ROUNDS {
            assert!(!detector.is_stalled(&WELL_CONDITIONED, Precision::Double));
            detector.record_round(1.0, 0.0, false);
        }
        assert!(detector.is_stalled(&WELL_CONDITIONED, Precision::Double));
        detector.allow_one_more_round();
        assert!(!detector.is_stalled(&WELL_CONDITIONED, Precision::Double));
    }

    #[test]
    fn slowdowns_end_a_solve_only_below_the_noise() {
        let mut detector = StallDetector::new();
        let halving = (0..40).filter(|&round| detector.detect_slowdown(0.9f64.powi(round), 10));
        assert_eq!(halving.count(), 0);
        let flat = (0..25).filter(|_| detector.detect_slowdown(0.9f64.powi(40), 10));
        assert_eq!(flat.count(), 2);
        assert!(!detector.is_stalled(&WELL_CONDITIONED, Precision::Double));
        assert!(detector.is_stalled(&Assessment { noise: 1e14, ..WELL_CONDITIONED }, Precision::Double));
    }
}
