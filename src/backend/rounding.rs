//! The rounding model: how far rounding can move a kernel value or a score, and so which arithmetic each needs.
//!
//! `u` is the unit roundoff. Each row `i` gets a [`Rounding`], such that `|K(i, j)| ≤ scale(i) scale(j)`, and
//! `K(i, j)` is typically off by `u error(i) scale(j)`. Typical errors take roundings as independent, so that `n` of
//! them add up to `√n` (Higham and Mary, "A new approach to probabilistic rounding error analysis", 2019). Worst errors
//! take them all to fall one way.
//!
//! | Question | Answer |
//! |---|---|
//! | Which arithmetic does a row need? | [`of_dot_products`], [`of_pairwise`] |
//! | Which does a product need? | [`fit_float32`], [`max_harmless_column_method`] |
//! | Is a float32 score within the tolerance? | [`score_error`], [`max_score_error`] |
//! | Is a float64 one? | [`float64_score_error`] |
//! | What does rounding to integers cost? | [`displacement_error`], [`rounded_columns_error`] |
//! | Is a GPU's value wrong, or only rounded? | [`value_allowance`] |
//!
//! The solver bounds the errors of its own sums, from the same [`Rounding`], in `solver/kernel_sums.rs`.

use super::dot_product::{DOT_CHUNK, DotProductKernel, Purpose};
use crate::kernel::{Constants, Formula, Sensitivity, Term};
use crate::matrix::{LARGEST_SINGLE_SCALE, Rounding};
use crate::numeric::simd::Precision;

/// The error of the formula and of a product's sums, in units of `u`.
const BASE_ERROR: f64 = 4.0;
/// The standard deviation of one rounding, in units of `u`: about `1 / √12`.
const ROUNDING_DEVIATION: f64 = 0.3;
/// Float32 serves a row if `u error ≤ MAX_SINGLE_ERROR × scale`.
const MAX_SINGLE_ERROR: f64 = 1e-4;
/// The same in training, where the certificate computes again any gradient that its error could make extreme.
const MAX_SINGLE_ERROR_IN_TRAINING: f64 = 1e-2;
/// Float64 dot products serve a row of a kernel of distance if `u error ≤ MAX_DOUBLE_ERROR × scale`.
const MAX_DOUBLE_ERROR: f64 = 1e-8;
/// Gamma lies within this factor of 1, and a coefficient below it, if float32 is to hold their products.
const MAX_SINGLE_FACTOR: f64 = 1e15;
/// Where a formula divides, a row's size lies within this factor of 1, if float32 is to hold the divisors.
const MAX_SINGLE_SIZE: f64 = 1e9;
/// A score's estimated error is this many standard deviations.
const SCORE_DEVIATIONS: f64 = 4.0;
/// A GPU's value may be off by at least this many times its typical error.
const MIN_SAFETY_FACTOR: f64 = 16.0;
/// What any value or term may be off by. It covers underflow.
pub const MIN_ALLOWANCE: f64 = 1e-22;

/// A way to compute kernel values, the cheapest first. A value takes the greater of its row's and its column's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Method {
    /// From float32 dot products, on any device.
    Single,
    /// From float64 dot products.
    Double,
    /// A distance from the differences themselves, for a row so far from the centre that dot products cancel to noise.
    Differences,
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Single, Self::Double, Self::Differences];

    pub fn precision(self) -> Precision {
        if self == Self::Single { Precision::Single } else { Precision::Double }
    }

    /// The cheapest method that serves half of the rows with these needs.
    pub fn median(needs: &[Self]) -> Self {
        let serves_half = |method: &Self| {
            let n_served = needs.iter().filter(|&needed| needed <= method).count();
            2 * n_served >= needs.len()
        };
        Self::ALL.into_iter().find(serves_half).unwrap_or(Self::Differences)
    }
}

impl From<Precision> for Method {
    fn from(precision: Precision) -> Self {
        if precision == Precision::Single { Self::Single } else { Self::Double }
    }
}

