//! Turns a strip of similarities into kernel values.

use std::f64::consts::LOG2_E;

use pulp::Simd;

use super::strip::Strip;
use crate::kernel::{Constants, Finish, Formula};
use crate::numeric::exp2::Exp2;
use crate::numeric::simd::{Pack, Real};
use crate::tuning::cpu::MR;

/// A [`Formula`], with its constants rounded once to `T`. The commonest finishes have loops that save a few instructions.
#[derive(Clone, Copy)]
pub enum SimdFormula<T> {
    Polynomial { gamma: T, degree: u32, coef0: T },
    Exponential(Exp2<T>),
    Sigmoid { gamma: T, coef0: T, exp2: Exp2<T> },
    Other(Finish, Constants),
}

impl<T: Real> SimdFormula<T> {
    pub fn new(formula: Formula) -> Self {
        let Constants { gamma, degree, coef0 } = formula.constants;
        match formula.finish {
            Finish::Power => Self::Polynomial { gamma: T::of(gamma), degree, coef0: T::of(coef0) },
            Finish::Exponential => Self::Exponential(Exp2::new(2.0 * gamma * LOG2_E)),
            Finish::Tanh => {
                Self::Sigmoid { gamma: T::of(gamma), coef0: T::of(coef0), exp2: Exp2::new(2.0 * LOG2_E) }
            }
            finish => Self::Other(finish, formula.constants),
        }
    }

    /// Replaces each similarity of the strip with its kernel value.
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
            Self::Exponential(exp2) => {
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
            Self::Other(finish, constants) => finish.as_constant(
                #[inline(always)]
                |finish| apply_any::<S, T>(simd, finish, constants, row_half_norms, column_half_norms, strip),
            ),
        }
    }
}

#[inline(always)]
fn apply_any<S: Simd, T: Real>(
    simd: S,
    finish: Finish,
    constants: Constants,
    row_half_norms: &[T; MR],
    column_half_norms: &[T],
    strip: &mut Strip<S, T>,
) {
    let mut rows = [Pack::splat(simd, T::zero()); MR];
    for (row, &half_norm) in rows.iter_mut().zip(row_half_norms) {
        *row = finish.of_half_norm(Pack::splat(simd, half_norm));
    }
    for (similarities, &columns) in strip.iter_mut().zip(Pack::<S, T>::view(column_half_norms)) {
        let columns = finish.of_half_norm(Pack::new(simd, columns));
        for (similarity, &row) in similarities.iter_mut().zip(&rows) {
            *similarity = finish.argument(constants, Pack::new(simd, *similarity), row, columns).raw;
        }
    }
    for argument in strip.as_flattened_mut() {
        *argument = finish.value(constants, Pack::<S, T>::new(simd, *argument)).raw;
    }
}
