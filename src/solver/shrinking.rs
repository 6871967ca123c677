//! The rule by which every solver shrinks (Joachims, 1999): a variable leaves if it is at a bound, and its gradient is
//! past the range in which its threshold is expected to stay. Each solver brings its own estimate of that range.

use crate::shards::Sets;

#[derive(Clone, Copy)]
pub struct GradientRange {
    pub low: f64,
    pub high: f64,
}

impl GradientRange {
    pub const EVERYTHING: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn around(centre: f64, distance: f64) -> Self {
        Self { low: centre - distance, high: centre + distance }
    }

    #[inline(always)]
    pub fn shrinks(self, beta: f64, lower: f64, upper: f64, gradient: f64) -> bool {
        self.shrinks_in_sets(Sets::of(beta, lower, upper), gradient)
    }

    #[inline(always)]
    pub fn shrinks_in_sets(self, sets: Sets, gradient: f64) -> bool {
        (!sets.up | (gradient > self.high)) & (!sets.low | (gradient < self.low))
    }
}
