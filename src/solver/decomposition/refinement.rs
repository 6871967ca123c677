//! The gap that rounds aim for, and what follows when the certificate rejects their answer.
//!
//! The certificate leaves accurate gradients behind, so going on from there is iterative refinement: the steps are
//! small, and so are their rounding errors. It ends where float64 has no nearer coefficients to offer.

use super::decomposable::Assessment;
use crate::numeric::simd::Precision;
use crate::solver::certificate::Verdict;

/// Float32 aims for this share of the tolerance, which leaves room for the correction in float64.
const SINGLE_GOAL_SHARE: f64 = 0.9;
/// Float64 first aims for this share, which leaves room for the error bounds.
const DOUBLE_GOAL_SHARE: f64 = 0.995;
/// The true noise is about this share of its estimate.
const NOISE_SHARE: f64 = 0.3;
/// The rejections that may fail to halve the gap, where float64's rounding could be the reason.
const MOST_IDLE_REJECTIONS: u32 = 4;
/// Rounding could be the reason once the goal is within this factor of the noise, or under this share of the tolerance.
const NEAR_NOISE_FACTOR: f64 = 100.0;
const LEAST_GOAL_SHARE: f64 = 1e-3;
/// Fresh gradients are less noisy than the estimate says. So after a rejection, the noise never holds the goal above
/// the rejected gap divided by this.
const LEAST_GAP_REDUCTION: f64 = 8.0;

pub struct Refinement {
    /// The share of the tolerance to aim for in float64. It halves at each rejection that does not halve the gap.
    goal_share: f64,
    /// The certificate's bound on the gap at the last rejection, and when that bound last halved.
    last_gap: f64,
    gap_at_last_halving: f64,
    idle_rejections: u32,
}

impl Refinement {
    pub fn new() -> Self {
        Self {
            goal_share: DOUBLE_GOAL_SHARE,
            last_gap: f64::INFINITY,
            gap_at_last_halving: f64::INFINITY,
            idle_rejections: 0,
        }
    }

    /// The gap at which to ask the certificate. Below the noise of a precision, the computed gap says nothing.
    pub fn goal(&self, assessment: &Assessment, precision: Precision) -> f64 {
        let noise = NOISE_SHARE * assessment.noise * precision.roundoff();
        match precision {
            Precision::Single => (SINGLE_GOAL_SHARE * assessment.tolerance).max(noise),
            Precision::Double => {
                (self.goal_share * assessment.tolerance).max(noise.min(self.last_gap / LEAST_GAP_REDUCTION))
            }
        }
    }

    /// Records a rejection, and returns whether to give up.
    pub fn is_exhausted(&mut self, verdict: &Verdict, assessment: &Assessment, has_stalled: bool) -> bool {
        // The two tolerances differ only in nu-SVC, once its margin is thinner than the solver chases.
        if verdict.tolerance < assessment.tolerance / 2.0 && verdict.gap <= assessment.tolerance {
            return true;
        }
        if verdict.gap_bound < self.gap_at_last_halving / 2.0 {
            self.gap_at_last_halving = verdict.gap_bound;
        } else {
            self.goal_share /= 2.0;
            let noise = assessment.noise * Precision::Double.roundoff();
            let is_near_noise = noise > self.goal_share * assessment.tolerance / NEAR_NOISE_FACTOR;
            self.idle_rejections +=
                u32::from(has_stalled || is_near_noise || self.goal_share < LEAST_GOAL_SHARE);
        }
        self.last_gap = verdict.gap_bound;
        self.idle_rejections >= MOST_IDLE_REJECTIONS
    }
}

/// The error that seven in eight of these are below. Unlike their mean, an outlying row does not move it.
pub fn typical_error(mut errors: Vec<f64>) -> f64 {
    let rank = (errors.len() - 1) * 7 / 8;
    let (_, typical, _) = errors.select_nth_unstable_by(rank, f64::total_cmp);
    *typical
}
