//! The training matrix of the linear kernel over a [`LandmarkSet`]'s features.

use std::cell::Cell;

use super::landmarks::LandmarkSet;
use crate::data::Row;
use crate::error::{Error, Result};
use crate::matrix::{KernelMatrix, LinearFeatures, Rounding, StoredFeatures};
use crate::numeric::linalg::add_outer_products;
use crate::numeric::simd::{Precision, Real, Values};
use crate::tuning::cpu::DOUBLE_FACTOR;
use crate::tuning::solver::{CONJUGATE_GRADIENT_COST, PRECONDITIONER_ROWS};

pub(crate) struct LandmarkMatrix<'a> {
    set: &'a LandmarkSet<'a>,
    /// The linear solvers' products cannot fail. One that should have gives NaN, which ends such a solver, and the next
    /// block or product returns its error.
    failure: Cell<Option<Error>>,
}

impl<'a> LandmarkMatrix<'a> {
    pub fn new(set: &'a LandmarkSet<'a>) -> Self {
        Self { set, failure: Cell::new(None) }
    }

    fn or_nan(&self, len: usize, outcome: Result<Vec<f64>>) -> Vec<f64> {
        outcome.unwrap_or_else(|error| {
            self.failure.set(Some(error));
            vec![f64::NAN; len]
        })
    }

    fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl KernelMatrix for LandmarkMatrix<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        fn mirror<T: Real>(lower: &[f64], out: &mut [T], stride: usize) {
            let size = lower.len().isqrt();
            for (row, out) in (0..size).zip(out.chunks_mut(stride)) {
                (0..size)
                    .for_each(|column| out[column] = T::of(lower[row.min(column) * size + row.max(column)]));
            }
        }
        self.check()?;
        let mut lower = vec![0.0; samples.len() * samples.len()];
        if !samples.is_empty() {
            add_outer_products(&mut lower, &self.set.features(samples)?, 1.0);
        }
        match out {
            Values::Single(out) => mirror(&lower, out, stride),
            Values::Double(out) => mirror(&lower, out, stride),
        }
        Ok(())
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        _: Precision,
    ) -> Result<Vec<f64>> {
        self.check()?;
        self.set.project(rows, &self.set.combine(columns, coefficients)?)
    }

    /// The features are what float64 makes them, so no arithmetic is more precise.
    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        self.product(rows, columns, coefficients, Precision::Double)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.set.engine.distrust_gpu()
    }

    fn lowest_safe_precision(&self) -> Precision {
        Precision::Double
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.set.rounding(sample)
    }

    fn cost(&self) -> f64 {
        self.set.n_features() as f64
    }

    fn features(&self) -> Option<&dyn LinearFeatures> {
        Some(self)
    }
}

impl LinearFeatures for LandmarkMatrix<'_> {
    fn n_features(&self) -> usize {
        self.set.n_features()
    }

    fn for_each_row(&self, samples: &[u32], visit: &mut dyn FnMut(usize, Row<'_>)) {
        let mut row = vec![0.0; self.n_features()];
        for (samples, first) in samples.chunks(PRECONDITIONER_ROWS).zip((0..).step_by(PRECONDITIONER_ROWS)) {
            let features = self.or_nan(row.len() * samples.len(), self.set.features(samples));
            for position in 0..samples.len() {
                row.iter_mut()
                    .zip(features[position..].iter().step_by(samples.len()))
                    .for_each(|(to, &from)| *to = from);
                visit(first + position, Row::Double(&row));
            }
        }
    }

    fn stored(&self) -> Option<&dyn StoredFeatures> {
        None
    }

    /// The solvers price a pass over stored rows, which memory slows, at several times this.
    fn row_cost(&self) -> f64 {
        DOUBLE_FACTOR * self.set.row_cost() / CONJUGATE_GRADIENT_COST
    }

    fn project(&self, samples: &[u32], vector: &[f64]) -> Vec<f64> {
        self.or_nan(samples.len(), self.set.project(samples, vector))
    }

    fn combine(&self, samples: &[u32], factors: &[f64]) -> Vec<f64> {
        self.or_nan(self.n_features(), self.set.combine(samples, factors))
    }
}