/// The rounding and the method of a centred row `x`, whose `size` is `‖x‖²` or its like. No dot product has more than
/// `max_terms` terms.
///
/// With `d` from [`dot_product_error`]:
///
/// | [`Sensitivity`] | `scale` | `error` |
/// |---|---|---|
/// | Falling | `1` | `BASE_ERROR + 2 slope gamma size d` |
/// | Power | `(gamma size + abs(coef0))^(degree / 2)` | `(BASE_ERROR + degree d) scale` |
/// | Affine | `√(1 + gamma size + abs(coef0))` | `max(BASE_ERROR, d) scale` |
/// | Normalised | `1` | `BASE_ERROR + 2 d` |
///
/// A kernel of distance leaves out the column's size. A column much longer than the row is far from it, so its value and
/// its error vanish together.
pub fn of_dot_products(kernel: &DotProductKernel, size: f64, max_terms: usize) -> (Rounding, Method) {
    let dot_error = dot_product_error(kernel);
    let Constants { gamma, degree, coef0 } = kernel.formula.constants;
    let sensitivity = kernel.formula.finish.sensitivity();
    let (scale, relative_error) = match sensitivity {
        Sensitivity::Falling(slope) => (1.0, BASE_ERROR + 2.0 * slope * gamma * size * dot_error),
        Sensitivity::Power => (
            (gamma * size + coef0.abs()).sqrt().powi(degree as i32),
            BASE_ERROR + f64::from(degree) * dot_error,
        ),
        Sensitivity::Affine => ((1.0 + gamma * size + coef0.abs()).sqrt(), BASE_ERROR.max(dot_error)),
        Sensitivity::Normalised => (1.0, BASE_ERROR + 2.0 * dot_error),
    };
    let error = relative_error * scale;
    // At worst every term of the dot product and of the two norms rounds the same way.
    let worst_error = 2.0 * (max_terms + 4) as f64 * error;

    // An empty row's polynomial values are zero in any precision.
    let scale_fits = scale == 0.0 || (1.0 / LARGEST_SINGLE_SCALE..=LARGEST_SINGLE_SCALE).contains(&scale);
    let gamma_fits = (1.0 / MAX_SINGLE_FACTOR..MAX_SINGLE_FACTOR).contains(&gamma);
    let divides = matches!(sensitivity, Sensitivity::Normalised) || kernel.term() == Term::HarmonicMean;
    let size_fits = !divides || size == 0.0 || (1.0 / MAX_SINGLE_SIZE..=MAX_SINGLE_SIZE).contains(&size);
    let cancels_in_float64 = error * Precision::Double.roundoff() > MAX_DOUBLE_ERROR * scale;
    let max_single_error = match kernel.purpose {
        Purpose::Training => MAX_SINGLE_ERROR_IN_TRAINING,
        Purpose::Evaluation | Purpose::Iteration => MAX_SINGLE_ERROR,
    };
    if scale_fits
        && gamma_fits
        && size_fits
        && error * Precision::Single.roundoff() <= max_single_error * scale
    {
        (Rounding { error, worst_error, scale }, Method::Single)
    } else if kernel.formula.finish.is_of_distance() && (cancels_in_float64 || !size_fits) {
        (of_pairwise(scale, 2 * max_terms), Method::Differences)
    } else {
        // Asked for in float32, these values are computed in float64 and rounded once.
        (Rounding { error: BASE_ERROR * scale, worst_error, scale }, Method::Double)
    }
}

/// The typical error of `x · y`, in units of `u ‖x‖ ‖y‖`. For `n` terms in `c` chunks, it is
/// `1 + ROUNDING_DEVIATION √(n / c² + c)`: each of `n` additions rounds a sum `1 / c` the size of the whole, and each of
/// `c` more rounds the whole.
fn dot_product_error(kernel: &DotProductKernel) -> f64 {
    let n_chunks = if kernel.is_dense() { (kernel.mean_terms / DOT_CHUNK as f64).max(1.0) } else { 1.0 };
    1.0 + ROUNDING_DEVIATION * (kernel.mean_terms / (n_chunks * n_chunks) + n_chunks).sqrt()
}

/// The rounding of values that are computed one at a time in float64, each with so many additions.
pub fn of_pairwise(scale: f64, additions: usize) -> Rounding {
    Rounding { error: BASE_ERROR * scale, worst_error: (BASE_ERROR + additions as f64) * scale, scale }
}

/// Whether these coefficients, times any float32 kernel value, can be added up in float32.
pub fn fit_float32(coefficients: &[f64]) -> bool {
    // The loop has no early exit, so that it vectorises.
    coefficients.iter().fold(true, |fit, coefficient| fit & (coefficient.abs() < MAX_SINGLE_FACTOR))
}

