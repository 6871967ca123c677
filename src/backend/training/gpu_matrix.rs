//! The training matrix of a fit that has GPUs.

use super::direct::DirectMatrix;
use super::gpu_shards::GpuShards;
use crate::backend::device::AdapterKind;
use crate::backend::engine::Engine;
use crate::backend::gpu::Gpu;
use crate::error::Result;
use crate::matrix::{KernelMatrix, LONGEST_DOUBLE_SUM, Rounding};
use crate::numeric::simd::{Precision, Values};
use crate::shards::Shards;
use crate::tuning;

/// Each product is a trip, so it should be long. A GPU compensates its sums of slices. The CPU's micro-kernels add up
/// groups of at least 32 terms, and then the groups, so they too keep within [`LONGEST_DOUBLE_SUM`].
const TERMS_PER_DOUBLE_PRODUCT: usize = 8192;

/// The GPUs take the large products. A working set's own values are the CPU's, so that they never queue behind one.
pub struct GpuMatrix<'a> {
    pub engine: &'a Engine,
    pub on_gpus: DirectMatrix<'a>,
    pub on_cpu: DirectMatrix<'a>,
    pub shards: GpuShards<'a>,
    /// Whether no row is so far out that its values come from differences.
    pub has_only_dot_products: bool,
}

impl KernelMatrix for GpuMatrix<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.on_cpu.block(samples, out, stride)
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let work = rows.len() as f64 * columns.len() as f64 * self.cost();
        let matrix = if self.engine.repays_trip(work) { &mut self.on_gpus } else { &mut self.on_cpu };
        matrix.product(rows, columns, coefficients, precision)
    }

    fn small_product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        self.on_cpu.product(rows, columns, coefficients, precision)
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        self.on_cpu.precise_product(rows, columns, coefficients)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.on_gpus.distrust_device()
    }

    fn rows_per_task(&self) -> Option<usize> {
        self.on_gpus.rows_per_task()
    }

    fn shards(&mut self) -> Option<&mut dyn Shards> {
        Some(&mut self.shards)
    }

    fn work_between_time_checks(&self) -> f64 {
        let is_hardware = |gpu: &Gpu| gpu.adapter().kind != AdapterKind::Software;
        if self.engine.active_gpus().iter().any(is_hardware) {
            tuning::gpu::WORK_BETWEEN_TIME_CHECKS
        } else {
            self.on_cpu.work_between_time_checks()
        }
    }

    fn terms_per_double_product(&self) -> usize {
        if self.has_only_dot_products { TERMS_PER_DOUBLE_PRODUCT } else { LONGEST_DOUBLE_SUM }
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.on_gpus.lowest_safe_precision()
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.on_gpus.rounding(sample)
    }

    fn cost(&self) -> f64 {
        self.on_gpus.cost()
    }
}
