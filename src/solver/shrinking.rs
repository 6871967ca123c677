//! The rule by which every solver shrinks (Joachims, 1999): a variable leaves if it is at a bound, and its gradient is
//! past the range in which its threshold is expected to stay. Each solver brings its own estimate of that range.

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
        let up_key = if beta < upper { gradient } else { f64::INFINITY };
        let low_key = if beta > lower { -gradient } else { f64::INFINITY };
        self.shrinks_by_keys(up_key, low_key)
    }

    /// `up_key` is the gradient of a variable in `I_up`, and `low_key` minus that of one in `I_low`. Otherwise each is
    /// infinity.
    #[inline(always)]
    pub fn shrinks_by_keys(self, up_key: f64, low_key: f64) -> bool {
        (up_key > self.high) & (low_key > -self.low)
    }
}
