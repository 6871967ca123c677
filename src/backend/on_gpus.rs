//! Divides the rows of a block or product among a call's GPUs, and checks what each returns.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::dot_product::{DotProductKernel, Purpose};
use super::expansion::Expansion;
use super::gpu::Gpu;
use super::resident::{Operands, ResidentExpansion};
use super::spot_check::SpotCheck;
use crate::tuning::gpu::WORTH_ANOTHER_GPU;
use crate::{cancel, threads};

/// One block or product. `rows` and `columns` are indices into the operands.
pub(super) struct OnGpus<'a> {
    pub gpus: &'a [Gpu],
    pub kernel: &'a DotProductKernel,
    pub operands: Operands<'a>,
    pub work: f64,
    /// Counts the spot checks, and so seeds the next.
    pub n_spot_checks: &'a AtomicU64,
}

impl OnGpus<'_> {
    /// Writes `K(rows, columns)`, with rows `stride` apart.
    pub fn block(&self, rows: &[u32], columns: &[u32], out: &mut [f32], stride: usize) -> Result<(), String> {
        let Self { kernel, operands, .. } = *self;
        self.divide(rows, out, stride, |gpu, rows, out| {
            gpu.retry(|| {
                gpu.block(kernel, operands.gpu_rows(rows), operands.columns.subset(columns), out, stride)
            })?;
            self.spot_check(gpu, |check| check.block(rows, columns, out, stride))
        })
    }

    /// Writes the expansion's outputs, row by row.
    pub fn product(&self, rows: &[u32], terms: &ResidentExpansion, out: &mut [f64]) -> Result<(), String> {
        let Self { kernel, operands, .. } = *self;
        let expansion = &terms.expansion;
        self.divide(rows, out, expansion.n_outputs, |gpu, rows, out| {
            gpu.retry(|| {
                out.fill(0.0);
                for (index, part) in expansion.parts.iter().enumerate() {
                    let cache = terms.on_gpu.as_ref().map(|caches| &caches[index]);
                    let columns = operands.columns.subset(&part.columns);
                    gpu.product(kernel, operands.gpu_rows(rows), columns, part, cache, out)?;
                }
                Ok(())
            })?;
            self.spot_check(gpu, |check| check.product(rows, expansion, out))
        })
    }

    /// Writes a fit's float64 product with one output, unless the CPU would be quicker. A prediction's stay on the CPU,
    /// so that a row's scores do not depend on its batch.
    pub fn float64_product_if_quicker(
        &self,
        rows: &[u32],
        expansion: &Expansion,
        out: &mut [f64],
    ) -> Option<Result<(), String>> {
        let Self { kernel, operands, .. } = *self;
        let [part] = &expansion.parts[..] else { return None };
        let is_quicker =
            |gpu: &Gpu| gpu.repays_float64(kernel, operands.rows.subset(rows), part.columns.len());
        if expansion.n_outputs != 1
            || kernel.purpose == Purpose::Evaluation
            || !self.gpus.iter().all(is_quicker)
        {
            return None;
        }
        let columns = operands.columns.subset(&part.columns);
        Some(self.divide(rows, out, 1, |gpu, rows, out| {
            gpu.retry(|| {
                gpu.float64_product(kernel, operands.gpu_rows(rows), columns, &part.coefficients, out)
            })?;
            self.spot_check(gpu, |check| check.float64_product(rows, part, out))
        }))
    }

    /// Gives a range of the rows, and their part of `out`, to each GPU that the work repays.
    fn divide<T: Send>(
        &self,
        rows: &[u32],
        out: &mut [T],
        stride: usize,
        compute: impl Fn(&Gpu, &[u32], &mut [T]) -> Result<(), String> + Sync,
    ) -> Result<(), String> {
        let n_gpus = ((self.work / WORTH_ANOTHER_GPU) as usize).clamp(1, self.gpus.len());
        let n_rows = rows.len().div_ceil(n_gpus);
        let shares = self.gpus.iter().zip(rows.chunks(n_rows)).zip(out.chunks_mut(n_rows * stride));
        threads::map_apart(shares, f64::INFINITY, |((gpu, rows), out)| compute(gpu, rows, out))
            .into_iter()
            .collect()
    }

    fn spot_check(
        &self,
        gpu: &Gpu,
        check: impl FnOnce(SpotCheck<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        if cancel::is_cancelled() {
            // The results that were left out are no fault of the device.
            return Ok(());
        }
        let seed = self.n_spot_checks.fetch_add(1, Relaxed);
        let Operands { rows, columns, .. } = self.operands;
        check(SpotCheck { kernel: self.kernel, rows, columns, seed }).map_err(|cause| gpu.distrust(cause))
    }
}
