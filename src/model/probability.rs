//! From scores to probabilities.

use crate::numeric::linalg::Cholesky;

/// Platt scaling: the positive class has probability `1 / (1 + exp(-(slope × score + offset)))`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PlattScaling {
    /// Never negative in a model that this library fitted.
    pub slope: f64,
    /// The log-odds at a score of zero.
    pub offset: f64,
}

impl PlattScaling {
    /// The probability of the positive class.
    pub fn at(self, score: f64) -> f64 {
        1.0 / (1.0 + (-(self.slope * score + self.offset)).exp())
    }
}

/// As in LIBSVM, no pair is surer than this. It keeps every class's probability above zero.
const MIN_PAIR_PROBABILITY: f64 = 1e-7;
/// This is added to the diagonal in coupling, so that rounding cannot make the matrix indefinite.
const RIDGE: f64 = 1e-12;

/// A pair's probability, kept away from 0 and 1.
pub(super) fn clamp(probability: f64) -> f64 {
    probability.clamp(MIN_PAIR_PROBABILITY, 1.0 - MIN_PAIR_PROBABILITY)
}

/// The class probabilities `p` that best fit each pair's `p[second] / (p[first] + p[second])`, by the
/// second method of Wu, Lin and Weng (2004). It minimises `p'Qp` over `Σp = 1`, so `p ∝ (Q + 11')⁻¹ 1`.
pub(super) fn couple(n_classes: usize, pairs: impl Iterator<Item = ((usize, usize), f64)>) -> Vec<f64> {
    // Only the lower triangle of Q + 11' is filled in.
    let mut lower = vec![1.0; n_classes * n_classes];
    for ((first, second), of_second) in pairs {
        let of_second = clamp(of_second);
        lower[first * n_classes + first] += of_second * of_second;
        lower[second * n_classes + second] += (1.0 - of_second) * (1.0 - of_second);
        lower[second * n_classes + first] -= of_second * (1.0 - of_second);
    }
    let factor = Cholesky::new(n_classes, |row, column| {
        lower[row * n_classes + column] + if row == column { RIDGE } else { 0.0 }
    });
    let ones = vec![1.0; n_classes];
    let unnormalised = match factor {
        Some(factor) => factor.solve(ones),
        None => ones,
    };
    unnormalised.into_iter().map(|probability| probability.max(f64::MIN_POSITIVE)).collect()
}
