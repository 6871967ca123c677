//! Blocks and products in which a few rows or columns, the outliers, need a costlier [`Method`] than the rest.

use super::prepared::{PreparedSamples, RowSubset};
use super::resident::ResidentExpansion;
use super::rounding::Method;
use crate::error::{Error, Result};
use crate::numeric::simd::Real;
use crate::tuning::cpu::BAND_VALUES;

/// Some rows of a [`RowSubset`].
struct Selection {
    /// In the subset.
    positions: Vec<usize>,
    /// In the samples.
    indices: Vec<u32>,
}

impl Selection {
    fn by_method(subset: RowSubset<'_>, accepts: impl Fn(Method) -> bool) -> Self {
        let positions: Vec<usize> =
            (0..subset.len()).filter(|&position| accepts(subset.method(position))).collect();
        let indices = positions.iter().map(|&position| subset.indices[position]).collect();
        Self { positions, indices }
    }
}

/// In a block that the method `base` computed, replaces each value whose row or column needs more.
///
/// `compute(method, rows, columns, out)` writes the block of these indices, with no gap between its rows.
pub fn correct_block<T: Real>(
    base: Method,
    rows: RowSubset<'_>,
    columns: RowSubset<'_>,
    out: &mut [T],
    stride: usize,
    compute: impl Fn(Method, &[u32], &[u32], &mut [f64]) -> Result<()>,
) -> Result<()> {
    let mut band = Vec::new();
    let mut replace = |method: Method, rows: Selection, columns: Selection| {
        let width = columns.indices.len();
        if width == 0 {
            return Ok(());
        }
        let height = BAND_VALUES.div_ceil(width);
        for (indices, positions) in rows.indices.chunks(height).zip(rows.positions.chunks(height)) {
            band.resize(indices.len() * width, 0.0);
            compute(method, indices, &columns.indices, &mut band)?;
            for ((&index, &row), values) in indices.iter().zip(positions).zip(band.chunks_exact(width)) {
                for (&column, &value) in columns.positions.iter().zip(values) {
                    let value = T::of(value);
                    if !value.is_finite() {
                        return Err(Error::Overflow { row: index as usize });
                    }
                    out[row * stride + column] = value;
                }
            }
        }
        Ok(())
    };
    for method in Method::ALL.into_iter().filter(|&method| method > base) {
        // These two rectangles hold each value for which the greater of its row's and its column's need is `method`.
        replace(
            method,
            Selection::by_method(rows, |needed| needed == method),
            Selection::by_method(columns, |needed| needed <= method),
        )?;
        replace(
            method,
            Selection::by_method(rows, |needed| needed < method),
            Selection::by_method(columns, |needed| needed == method),
        )?;
    }
    Ok(())
}

/// A product in which no value's method is below `base`. A column that needs no more than `max_harmless` takes the
/// method of each row.
///
/// `compute(method, rows, terms)` gives the outputs of these indices, row by row.
pub fn product(
    base: Method,
    max_harmless: Method,
    rows: RowSubset<'_>,
    columns: &PreparedSamples<'_>,
    terms: &ResidentExpansion,
    compute: impl Fn(Method, &[u32], &ResidentExpansion) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let n_outputs = terms.expansion.n_outputs;
    let compute_rows = |row_method: Method, indices: &[u32]| {
        if columns.max_method <= row_method.max(max_harmless) {
            return compute(row_method, indices, terms);
        }
        let mut totals = vec![0.0; indices.len() * n_outputs];
        for (column_method, some_terms) in terms.by_method(columns) {
            let sums = compute(row_method.max(*column_method), indices, some_terms)?;
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        Ok(totals)
    };
    // Outlying rows go along with the others, which is quicker than leaving them out, and are then replaced.
    let mut out = compute_rows(base, rows.indices)?;
    for method in
        Method::ALL.into_iter().filter(|&method| base < method && method <= rows.prepared.max_method)
    {
        let outliers = Selection::by_method(rows, |needed| needed == method);
        let sums = compute_rows(method, &outliers.indices)?;
        for (&row, sums) in outliers.positions.iter().zip(sums.chunks_exact(n_outputs.max(1))) {
            out[row * n_outputs..][..n_outputs].copy_from_slice(sums);
        }
    }
    Ok(out)
}
