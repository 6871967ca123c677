//! The second step of a kernel: from a similarity and two half norms to a value.

use crate::numeric::arithmetic::Arithmetic;

/// Past this, `e^-t` is zero in any precision. Stopping there keeps `t²` finite.
const LARGEST_EXPONENT: f64 = 750.0;

/// `formula.wgsl` has each as a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Finish {
    Power,
    Tanh,
    Cosine,
    Tanimoto,
    Exponential,
    Matern32,
    Matern52,
}

/// A finish's parameters. A kernel that lacks one has the value that changes nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Constants {
    pub gamma: f64,
    pub degree: u32,
    pub coef0: f64,
}

/// How far rounding can move the values of a finish.
pub(crate) enum Sensitivity {
    /// They are `(gamma s + coef0)^degree`.
    Power,
    /// They are at most 1, and change by no more than `gamma s + coef0` does.
    Affine,
    /// They are at most 1, and do not change when both samples are scaled.
    Normalised,
    /// They fall from 1 with the distance, by at most this many times `gamma` times the value.
    Falling(f64),
}

impl Finish {
    #[inline(always)]
    pub fn sensitivity(self) -> Sensitivity {
        match self {
            Self::Power => Sensitivity::Power,
            Self::Tanh => Sensitivity::Affine,
            Self::Cosine | Self::Tanimoto => Sensitivity::Normalised,
            Self::Exponential => Sensitivity::Falling(1.0),
            Self::Matern32 => Sensitivity::Falling(3.0),
            Self::Matern52 => Sensitivity::Falling(5.0 / 3.0),
        }
    }

    /// Calls `body` with this finish as a constant, so that its loops are compiled without branches. The CPU has loops of
    /// its own for the other three.
    #[inline(always)]
    pub fn as_constant(self, mut body: impl FnMut(Self)) {
        match self {
            Self::Cosine => body(Self::Cosine),
            Self::Tanimoto => body(Self::Tanimoto),
            Self::Matern32 => body(Self::Matern32),
            Self::Matern52 => body(Self::Matern52),
            Self::Power | Self::Tanh | Self::Exponential => unreachable!("{self:?} has loops of its own"),
        }
    }

    /// Whether its values depend on the distance alone.
    #[inline(always)]
    pub fn is_of_distance(self) -> bool {
        matches!(self.sensitivity(), Sensitivity::Falling(_))
    }

    /// What [`Self::argument`] takes of a sample.
    #[inline(always)]
    pub fn of_half_norm<A: Arithmetic>(self, half_norm: A) -> A {
        match self {
            Self::Cosine => half_norm.constant(1.0) / (half_norm + half_norm).max(half_norm.tiny()).sqrt(),
            _ => half_norm,
        }
    }

    /// The first half of the work. The two samples' parts are joined first, so that it is symmetric to the bit.
    #[inline(always)]
    pub fn argument<A: Arithmetic>(self, constants: Constants, similarity: A, row: A, column: A) -> A {
        let gamma = similarity.constant(constants.gamma);
        let half_norms = row + column;
        let half_distance = (half_norms - similarity).max(gamma.constant(0.0));
        let largest = gamma.constant(LARGEST_EXPONENT);
        match self {
            Self::Power | Self::Tanh => similarity.mul_add(gamma, gamma.constant(constants.coef0)),
            Self::Cosine => similarity * (row * column),
            Self::Tanimoto => similarity / (half_norms + half_norms - similarity).max(gamma.tiny()),
            Self::Exponential => half_distance * (gamma + gamma),
            Self::Matern32 => (half_distance * (gamma * gamma.constant(12.0))).sqrt().min(largest),
            Self::Matern52 => (half_distance * (gamma * gamma.constant(20.0))).sqrt().min(largest),
        }
    }

    /// The kernel value for an argument `t`.
    #[inline(always)]
    pub fn value<A: Arithmetic>(self, constants: Constants, t: A) -> A {
        let one = t.constant(1.0);
        match self {
            Self::Power => t.power(constants.degree),
            Self::Tanh => t.tanh(),
            Self::Cosine | Self::Tanimoto => t,
            Self::Exponential => t.decay(),
            Self::Matern32 => (one + t) * t.decay(),
            Self::Matern52 => t.mul_add(one / t.constant(3.0), one).mul_add(t, one) * t.decay(),
        }
    }
}
