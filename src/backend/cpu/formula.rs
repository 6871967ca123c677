//! Turns a strip of dot products into kernel values.

use std::f64::consts::LOG2_E;

use pulp::Simd;

use super::strip::Strip;
use crate::kernel::Formula;
use crate::numeric::simd::{Pack, Precision, Real};
use crate::tuning::cpu::MR;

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

/// A [`Formula`], with its constants rounded once to `T`.
#[derive(Clone, Copy)]
pub enum SimdFormula<T> {
    Polynomial { gamma: T, degree: u32, coef0: T },
    Rbf(Exp2<T>),
    Sigmoid { gamma: T, coef0: T, exp2: Exp2<T> },
}

/// `2^(rate × x)` for `x` up to 0.
#[derive(Clone, Copy)]
pub struct Exp2<T> {
    rate: T,
    min_argument: T,
}

impl<T: Real> Exp2<T> {
    fn new(rate: f64) -> Self {
        let min_exponent = SUBNORMAL_MARGIN - f64::from(T::EXPONENT_BIAS);
        Self { rate: T::of(rate), min_argument: T::of(min_exponent / rate) }
    }

    /// The nearest argument that [`Self::apply`] takes.
    #[inline(always)]
    fn clamp<S: Simd>(self, simd: S, x: Pack<S, T>) -> Pack<S, T> {
        x.max(Pack::splat(simd, self.min_argument)).min(x.constant(0.0))
    }

    /// With `rate × x = n + f` for a whole `n` and `|f| ≤ 1/2`, the result is `2^n` from its bits times a polynomial
    /// in `f`, by Horner's rule.
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, x: Pack<S, T>) -> Pack<S, T> {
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

impl<T: Real> SimdFormula<T> {
    pub fn new(formula: Formula) -> Self {
        match formula {
            Formula::Polynomial { gamma, degree, coef0 } => {
                Self::Polynomial { gamma: T::of(gamma), degree, coef0: T::of(coef0) }
            }
            Formula::Rbf { gamma } => Self::Rbf(Exp2::new(2.0 * gamma * LOG2_E)),
            Formula::Sigmoid { gamma, coef0 } => {
                Self::Sigmoid { gamma: T::of(gamma), coef0: T::of(coef0), exp2: Exp2::new(2.0 * LOG2_E) }
            }
        }
    }

    /// Replaces each dot product of the strip with its kernel value.
    ///
    /// The half norms are added to each other first, so that the matrix is symmetric to the bit.
    #[inline(always)]
    pub fn apply<S: Simd>(
        self,
        simd: S,
        row_half_norms: &[T; MR],
        column_half_norms: &[T],
        strip: &mut Strip<S, T>,
    ) {
        let zero = Pack::splat(simd, T::zero());
        let one = Pack::splat(simd, T::one());
        match self {
            // exp(-gamma |x - y|²) = 2^(2 gamma log₂e (x · y - |x|²/2 - |y|²/2))
            Self::Rbf(exp2) => {
                for (dots, &columns) in strip.iter_mut().zip(Pack::<S, T>::view(column_half_norms)) {
                    for (dot, &row) in dots.iter_mut().zip(row_half_norms) {
                        let exponent =
                            Pack::new(simd, *dot) - (Pack::splat(simd, row) + Pack::new(simd, columns));
                        *dot = exp2.clamp(simd, exponent).raw;
                    }
                }
                // In a pass of its own, each chain of dependent steps is short enough for the processor to overlap several.
                for exponent in strip.as_flattened_mut() {
                    *exponent = exp2.apply(simd, Pack::new(simd, *exponent)).raw;
                }
            }
            Self::Polynomial { gamma, degree, coef0 } => {
                for dots in strip {
                    let mut bases = [zero; MR];
                    for (base, &dot) in bases.iter_mut().zip(&*dots) {
                        *base =
                            Pack::new(simd, dot).mul_add(Pack::splat(simd, gamma), Pack::splat(simd, coef0));
                    }
                    // Exponentiation by squaring, from the highest bit of the degree down.
                    let mut powers = if degree == 0 { [one; MR] } else { bases };
                    for bit in (0..degree.max(1).ilog2()).rev() {
                        for (power, &base) in powers.iter_mut().zip(&bases) {
                            *power =
                                if degree >> bit & 1 == 1 { *power * *power * base } else { *power * *power };
                        }
                    }
                    for (dot, power) in dots.iter_mut().zip(&powers) {
                        *dot = power.raw;
                    }
                }
            }
            // tanh(a) = sign(a) (1 - t) / (1 + t), where the tail t is exp(-2 |a|).
            Self::Sigmoid { gamma, coef0, exp2 } => {
                for dot in strip.as_flattened_mut() {
                    let argument =
                        Pack::new(simd, *dot).mul_add(Pack::splat(simd, gamma), Pack::splat(simd, coef0));
                    let tail = exp2.apply(simd, exp2.clamp(simd, argument.min(zero - argument)));
                    *dot = (argument.if_less(zero, tail - one, one - tail) / (one + tail)).raw;
                }
            }
        }
    }
}
