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
    threads::map(rows.iter(), work, |&row| {
        let mut sum = CompensatedSum::default();
        for (value, &coefficient) in
            values(layout, samples.row(row as usize), samples, columns).into_iter().zip(coefficients)
        {
            sum.add(value * coefficient);
        }
        sum.total()
    })
}

/// The kernel value of `row` at each of `columns`, which are indices into `samples`.
pub fn values(
    layout: &KernelLayout,
    row: Row<'_>,
    samples: &Samples<'_>,
    columns: &[u32],
) -> Vec<DoubleDouble> {
    let mut values = Vec::with_capacity(columns.len());
    let formula = match layout {
        KernelLayout::DotProduct(kernel) => kernel.formula,
        KernelLayout::Pairwise(Pairwise::Rbf { gamma }) => Formula::Rbf { gamma: *gamma },
        // Precomputed and custom values are exact as they come.
        KernelLayout::Pairwise(kernel) => {
            kernel
                .for_each_value(row, samples, columns, |_, value| values.push(DoubleDouble::sum(value, 0.0)));
            return values;
        }
    };
    vectorised(
        #[inline(always)]
        || {
            for &column in columns {
                values.push(value(formula, row, samples.row(column as usize)));
            }
        },
    );
    values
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
