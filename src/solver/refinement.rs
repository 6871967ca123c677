//! What gap a solver aims for, and what it does when the certificate rejects its answer.
//!
//! The certificate leaves the solver with accurate gradients, so going on from there is iterative refinement: the
//! steps are small, and so are their rounding errors. It ends where float64 has no nearer coefficients to offer.

use super::Status;
use super::certificate::Verdict;
use crate::numeric::simd::Precision;

/// Float32 goes on to this share of the tolerance, which leaves room for the correction in float64.
const SINGLE_HEADROOM: f64 = 0.9;
/// Float64 goes on to this share, which leaves room for the error bounds.
const DOUBLE_HEADROOM: f64 = 0.995;
/// The noise estimate is about three times the true noise.
const NOISE_SHARE: f64 = 0.3;
/// The rejections that may fail to halve the gap, where float64's rounding could be the reason.
const PATIENCE: u32 = 4;

pub struct Refinement {
    /// The share of the tolerance to aim for in float64.
    headroom: f64,
    /// The gap's bound at the last rejection, and when it last halved.
    last_gap: f64,
    halved_gap: f64,
    idle_rejections: u32,
}

impl Refinement {
    pub fn new() -> Self {
        Self {
            headroom: DOUBLE_HEADROOM,
            last_gap: f64::INFINITY,
            halved_gap: f64::INFINITY,
            idle_rejections: 0,
        }
    }

    /// The gap at which to ask the certificate. `noise` is a gradient's typical error, in roundoffs.
    pub fn goal(&self, tolerance: f64, noise: f64, precision: Precision) -> f64 {
        let noise = NOISE_SHARE * noise * precision.roundoff();
        match precision {
            Precision::Single => (SINGLE_HEADROOM * tolerance).max(noise),
            Precision::Double => (self.headroom * tolerance).max(noise.min(self.last_gap / 8.0)),
        }
    }

    /// The status to end with, or `None` to go on. `tolerance` and `noise` are those that gave the goal.
    pub fn status(
        &mut self,
        verdict: &Verdict,
        tolerance: f64,
        noise: f64,
        steps_left: u64,
        was_stuck: bool,
    ) -> Option<Status> {
        if verdict.is_optimal() {
            return Some(Status::Converged);
        }
        if steps_left == 0 {
            return Some(Status::IterationLimit);
        }
        // Only nu-SVC's tolerances differ, once its margin is thinner than the solver chases.
        if verdict.tolerance < tolerance / 2.0 && verdict.gap <= tolerance {
            return Some(Status::Stalled);
        }
        if verdict.gap_bound < self.halved_gap / 2.0 {
            self.halved_gap = verdict.gap_bound;
        } else {
            self.headroom /= 2.0;
            let is_noisy = noise * Precision::Double.roundoff() > self.headroom * tolerance / 100.0;
            self.idle_rejections += u32::from(was_stuck || is_noisy || self.headroom < 1e-3);
        }
        self.last_gap = verdict.gap_bound;
        (self.idle_rejections >= PATIENCE).then_some(Status::Stalled)
    }
}

/// The error that seven in eight of these are below. Unlike their mean, an outlying row does not move it.
pub fn typical_error(mut errors: Vec<f64>) -> f64 {
    let rank = (errors.len() - 1) * 7 / 8;
    *errors.select_nth_unstable_by(rank, f64::total_cmp).1
}
