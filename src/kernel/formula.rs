//! The built-in kernels with every parameter a number, as the backends take them.

use super::finish::{Constants, Finish};
use super::reduction::Reduction;
use crate::data::Row;
use crate::numeric::arithmetic::Arithmetic;
use crate::numeric::double_double::{CompensatedSum, DoubleDouble};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Formula {
    pub reduction: Reduction,
    pub finish: Finish,
    pub constants: Constants,
}

/// An arithmetic of single numbers, in which a value is computed from the samples as they are given.
pub(crate) trait Scalar: Arithmetic + From<f64> {
    /// The sum of `term` over the features. `term(0, 0)` must be 0.
    fn sum_pairs(x: Row<'_>, y: Row<'_>, term: impl Fn(Self, Self) -> Self) -> Self;
}

impl Scalar for f64 {
    #[inline(always)]
    fn sum_pairs(x: Row<'_>, y: Row<'_>, term: impl Fn(Self, Self) -> Self) -> Self {
        x.sum_pairs(y, term)
    }
}

impl Scalar for DoubleDouble {
    #[inline(always)]
    fn sum_pairs(x: Row<'_>, y: Row<'_>, term: impl Fn(Self, Self) -> Self) -> Self {
        let mut sum = CompensatedSum::default();
        x.for_each_pair(
            y,
            #[inline(always)]
            |a, b| sum.add(term(a.into(), b.into())),
        );
        sum.total()
    }
}

impl Formula {
    #[inline]
    pub fn gamma(self) -> f64 {
        self.constants.gamma
    }

    #[inline]
    pub fn is_rbf(self) -> bool {
        (self.reduction, self.finish) == (Reduction::Euclidean, Finish::Exponential)
    }

    /// Whether moving both samples alike changes no value.
    pub fn allows_centring(self) -> bool {
        self.finish.is_of_distance() && self.reduction.takes_negative_values()
    }

    /// One kernel value, in plain float64.
    pub fn value(self, x: Row<'_>, y: Row<'_>) -> f64 {
        self.value_in(x, y)
    }

    /// A distance comes from the differences themselves.
    #[inline(always)]
    pub fn value_in<A: Scalar>(self, x: Row<'_>, y: Row<'_>) -> A {
        let Self { reduction, finish, constants } = self;
        let zero = A::from(0.0);
        let mut parts = [zero; 2];
        let similarity = if finish.is_of_distance() {
            let distance = A::sum_pairs(
                x,
                y,
                #[inline(always)]
                |a, b| reduction.distance_term(a, b),
            );
            distance * A::from(-0.5)
        } else {
            if !matches!(finish, Finish::Power | Finish::Tanh) {
                for (part, row) in parts.iter_mut().zip([x, y]) {
                    *part = finish.of_half_norm(self.similarity::<A>(row, row) * A::from(0.5));
                }
            }
            self.similarity(x, y)
        };
        finish.value(constants, finish.argument(constants, similarity, parts[0], parts[1]))
    }

    #[inline(always)]
    fn similarity<A: Scalar>(self, x: Row<'_>, y: Row<'_>) -> A {
        let term = self.reduction.term(false);
        A::sum_pairs(
            x,
            y,
            #[inline(always)]
            |a, b| term.add(A::from(0.0), a, b),
        )
    }
}
