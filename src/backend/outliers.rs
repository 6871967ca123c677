//! Blocks and products in which a few rows or columns need a dearer [`Method`] than the rest.

use super::rounding::Method;
use super::{Expansion, PreparedSamples, RowSubset};
use crate::error::{Error, Result};
use crate::numeric::simd::Real;

/// Outliers' values are computed this many at a time, which take 8 MiB.
const BAND_VALUES: usize = 1 << 20;

/// Some of a side's rows: their positions in it, and their indices in its operand.
struct Subset {
    positions: Vec<usize>,
    indices: Vec<u32>,
}

impl Subset {
    fn of(side: RowSubset<'_>, belongs: impl Fn(Method) -> bool) -> Self {
        let entries = side.indices.iter().copied().enumerate();
        let (positions, indices) =
            entries.filter(|&(_, row)| belongs(side.operand.methods[row as usize])).unzip();
        Self { positions, indices }
    }
}

/// Replaces the values of a block, computed by `base`, whose row or column needs more. `compute` writes a rectangle.
pub fn mend_block<T: Real>(
    base: Method,
    rows: RowSubset<'_>,
    columns: RowSubset<'_>,
    out: &mut [T],
    stride: usize,
    compute: impl Fn(Method, RowSubset<'_>, RowSubset<'_>, &mut [f64]) -> Result<()>,
) -> Result<()> {
    let mut values = Vec::new();
    for method in Method::ALL.into_iter().filter(|&method| method > base) {
        let rectangles = [
            (Subset::of(rows, |own| own == method), Subset::of(columns, |own| own <= method)),
            (Subset::of(rows, |own| own < method), Subset::of(columns, |own| own == method)),
        ];
        for (some_rows, some_columns) in rectangles.iter().filter(|(_, columns)| !columns.indices.is_empty())
        {
            let width = some_columns.indices.len();
            let height = BAND_VALUES.div_ceil(width);
            for (indices, positions) in
                some_rows.indices.chunks(height).zip(some_rows.positions.chunks(height))
            {
                values.resize(indices.len() * width, 0.0);
                compute(
                    method,
                    rows.operand.subset(indices),
                    columns.operand.subset(&some_columns.indices),
                    &mut values,
                )?;
                for (&row, values) in positions.iter().zip(values.chunks_exact(width)) {
                    for (&column, &value) in some_columns.positions.iter().zip(values) {
                        let value = T::of(value);
                        if !value.is_finite() {
                            return Err(Error::Overflow { row: rows.indices[row] as usize });
                        }
                        out[row * stride + column] = value;
                    }
                }
            }
        }
    }
    Ok(())
}

/// A product in which no value's method is below `base`. Columns up to `harmless` take the method of each row.
pub fn product(
    base: Method,
    harmless: Method,
    rows: RowSubset<'_>,
    columns: &PreparedSamples<'_>,
    expansion: &Expansion,
    compute: impl Fn(Method, RowSubset<'_>, &Expansion) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let width = expansion.n_outputs;
    let compute_rows = |row_method: Method, rows: RowSubset<'_>| {
        if columns.dearest_method <= row_method.max(harmless) {
            return compute(row_method, rows, expansion);
        }
        let mut totals = vec![0.0; rows.indices.len() * width];
        for (column_method, terms) in expansion.by_method(&columns.methods) {
            let sums = compute(row_method.max(*column_method), rows, terms)?;
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        Ok(totals)
    };
    // Outlying rows go along with the others, which is quicker than leaving them out, and are then replaced.
    let mut out = compute_rows(base, rows)?;
    for method in
        Method::ALL.into_iter().filter(|&method| base < method && method <= rows.operand.dearest_method)
    {
        let subset = Subset::of(rows, |own| own == method);
        let sums = compute_rows(method, rows.operand.subset(&subset.indices))?;
        for (&row, sums) in subset.positions.iter().zip(sums.chunks_exact(width.max(1))) {
            out[row * width..][..width].copy_from_slice(sums);
        }
    }
    Ok(out)
}
