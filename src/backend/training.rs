//! The training samples as a [`KernelMatrix`].

use std::sync::Arc;

use super::cache::Cached;
use super::linear::Linear;
use super::{Compute, Device, Engine, Expansion, KernelLayout, PreparedSamples, precise};
use crate::data::{Samples, first_copies};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::matrix::{KernelMatrix, LARGEST_SINGLE_SCALE, LinearFeatures, Rounding};
use crate::numeric::simd::{Precision, Values};

/// Above this price in multiply-adds, a value is cheaper to keep in fresh memory than to compute again.
const WORTH_CACHING: f64 = 150.0;
/// Above this, it is cheaper to read from memory that many problems share.
const WORTH_REUSING: f64 = 60.0;

/// What all the problems of a fit share.
pub(crate) struct TrainingSet<'a> {
    pub engine: Engine,
    pub(super) space: KernelLayout,
    pub(super) operand: PreparedSamples<'a>,
    lowest_safe_precision: Precision,
    by_weight_vector: bool,
}

impl<'a> TrainingSet<'a> {
    /// `kernel` must be resolved.
    pub fn new(kernel: &Kernel, samples: Samples<'a>, compute: &Compute) -> Result<Self> {
        if matches!(kernel, Kernel::Precomputed) {
            check_precomputed(&samples)?;
        }
        let (space, operand) = KernelLayout::new(kernel, Arc::new(samples), true)?;
        let by_weight_vector = matches!(kernel, Kernel::Linear) && compute.device != Device::Gpu;
        let lowest_safe_precision =
            if by_weight_vector { Precision::Double } else { operand.lowest_safe_precision() };
        let work = (operand.samples.n_rows() as f64).powi(2) / 2.0 * space.cost();
        let engine =
            Engine::new(compute, if lowest_safe_precision == Precision::Single { work } else { 0.0 })?;
        Ok(Self { engine, space, operand, lowest_safe_precision, by_weight_vector })
    }

    pub fn samples(&self) -> &Samples<'a> {
        &self.operand.samples
    }

    /// The multiply-adds of the whole matrix, as a rough size of a fit.
    pub fn work(&self) -> f64 {
        (self.samples().n_rows() as f64).powi(2) * self.space.cost()
    }

    pub fn into_samples(self) -> Samples<'a> {
        Arc::unwrap_or_clone(self.operand.samples)
    }

    /// A matrix that may keep `cache_bytes` of kernel values. One that `is_reused` serves many problems over the same rows.
    pub fn matrix(&self, cache_bytes: usize, is_reused: bool) -> Box<dyn KernelMatrix + '_> {
        if self.by_weight_vector {
            Box::new(Linear(self))
        } else if self.space.cost() > if is_reused { WORTH_REUSING } else { WORTH_CACHING }
            && (self.lowest_safe_precision == Precision::Double || self.can_cache_in_float32())
        {
            Box::new(Cached::new(self, cache_bytes, is_reused, self.space.cost() > WORTH_CACHING))
        } else {
            Box::new(self)
        }
    }

    /// Whether the folds of a problem should run at once, each with a matrix of its own, so that they share a GPU's
    /// dispatches. Otherwise they should take turns with one matrix, and so share its cached columns.
    pub fn runs_folds_together(&self) -> bool {
        self.engine.has_gpu()
    }

    fn can_cache_in_float32(&self) -> bool {
        !self.engine.has_gpu() && self.operand.rounding.iter().all(|row| row.scale <= LARGEST_SINGLE_SCALE)
    }

    /// For each sample, the first one that equals it. Equal samples can share their kernel values.
    pub fn first_copies(&self) -> Vec<u32> {
        if matches!(self.space, KernelLayout::Pairwise(_)) {
            return self.operand.all();
        }
        first_copies(self.samples().n_rows(), self.samples().non_zeros(), |row| self.row(row as u32))
    }

    pub(super) fn rectangle(
        &self,
        rows: &[u32],
        columns: &[u32],
        out: Values<'_>,
        stride: usize,
    ) -> Result<()> {
        self.engine.block(&self.space, self.operand.subset(rows), self.operand.subset(columns), out, stride)
    }
}

impl KernelMatrix for &TrainingSet<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.rectangle(samples, samples, out, stride)
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let expansion = Expansion::vector(columns, coefficients);
        self.engine.product(&self.space, self.operand.subset(rows), &self.operand, &expansion, precision)
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Vec<f64> {
        self.engine.count(rows.len(), columns.len(), Precision::Double);
        precise::product(&self.space, self.samples(), rows, columns, coefficients)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.engine.distrust_gpu()
    }

    fn rows_per_task(&self) -> Option<usize> {
        self.engine.has_gpu().then_some(super::gpu::TILE)
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.lowest_safe_precision
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.operand.rounding[sample as usize]
    }

    fn cost(&self) -> f64 {
        self.space.cost()
    }
}

fn check_precomputed(matrix: &Samples<'_>) -> Result<()> {
    let size = matrix.n_rows();
    if matrix.n_features() != size {
        let width = matrix.n_features();
        return Err(Error::Data(format!(
            "a precomputed kernel must be a square matrix, but is {size} by {width}"
        )));
    }
    // In tiles, so that the mirrored entries stay in cache. The tolerance passes float32 and printed values.
    let diagonal: Vec<f64> = (0..size).map(|at| matrix.row(at).get(at).abs()).collect();
    for first in (0..size).step_by(32) {
        for row in first..size {
            for column in first..row.min(first + 32) {
                let (value, mirrored) = (matrix.row(row).get(column), matrix.row(column).get(row));
                if (value - mirrored).abs() > 1e-4 * (value.abs() + diagonal[row] + diagonal[column]) {
                    return Err(Error::Data(format!(
                        "a precomputed kernel must be symmetric, but holds {value} at row {row}, column {column} \
                         (counted from 0) and {mirrored} opposite"
                    )));
                }
            }
        }
    }
    Ok(())
}
