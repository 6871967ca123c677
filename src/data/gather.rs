//! Samples as a sequence of rows.

use std::borrow::Cow;

use super::row::Row;
use super::samples::{Samples, Storage};
use super::sparse::Csr;
use crate::error::Result;
use crate::numeric::simd::Real;

impl Samples<'_> {
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.n_rows()).map(|row| self.row(row))
    }

    /// How many rows are within this distance of `centre`, up to `limit`.
    pub(crate) fn count_near(&self, centre: Row<'_>, squared_radius: f64, limit: usize) -> usize {
        self.rows().filter(|&row| centre.squared_distance(row) <= squared_radius).take(limit).count()
    }

    /// A copy of these rows. It is sparse if any row is, and otherwise float32 if every row is.
    pub(crate) fn from_rows(rows: &[Row<'_>], n_features: usize) -> Result<Samples<'static>> {
        let storage = if rows.iter().any(|row| matches!(row, Row::Sparse(..))) {
            let mut csr = Csr::with_capacity(rows.len(), 0);
            rows.iter().for_each(|&row| csr.push_row(row));
            Storage::Sparse(Cow::Owned(csr))
        } else if rows.iter().all(|row| matches!(row, Row::Single(_))) {
            Storage::Single(dense_values(rows, n_features))
        } else {
            Storage::Double(dense_values(rows, n_features))
        };
        Samples::new((rows.len(), n_features), storage)
    }
}

fn dense_values<T: Real>(rows: &[Row<'_>], n_features: usize) -> Cow<'static, [T]> {
    let mut values = Vec::with_capacity(rows.len() * n_features);
    for row in rows {
        match *row {
            Row::Single(stored) => values.extend(stored.iter().map(|value| T::of(value.wide()))),
            Row::Double(stored) => values.extend(stored.iter().map(|&value| T::of(value))),
            Row::Sparse(..) => values.extend((0..n_features).map(|feature| T::of(row.get(feature)))),
        }
    }
    Cow::Owned(values)
}
