//! The exponential of a SIMD register.

use pulp::Simd;

use super::simd::{Pack, Precision, Real};

/// `2^x` on [-1/2, 1/2], lowest power first: minimax fits whose relative errors are
/// 9e-8 and 2e-16, and which give exactly 1 at 0.
const EXP2_SINGLE: &[f64] = &[
    1.0,
    0.693_146_977_555_635_7,
    0.240_222_420_573_253_7,
    0.055_507_338_057_313_97,
    0.009_671_513_926_006_8,
    0.001_326_470_840_715_2,
];
const EXP2_DOUBLE: &[f64] = &[
    1.0,
    0.693_147_180_559_949_2,
    0.240_226_506_959_091,
    0.055_504_108_664_481_75,
    0.009_618_129_107_983_146,
    0.001_333_355_822_580_933_3,
    1.540_352_999_426_445_7e-4,
    1.525_265_942_306_763_3e-5,
    1.321_565_357_668_720_6e-6,
    1.020_832_379_220_951_2e-7,
    7.038_183_678_439_454e-9,
];

/// Results stop this many powers of two short of the subnormals, which are slow, so that a coefficient does not take
/// them there.
const SUBNORMAL_MARGIN: f64 = 47.0;

/// `2^(rate × x)` for `x` up to 0.
#[derive(Clone, Copy)]
pub struct Exp2<T> {
    rate: T,
    min_argument: T,
}

impl<T: Real> Exp2<T> {
    #[inline(always)]
    pub fn new(rate: f64) -> Self {
        let min_exponent = SUBNORMAL_MARGIN - f64::from(T::EXPONENT_BIAS);
        Self { rate: T::of(rate), min_argument: T::of(min_exponent / rate) }
    }

    /// The nearest argument that [`Self::apply`] takes.
    #[inline(always)]
    pub fn clamp<S: Simd>(self, simd: S, x: Pack<S, T>) -> Pack<S, T> {
        x.max(Pack::splat(simd, self.min_argument)).min(x.constant(0.0))
    }

    /// With `rate × x = n + f` for a whole `n` and `|f| ≤ 1/2`, the result is `2^n` from its bits times a polynomial
    /// in `f`, by Horner's rule.
    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, x: Pack<S, T>) -> Pack<S, T> {
        let rate = Pack::splat(simd, self.rate);
        // Adding this rounds to a whole number, and leaves it, biased, in the mantissa's low bits.
        let rounding_shift =
            x.constant(1.5 * (1u64 << T::MANTISSA_BITS) as f64 + f64::from(T::EXPONENT_BIAS));
        let mut whole = x.mul_add(rate, rounding_shift);
        let fraction = x.mul_add(rate, rounding_shift - whole);
        let terms = if T::PRECISION == Precision::Single { EXP2_SINGLE } else { EXP2_DOUBLE };
        let mut series = x.constant(terms[terms.len() - 1]);
        for &term in terms.iter().rev().skip(1) {
            series = series.mul_add(fraction, x.constant(term));
        }
        for lane in whole.lanes() {
            *lane = lane.shift_into_exponent();
        }
        series * whole
    }
}
