//! One sample's variables.

use crate::solver::problem::SampleBounds;

/// A sample's own variable is still at its bound if the others add up to within this share of it.
const NEAR_BOUND: f64 = 1e-9;
/// A sum that is off by less than this share is mended in its largest term alone.
const ROUNDING_OF_SUM: f64 = 1e-14;

/// A sample's maximal violating pair of classes.
pub struct ViolatingPair {
    pub up: usize,
    pub down: usize,
    /// The difference of their gradients, which is the sample's KKT gap.
    pub gap: f64,
}

impl SampleBounds {
    #[inline(always)]
    pub fn violating_pair(self, beta: &[f64], gradient: impl Fn(usize) -> f64) -> ViolatingPair {
        let mut up = (0, f64::INFINITY);
        let mut down = (0, f64::NEG_INFINITY);
        for (class, &beta) in beta.iter().enumerate() {
            let gradient = gradient(class);
            up = if gradient < up.1 && beta < self.upper(class) { (class, gradient) } else { up };
            down = if gradient > down.1 { (class, gradient) } else { down };
        }
        ViolatingPair { up: up.0, down: down.0, gap: down.1 - up.1 }
    }

    /// Whether several variables are below their bounds, so that they can move both ways.
    pub fn is_free(self, beta: &[f64]) -> bool {
        beta.iter().enumerate().filter(|&(class, &beta)| beta < self.upper(class)).count() > 1
    }

    /// Makes the variables add up to zero again. The sample's own class takes up the difference unless it is at its
    /// bound, and then the others are scaled to match it.
    pub fn restore_sum(self, beta: &mut [f64]) {
        let bound = self.own_upper;
        let was_at_bound = std::mem::take(&mut beta[self.own_class]) >= bound;
        let negated_sum = |beta: &[f64]| beta.iter().fold(0.0, |total, beta| total - beta);
        let others = negated_sum(beta);
        let least_at_bound = if was_at_bound { bound * (1.0 - NEAR_BOUND) } else { bound };
        if others < least_at_bound {
            beta[self.own_class] = others;
            return;
        }
        if (others - bound).abs() > ROUNDING_OF_SUM * bound {
            beta.iter_mut().for_each(|beta| *beta *= bound / others);
        }
        // The largest takes up the rounding. So two classes' values are exactly opposite, as their one machine needs.
        let largest = (0..beta.len()).min_by(|&a, &b| beta[a].total_cmp(&beta[b])).unwrap_or(self.own_class);
        beta[largest] = 0.0;
        beta[largest] = negated_sum(beta) - bound;
        beta[self.own_class] = bound;
    }
}

/// Once all of a sample's variables but one are back at zero, what is left in that one is rounding.
#[inline(always)]
pub fn clear_residue(beta: &mut [f64]) {
    if beta.iter().filter(|&&beta| beta != 0.0).count() == 1 {
        beta.fill(0.0);
    }
}
