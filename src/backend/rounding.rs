//! How far rounding can move a row's kernel values, and so which arithmetic the row needs.

use super::layout::{DOT_RUN, DotProductKernel, Layout};
use crate::kernel::Formula;
use crate::matrix::{LARGEST_SINGLE_SCALE, Rounding};
use crate::numeric::simd::Precision;

/// Rounding in the formula and in the sums of a product, in roundoffs.
const BASE_ERROR: f64 = 4.0;
/// Float32 serves a row whose typical error is below this share of the size that its values can have.
const WORST_SINGLE_ERROR: f64 = 1e-4;
/// Past this error, float64 dot products give way to plain differences.
const WORST_DOUBLE_ERROR: f64 = 1e-8;

/// A way to compute kernel values, the cheapest first. A value takes the dearer of its row's and its column's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Method {
    /// From float32 dot products, on any device.
    Single,
    /// From float64 dot products, on the CPU.
    Double,
    /// RBF from the differences themselves, for a row so far from the centre that dot products cancel to noise.
    Differences,
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Single, Self::Double, Self::Differences];

    pub fn precision(self) -> Precision {
        if self == Self::Single { Precision::Single } else { Precision::Double }
    }
}

impl From<Precision> for Method {
    fn from(precision: Precision) -> Self {
        if precision == Precision::Single { Self::Single } else { Self::Double }
    }
}

/// The rounding and the method of a row of this squared length. No dot product has more than `longest_dot` terms.
pub fn of_dot_products(space: &DotProductKernel, norm: f64, longest_dot: usize) -> (Rounding, Method) {
    // The roundings in a dot product add up like a random walk, to the size of the two lengths multiplied.
    let runs =
        if matches!(space.layout, Layout::Dense) { (space.depth / DOT_RUN as f64).max(1.0) } else { 1.0 };
    let walk = 1.0 + 0.3 * (space.depth / (runs * runs) + runs).sqrt();
    let (gamma, error, scale) = match space.formula {
        // A column much longer than the row is far from it, so its value and its error vanish together.
        Formula::Rbf { gamma } => (gamma, BASE_ERROR + 2.0 * gamma * norm * walk, 1.0),
        Formula::Polynomial { gamma, degree, coef0 } => {
            let scale = (gamma * norm + coef0.abs()).sqrt().powi(degree as i32);
            (gamma, (BASE_ERROR + f64::from(degree) * walk) * scale, scale)
        }
        Formula::Sigmoid { gamma, coef0 } => {
            let scale = (1.0 + gamma * norm + coef0.abs()).sqrt();
            (gamma, BASE_ERROR.max(walk) * scale, scale)
        }
    };
    // At worst every term of the dot product and of the two norms rounds the same way.
    let worst_error = 2.0 * (longest_dot + 4) as f64 * error;

    // An empty row's polynomial values are zero in any precision.
    let is_in_range = (scale == 0.0 || (1.0 / LARGEST_SINGLE_SCALE..=LARGEST_SINGLE_SCALE).contains(&scale))
        && (1e-15..1e15).contains(&gamma);
    if is_in_range && error * Precision::Single.roundoff() <= WORST_SINGLE_ERROR * scale {
        (Rounding { error, worst_error, scale }, Method::Single)
    } else if error * Precision::Double.roundoff() > WORST_DOUBLE_ERROR * scale
        && matches!(space.formula, Formula::Rbf { .. })
    {
        (of_pairs(scale, 2 * longest_dot), Method::Differences)
    } else {
        (Rounding { error: BASE_ERROR * scale, worst_error, scale }, Method::Double)
    }
}

/// The rounding of values that are computed one at a time in float64, each with so many additions.
pub fn of_pairs(scale: f64, additions: usize) -> Rounding {
    Rounding { error: BASE_ERROR * scale, worst_error: (BASE_ERROR + additions as f64) * scale, scale }
}

/// Whether these coefficients, times any float32 kernel value, can be added up in float32.
pub fn fit_float32(coefficients: &[f64]) -> bool {
    coefficients.iter().fold(true, |fit, coefficient| fit & (coefficient.abs() < 1e15))
}
