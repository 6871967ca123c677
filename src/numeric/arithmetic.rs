//! One set of operations for float64, double-double and SIMD registers, so that a formula is written once.

use std::f64::consts::LOG2_E;
use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

use super::double_double::DoubleDouble;
use super::exp2::Exp2;
use super::simd::{Pack, Real};

pub trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// Another number of this kind.
    fn constant(self, value: f64) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `e^-self`, for a number that is not negative.
    fn decay(self) -> Self;

    /// The least normal number, which stands in for a divisor of zero.
    #[inline(always)]
    fn tiny(self) -> Self {
        self.constant(f64::MIN_POSITIVE)
    }

    /// `self × factor + addend`
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    /// By repeated squaring.
    #[inline(always)]
    fn power(self, exponent: u32) -> Self {
        let mut power = self.constant(1.0);
        for bit in (0..u32::BITS - exponent.leading_zeros()).rev() {
            power = power * power;
            if exponent >> bit & 1 == 1 {
                power = power * self;
            }
        }
        power
    }

    /// Its error is relative to 1.
    #[inline(always)]
    fn tanh(self) -> Self {
        let zero = self.constant(0.0);
        let twice = self + self;
        let rising = (zero - twice).max(zero).decay();
        let falling = twice.max(zero).decay();
        (rising - falling) / (rising + falling)
    }
}

impl Arithmetic for f64 {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        f64::min(self, other)
    }
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        f64::max(self, other)
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }
    #[inline(always)]
    fn decay(self) -> Self {
        f64::exp(-self)
    }
}

impl Arithmetic for DoubleDouble {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        value.into()
    }
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if (self.high, self.low) < (other.high, other.low) { self } else { other }
    }
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if (self.high, self.low) < (other.high, other.low) { other } else { self }
    }
    /// One Newton step from the float64 root.
    #[inline(always)]
    fn sqrt(self) -> Self {
        let root = self.high.sqrt();
        if root == 0.0 {
            return self;
        }
        Self::sum(root, (self - Self::product(root, root)).high / (2.0 * root))
    }
    #[inline(always)]
    fn decay(self) -> Self {
        (-self).exp()
    }
}

impl<S: Simd, T: Real> Arithmetic for Pack<S, T> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Pack::constant(self, value)
    }
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Pack::min(self, other)
    }
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Pack::max(self, other)
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        Pack::new(self.simd, T::raw_sqrt(self.simd, self.raw))
    }
    #[inline(always)]
    fn decay(self) -> Self {
        let exp2 = Exp2::new(LOG2_E);
        exp2.apply(self.simd, exp2.clamp(self.simd, self.constant(0.0) - self))
    }
    #[inline(always)]
    fn tiny(self) -> Self {
        Pack::splat(self.simd, T::min_positive_value())
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Pack::mul_add(self, factor, addend)
    }
}
