//! The training matrix that keeps recent kernel columns, as LIBSVM's does. Results do not depend on what is kept.

use super::column_cache::ColumnCache;
use super::direct::DirectMatrix;
use crate::backend::rounding::fit_float32;
use crate::error::Result;
use crate::matrix::{KernelMatrix, KernelRows, Rounding};
use crate::numeric::simd::{Precision, Values};
use crate::tuning::cpu::{CACHED_VALUE_COST, MAX_PINNED_ROWS, WORTH_CACHING};

/// Decides which blocks and products go through the cache.
pub struct CachedMatrix<'a> {
    direct: DirectMatrix<'a>,
    /// The rows that each cached column covers, in ascending order.
    cached_rows: Vec<u32>,
    budget_bytes: usize,
    /// Whether many problems will come, over the same rows.
    is_reused: bool,
    /// Whether values cost enough to be worth caching even for one problem.
    worth_caching: bool,
    /// Whether `cached_rows` ignores shrinking and stays on all the rows, so that the columns outlast each problem.
    is_pinned: bool,
    /// The precision of the solver's rounds, as its last block showed. A product in the other precision is a single
    /// check, whose columns are not worth keeping.
    round_precision: Precision,
    /// At most one of the two holds columns, so each may take the whole budget.
    single: ColumnCache<f32>,
    double: ColumnCache<f64>,
}

impl<'a> CachedMatrix<'a> {
    pub fn new(direct: DirectMatrix<'a>, budget_bytes: usize, is_reused: bool) -> Self {
        Self {
            direct,
            cached_rows: Vec::new(),
            budget_bytes,
            is_reused,
            worth_caching: direct.cost() > WORTH_CACHING,
            is_pinned: false,
            round_precision: direct.lowest_safe_precision(),
            single: ColumnCache::default(),
            double: ColumnCache::default(),
        }
    }

    /// The product over all of `cached_rows`.
    fn cached_product(
        &mut self,
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let rows = &self.cached_rows;
        match precision {
            Precision::Single => {
                self.double = ColumnCache::default();
                self.single.product(self.direct, rows, columns, coefficients, self.budget_bytes)
            }
            Precision::Double => {
                self.single = ColumnCache::default();
                self.double.product(self.direct, rows, columns, coefficients, self.budget_bytes)
            }
        }
    }

    /// Whether reading whole pinned columns is cheaper than computing so many of their rows.
    fn worth_reading_pinned(&self, n_rows: usize, precision: Precision) -> bool {
        precision == self.direct.lowest_safe_precision()
            && n_rows as f64 * self.direct.cost() > CACHED_VALUE_COST * self.cached_rows.len() as f64
    }

    /// The positions of `rows` in `cached_rows`, if they are all there and in the same order.
    fn positions(&self, rows: &[u32]) -> Option<Vec<usize>> {
        let mut remaining = self.cached_rows.iter().enumerate();
        let mut positions = Vec::with_capacity(rows.len());
        for row in rows {
            let (position, _) = remaining.find(|&(_, cached_row)| cached_row == row)?;
            positions.push(position);
        }
        Some(positions)
    }
}

impl KernelMatrix for CachedMatrix<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.round_precision = out.precision();
        if !self.worth_caching {
            return self.direct.block(samples, out, stride);
        }
        match out {
            Values::Single(out) => self.single.block(self.direct, &self.cached_rows, samples, out, stride),
            Values::Double(out) => self.double.block(self.direct, &self.cached_rows, samples, out, stride),
        }
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        if !fit_float32(coefficients) {
            return self.direct.product(rows, columns, coefficients, precision);
        }
        if self.caches_columns() && precision == self.round_precision && rows == self.cached_rows {
            return self.cached_product(columns, coefficients, precision);
        }
        if self.is_pinned
            && self.worth_reading_pinned(rows.len(), precision)
            && let Some(positions) = self.positions(rows)
        {
            let sums = self.cached_product(columns, coefficients, precision)?;
            return Ok(positions.into_iter().map(|position| sums[position]).collect());
        }
        self.direct.product(rows, columns, coefficients, precision)
    }

    fn at_columns<'m>(&'m self, columns: &'m [u32]) -> Option<Box<dyn KernelRows + 'm>> {
        self.direct.at_columns(columns)
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        self.direct.precise_product(rows, columns, coefficients)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.single.clear();
        self.direct.distrust_device()
    }

    fn set_active_rows(&mut self, rows: &[u32]) {
        if self.is_pinned || rows == self.cached_rows {
            return;
        }
        let is_first_call = self.cached_rows.is_empty();
        self.is_pinned = self.is_reused && is_first_call && rows.len() <= MAX_PINNED_ROWS;
        self.cached_rows = rows.to_vec();
        self.single.clear();
        self.double.clear();
    }

    fn caches_columns(&self) -> bool {
        self.worth_caching && !self.is_pinned
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.direct.lowest_safe_precision()
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.direct.rounding(sample)
    }

    fn cost(&self) -> f64 {
        self.direct.cost()
    }
}
