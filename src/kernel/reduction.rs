//! The first step of a kernel: a sum over the features of two samples.
//!
//! Each reduction gives a *similarity* `s(x, y)`, and with it the *distance* `s(x, x) + s(y, y) - 2 s(x, y)`.
//! A sample's *half norm* is `s(x, x) / 2`.

use crate::numeric::arithmetic::Arithmetic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    /// The dot product, and the squared Euclidean distance.
    Euclidean,
    /// The L1 distance.
    Manhattan,
    /// The sum of minima, of features that are not negative.
    Minimum,
    /// The chi-squared distance, of such features too.
    ChiSquared,
}

/// What one feature adds to a similarity. `formula.wgsl` has each as a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Product,
    Minimum,
    /// The length that the intervals from zero to each value share.
    Overlap,
    HarmonicMean,
}

impl Reduction {
    /// A sparse sum skips each feature that either sample lacks, so its term must be zero there. The minimum of a
    /// negative value and zero is not.
    #[inline(always)]
    pub fn term(self, is_dense: bool) -> Term {
        match self {
            Self::Euclidean => Term::Product,
            Self::Manhattan if !is_dense => Term::Overlap,
            Self::Manhattan | Self::Minimum => Term::Minimum,
            Self::ChiSquared => Term::HarmonicMean,
        }
    }

    /// What one feature adds to the distance. Unlike similarities, these do not cancel.
    #[inline(always)]
    pub fn distance_term<A: Arithmetic>(self, a: A, b: A) -> A {
        let difference = a - b;
        match self {
            Self::Euclidean => difference * difference,
            Self::Manhattan | Self::Minimum => difference.max(b - a),
            Self::ChiSquared => difference * (difference / (a + b).max(a.tiny())),
        }
    }

    pub fn takes_negative_values(self) -> bool {
        matches!(self, Self::Euclidean | Self::Manhattan)
    }
}

impl Term {
    /// `sum + term(a, b)`, which is symmetric to the bit.
    #[inline(always)]
    pub fn add<A: Arithmetic>(self, sum: A, a: A, b: A) -> A {
        let zero = a.constant(0.0);
        match self {
            Self::Product => a.mul_add(b, sum),
            Self::Minimum => sum + a.min(b),
            Self::Overlap => sum + a.min(b).max(zero - a.max(b)).max(zero),
            Self::HarmonicMean => sum + (a + a) * b / (a + b).max(a.tiny()),
        }
    }

    /// `term(value, value)`
    #[inline(always)]
    pub fn of_itself(self, value: f64) -> f64 {
        match self {
            Self::Product => value * value,
            Self::Overlap => value.abs(),
            Self::Minimum | Self::HarmonicMean => value,
        }
    }

    /// Its price, in multiply-adds.
    pub fn cost(self) -> usize {
        match self {
            Self::Product => 1,
            Self::Minimum | Self::Overlap => 2,
            Self::HarmonicMean => 8,
        }
    }
}
