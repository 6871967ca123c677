//! Arithmetic on unevaluated sums of two float64s, which carry about 32 digits (Dekker, 1971).
//!
//! Everything is inlined, so that inside [`vectorised`](crate::numeric::simd::vectorised) a fused multiply-add is one
//! instruction and not a call.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// A bound on the relative error of any one operation here. `exp` is the least accurate.
pub const ROUNDOFF: f64 = 1e-25;

/// The number `high + low`, of which `high` is the nearest float64.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct DoubleDouble {
    pub high: f64,
    pub low: f64,
}

impl From<f64> for DoubleDouble {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl DoubleDouble {
    const LN_2: Self = Self { high: std::f64::consts::LN_2, low: 2.319_046_813_846_299_6e-17 };
    const SIXTH: Self = Self { high: 1.0 / 6.0, low: 9.251_858_538_542_97e-18 };

    /// `a + b` exactly, by Knuth's TwoSum.
    #[inline(always)]
    pub fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let b_rounded = high - a;
        let a_rounded = high - b_rounded;
        Self { high, low: (a - a_rounded) + (b - b_rounded) }
    }

    /// `a × b` exactly.
    #[inline(always)]
    pub fn product(a: f64, b: f64) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    /// `e^x` for `x ≤ 0`, as `2^k (e^r)^256` with `r = (x - k ln 2) / 256`. Below `e^-700` it is zero.
    #[inline(always)]
    pub fn exp(self) -> Self {
        if self.high < -700.0 {
            return Self::default();
        }
        let k = (self.high / Self::LN_2.high).round();
        let r = (self - Self::LN_2 * k) * (1.0 / 256.0);
        // |r| < 0.0014, so the Taylor series needs only float64 from the fourth power on, and ends at the eighth.
        let tail = [5040.0, 720.0, 120.0, 24.0]
            .into_iter()
            .fold(1.0 / 40320.0, |sum: f64, factorial: f64| sum.mul_add(r.high, 1.0 / factorial));
        let mut less_one = r + r * r * (r * (r * tail + Self::SIXTH) + 0.5);
        for _ in 0..8 {
            less_one = less_one * (less_one + 2.0);
        }
        let two_to_the_k = f64::from_bits(((k + 1023.0) as u64) << 52);
        (less_one + 1.0) * two_to_the_k
    }
}

/// The error is relative to the operands, and not to a sum that cancels.
impl Add for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let leading = Self::sum(self.high, other.high);
        Self::sum(leading.high, leading.low + (self.low + other.low))
    }
}

impl Add<f64> for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: f64) -> Self {
        self + Self::from(other)
    }
}

impl Neg for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Sub for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let leading = Self::product(self.high, other.high);
        let cross_terms = self.high.mul_add(other.low, self.low * other.high);
        Self::sum(leading.high, leading.low + cross_terms)
    }
}

impl Mul<f64> for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: f64) -> Self {
        let leading = Self::product(self.high, other);
        Self::sum(leading.high, self.low.mul_add(other, leading.low))
    }
}

impl Div for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let quotient = self.high / other.high;
        let remainder = self - other * quotient;
        Self::sum(quotient, remainder.high / other.high)
    }
}

/// A running sum that keeps the rounding error of each addition (Ogita, Rump and Oishi, 2005).
#[derive(Clone, Copy, Default)]
pub struct CompensatedSum {
    rounded: f64,
    errors: f64,
}

impl CompensatedSum {
    #[inline(always)]
    pub fn add(&mut self, term: impl Into<DoubleDouble>) {
        let term = term.into();
        let sum = DoubleDouble::sum(self.rounded, term.high);
        self.rounded = sum.high;
        self.errors += sum.low + term.low;
    }

    #[inline(always)]
    pub fn total(self) -> DoubleDouble {
        DoubleDouble::sum(self.rounded, self.errors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::arithmetic::Arithmetic;

    /// The expected values are from 60-digit decimal arithmetic.
    #[test]
    fn exp_and_tanh_are_within_the_roundoff() {
        for (x, exp, tanh) in [
            (-1e-09, [0.999999999, -2.778193152587354e-17], [-1e-09, 3.3333333333333338e-28]),
            (-0.3, [0.7408182206817179, -1.805530505953e-18], [-0.2913126124515909, 6.4602656586469586e-18]),
            (
                -0.35,
                [0.7046880897187134, 1.0400012608936173e-17],
                [-0.3363755443363322, 1.725697682685358e-17],
            ),
            (
                -7.25,
                [0.000710174388842549, 3.546078199295509e-20],
                [-0.9999989913051835, -4.825784794213681e-17],
            ),
            (-333.3, [1.7768435153217187e-145, -7.266456426776262e-162], [-1.0, 0.0]),
        ] {
            let error =
                |found: DoubleDouble, [high, low]: [f64; 2]| (found - DoubleDouble { high, low }).high.abs();
            assert!(error(DoubleDouble::from(x).exp(), exp) <= ROUNDOFF * exp[0], "exp of {x}");
            assert!(error(DoubleDouble::from(x).tanh(), tanh) <= ROUNDOFF, "tanh of {x}");
            assert_eq!(DoubleDouble::from(-x).tanh(), -DoubleDouble::from(x).tanh());
        }
    }
}
