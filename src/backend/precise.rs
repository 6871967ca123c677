//! Products in double-double arithmetic, for the certificate of a problem that float64 cannot judge.
//!
//! They read the samples as given, with no centre, so nothing has been rounded before.

use super::layout::KernelLayout;
use super::pairwise::Pairwise;
use crate::data::Samples;
use crate::error::Result;
use crate::matrix::StoredFeatures;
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
) -> Result<Vec<f64>> {
    let sums = unrounded_product(layout, samples, rows, columns, coefficients)?;
    Ok(sums.into_iter().map(|sum| sum.high).collect())
}

/// The same sums, to which more terms may yet be added.
pub fn unrounded_product(
    layout: &KernelLayout,
    samples: &Samples<'_>,
    rows: &[u32],
    columns: &[u32],
    coefficients: &[f64],
) -> Result<Vec<DoubleDouble>> {
    let work = DOUBLE_DOUBLE_FACTOR * rows.len() as f64 * columns.len() as f64 * layout.cost();
    let sums = threads::map(rows.iter(), work, |&row| {
        let mut sum = CompensatedSum::default();
        for (value, &coefficient) in
            values(layout, (samples, row), (samples, columns))?.into_iter().zip(coefficients)
        {
            sum.add(value * coefficient);
        }
        Ok(sum.total())
    });
    sums.into_iter().collect()
}

/// The kernel values of one row at some columns, all given as indices into their samples.
pub fn values(
    layout: &KernelLayout,
    (row_samples, row): (&Samples<'_>, u32),
    (column_samples, columns): (&Samples<'_>, &[u32]),
) -> Result<Vec<DoubleDouble>> {
    let mut values = Vec::with_capacity(columns.len());
    let formula = match layout {
        KernelLayout::DotProduct(kernel) => kernel.formula,
        KernelLayout::Pairwise(Pairwise::Differences(formula)) => *formula,
        // Precomputed and custom values are exact as they come.
        KernelLayout::Pairwise(kernel) => {
            let push = |_, _, value: f64| values.push(value.into());
            kernel.for_each_value((row_samples, &[row]), (column_samples, columns), push)?;
            return Ok(values);
        }
    };
    vectorised(
        #[inline(always)]
        || {
            for &column in columns {
                values.push(
                    formula.value_in(row_samples.row(row as usize), column_samples.row(column as usize)),
                );
            }
        },
    );
    Ok(values)
}

/// The same for the linear kernel, as `x · w` with `w = Σⱼ cⱼ xⱼ`.
pub fn linear_product(
    features: &dyn StoredFeatures,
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
