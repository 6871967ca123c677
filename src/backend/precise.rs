//! Products in double-double arithmetic, for the certificate of a problem that float64 cannot judge.
//!
//! They read the samples as given, with no centre, so nothing has been rounded before.

use super::layout::KernelLayout;
use super::pairwise::Pairwise;
use crate::data::{Row, Samples};
use crate::kernel::Formula;
use crate::matrix::LinearFeatures;
use crate::numeric::double_double::{CompensatedSum, DoubleDouble};
use crate::numeric::simd::vectorised;
use crate::threads;
use crate::tuning::cpu::DOUBLE_DOUBLE_FACTOR;

/// For each of `rows`, the sum over `columns` of coefficient times kernel value.
pub fn product(
    layout: &KernelLayout,
    samples: &Samples<'_>,
    rows: &[u32],
    columns: &[u32],
    coefficients: &[f64],
) -> Vec<f64> {
    let sums = unrounded_product(layout, samples, rows, columns, coefficients);
    sums.into_iter().map(|sum| sum.high).collect()
}

/// The same sums, to which more terms may yet be added.
pub fn unrounded_product(
    layout: &KernelLayout,
    samples: &Samples<'_>,
    rows: &[u32],
    columns: &[u32],
    coefficients: &[f64],
) -> Vec<DoubleDouble> {
    let work = DOUBLE_DOUBLE_FACTOR * rows.len() as f64 * columns.len() as f64 * layout.cost();
    let sum_by_formula = |formula: Formula, row: usize| {
        vectorised(
            #[inline(always)]
            || {
                let mut sum = CompensatedSum::default();
                for (&column, &coefficient) in columns.iter().zip(coefficients) {
                    sum.add(value(formula, samples.row(row), samples.row(column as usize)) * coefficient);
                }
                sum
            },
        )
    };
    threads::map(rows.iter().map(|&row| row as usize), work, |row| {
        let sum = match layout {
            KernelLayout::DotProduct(kernel) => sum_by_formula(kernel.formula, row),
            KernelLayout::Pairwise(Pairwise::Rbf { gamma }) => {
                sum_by_formula(Formula::Rbf { gamma: *gamma }, row)
            }
            // Precomputed and custom values are exact as they come.
            KernelLayout::Pairwise(kernel) => {
                let mut sum = CompensatedSum::default();
                kernel.for_each_value(samples.row(row), samples, columns, |position, value| {
                    sum.add(DoubleDouble::product(value, coefficients[position]));
                });
                sum
            }
        };
        sum.total()
    })
}

/// The same for the linear kernel, as `x · w` with `w = Σⱼ cⱼ xⱼ`.
pub fn linear_product(
    features: &dyn LinearFeatures,
    rows: &[u32],
    columns: &[u32],
    coefficients: &[f64],
) -> Vec<f64> {
    vectorised(
        #[inline(always)]
        || {
            let mut weights = vec![DoubleDouble::default(); features.n_features()];
            for (&column, &coefficient) in columns.iter().zip(coefficients) {
                features.row(column).for_each(
                    #[inline(always)]
                    |feature, value| {
                        weights[feature] = weights[feature] + DoubleDouble::product(coefficient, value)
                    },
                );
            }
            let mut sums = Vec::with_capacity(rows.len());
            for &row in rows {
                let mut sum = CompensatedSum::default();
                features.row(row).for_each(
                    #[inline(always)]
                    |feature, value| sum.add(weights[feature] * value),
                );
                sums.push(sum.total().high);
            }
            sums
        },
    )
}

#[inline(always)]
fn value(formula: Formula, x: Row<'_>, y: Row<'_>) -> DoubleDouble {
    match formula {
        Formula::Polynomial { gamma, degree, coef0 } => (dot(x, y) * gamma + coef0).powi(degree),
        Formula::Rbf { gamma } => (squared_distance(x, y) * -gamma).exp(),
        Formula::Sigmoid { gamma, coef0 } => (dot(x, y) * gamma + coef0).tanh(),
    }
}

#[inline(always)]
fn dot(x: Row<'_>, y: Row<'_>) -> DoubleDouble {
    let mut sum = CompensatedSum::default();
    x.for_each_pair(
        y,
        #[inline(always)]
        |a, b| sum.add(DoubleDouble::product(a, b)),
    );
    sum.total()
}

#[inline(always)]
fn squared_distance(x: Row<'_>, y: Row<'_>) -> DoubleDouble {
    let mut sum = CompensatedSum::default();
    x.for_each_pair(
        y,
        #[inline(always)]
        |a, b| {
            let difference = DoubleDouble::sum(a, -b);
            sum.add(difference * difference);
        },
    );
    sum.total()
}
