//! Between the caller's arrays and the plain vectors of a product.

use ndarray::{Array, Array2, ArrayBase, Data, Dimension};

use crate::data::Element;
use crate::error::{Error, Result};
use crate::numeric::simd::Real;

/// The entries in float64, column by column, if they are a finite vector or matrix of `n_rows` rows. `name` is a plural.
pub fn checked_columns<D: Dimension>(
    name: &str,
    array: &ArrayBase<impl Data<Elem: Element>, D>,
    n_rows: usize,
) -> Result<Vec<f64>> {
    let shape = array.shape();
    if !matches!(*shape, [len] | [len, _] if len == n_rows) {
        return Err(Error::Data(format!(
            "the {name} have the shape {shape:?}, but must be a vector or matrix with {n_rows} rows"
        )));
    }
    let by_column: Vec<f64> = array.t().iter().map(|value| value.wide()).collect();
    if let Some(position) = by_column.iter().position(|value| !value.is_finite()) {
        let value = by_column[position];
        let row = position % n_rows;
        return Err(Error::Data(format!("the {name} hold {value} in row {row} (counted from 0)")));
    }
    Ok(by_column)
}

/// The columns of a vector or matrix.
pub fn n_columns(shape: &impl Dimension) -> usize {
    shape.slice().get(1).copied().unwrap_or(1)
}

/// The sums of `n_rows` rows, with the columns of `shape`.
pub fn to_array<T: Element, D: Dimension>(
    by_row: Vec<f64>,
    n_rows: usize,
    mut shape: D,
) -> Result<Array<T, D>> {
    let sums: Vec<T> = by_row.into_iter().map(T::of).collect();
    if let Some(position) = sums.iter().position(|sum| !sum.wide().is_finite()) {
        return Err(Error::Overflow { row: position / n_columns(&shape) });
    }
    shape[0] = n_rows;
    Array::from_shape_vec(shape, sums).map_err(|cause| Error::TooLarge(cause.to_string()))
}

/// A matrix of zeros, or an error if the system will not grant so much memory.
pub(crate) fn zeros<T: Element>(n_rows: usize, n_columns: usize) -> Result<Array2<T>> {
    let too_large = || Error::TooLarge(format!("a matrix of {n_rows} by {n_columns} does not fit in memory"));
    let values =
        bytemuck::allocation::try_zeroed_vec(n_rows.saturating_mul(n_columns)).map_err(|()| too_large())?;
    Array2::from_shape_vec((n_rows, n_columns), values).map_err(|_| too_large())
}