/// In a product, a column that needs no more than this method may take that of each row instead. For a kernel
/// of distance that includes float64: such a column is far from any float32 row, so its value and its error vanish together.
pub fn max_harmless_column_method(is_of_distance: bool) -> Method {
    if is_of_distance { Method::Double } else { Method::Single }
}

/// The estimated float32 error of a row's sum `s = Σⱼ cⱼ K(i, j)`:
///
/// `u error(i) (SCORE_DEVIATIONS × norm + |s| / scale(i))`
///
/// `norm` is the Euclidean norm of `cⱼ scale(j)`, or for a kernel of distance any bound on that of `cⱼ K(i, j)`. The first term takes the
/// errors of the values as independent. The second is the rounding of the row itself, which all its values share.
#[inline]
pub fn score_error(row: Rounding, norm: f64, abs_sum: f64) -> f64 {
    let shared = abs_sum / row.scale.max(f64::MIN_POSITIVE);
    Precision::Single.roundoff() * row.error * (SCORE_DEVIATIONS * norm + shared)
}

/// About the most that [`score_error`] can be for a sum of `n` terms, before it is computed:
/// `SCORE_DEVIATIONS u error(i) norm √n`. By Cauchy-Schwarz, `|s| / scale(i) ≤ norm √n`.
pub fn max_score_error(row: Rounding, norm: f64, n_terms: usize) -> f64 {
    SCORE_DEVIATIONS * Precision::Single.roundoff() * row.error * norm * (n_terms as f64).sqrt()
}

/// The estimated float64 error of a sum whose dot products have so many terms. It undoes [`of_dot_products`]' factor from
/// typical to worst errors, since `error` may be that of a float64 value after its rounding to float32.
pub fn float64_score_error(row: Rounding, norm: f64, n_terms: f64) -> f64 {
    let error = row.worst_error / (2.0 * (n_terms + 4.0));
    Precision::Double.roundoff() * error * SCORE_DEVIATIONS * norm
}

/// The most that an RBF score changes when its row moves so far: `‖w‖ ‖φ(x) - φ(x')‖ ≤ ‖w‖ √(2 gamma) |x - x'|`.
pub fn displacement_error(gamma: f64, weight_norm: f64, displacement: f64) -> f64 {
    weight_norm * (2.0 * gamma).sqrt() * displacement
}

/// The estimated error of an RBF score whose columns are rounded to multiples of `step`. Each feature is off by
/// `step / √12`, and no kernel value has a slope above `√(2 gamma / e)`.
pub fn rounded_columns_error(gamma: f64, coefficient_norm: f64, step: f64) -> f64 {
    let steepest_slope = (2.0 * gamma / std::f64::consts::E).sqrt();
    SCORE_DEVIATIONS * coefficient_norm * steepest_slope * ROUNDING_DEVIATION * step
}

/// For a kernel of distance, a bound on the norm of `cⱼ K(i, j)` in any output, which notices that far columns add no error.
///
/// Each of `part_sums` is at least one part's `Σⱼ max(cⱼ²) K(i, j)²`, with the maximum over its outputs. Since no
/// output is in more than two parts, the two largest add up to a bound on the squared norm.
#[inline]
pub fn term_norm(part_sums: &[f64]) -> f64 {
    let mut largest = 0.0f64;
    let mut second = 0.0f64;
    for &sum in part_sums {
        second = second.max(largest.min(sum));
        largest = largest.max(sum);
    }
    (largest + second).sqrt()
}

/// How far a correct float32 device's `K(i, j)` can be from the exact `value`: `safety u e + MIN_ALLOWANCE`.
///
/// `e` is `(error(i) + error(j)) value` for a kernel of distance, and `error(i) scale(j)` otherwise. In a sum of `n` equal terms the
/// roundings can all fall one way, so `safety` is `max(MIN_SAFETY_FACTOR, n / 4)`, where `n` is `chunk_terms`.
pub fn value_allowance(
    formula: Formula,
    value: f64,
    row: Rounding,
    column: Rounding,
    chunk_terms: usize,
) -> f64 {
    let error = if formula.finish.is_of_distance() {
        (row.error + column.error) * value
    } else {
        row.error * column.scale
    };
    let safety = (chunk_terms as f64 / 4.0).max(MIN_SAFETY_FACTOR);
    safety * Precision::Single.roundoff() * error + MIN_ALLOWANCE
}
