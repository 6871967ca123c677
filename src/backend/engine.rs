//! Chooses the device, sends work to it, and carries on without it if it fails.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::gpu::Gpu;
use super::{Compute, Device, Expansion, Operand, Side, Space, Usage, cpu};
use crate::error::{Error, Result};
use crate::simd::{Precision, Values};
use crate::{cancel, threads};

/// The multiply-adds that a CPU thread does in about half a second, which opening a GPU can take.
const WORTH_OPENING: f64 = 2.5e10;
/// Those that it does in a few round trips to a GPU that is open.
const WORTH_SENDING: f64 = 2.5e8;
/// Those of the first band of rows that a GPU is sent in a cancellable call. An integrated GPU does them within a second.
const FIRST_BAND: f64 = 1e11;

/// Computes the kernel values of one fit, prediction or Gram matrix. Float64 is always the CPU's.
pub(crate) struct Engine {
    gpu: Option<Gpu>,
    /// A failure of the GPU is an error, not a reason to use the CPU.
    insists: bool,
    threads: Option<usize>,
    usage: Mutex<Usage>,
}

impl Engine {
    /// `multiply_adds` is the size of the whole job, if a GPU could do it, and otherwise zero.
    pub fn new(compute: &Compute, multiply_adds: f64) -> Result<Self> {
        compute.check()?;
        let per_thread = multiply_adds / compute.threads.unwrap_or_else(threads::default_count) as f64;
        let gpu = match compute.device {
            Device::Cpu => None,
            Device::Gpu => Some(Gpu::open(compute, true)?),
            Device::Auto if compute.adapter.is_some() => Some(Gpu::open(compute, true)?),
            Device::Auto if per_thread > WORTH_OPENING || (per_thread > WORTH_SENDING && Gpu::is_open()) => {
                Gpu::open(compute, false).inspect_err(|cause| log::debug!("using the CPU: {cause}")).ok()
            }
            Device::Auto => None,
        };
        Ok(Self {
            gpu,
            insists: compute.device == Device::Gpu,
            threads: compute.threads,
            usage: Mutex::default(),
        })
    }

    /// Runs a job on this engine's threads.
    pub fn run<R: Send>(&self, multiply_adds: f64, job: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        // Threads sleep while the GPU works for them. With more of them, more problems share each dispatch.
        let crowd = self.gpu.as_ref().map(|_| threads::default_count().max(8));
        threads::run(self.threads.or(crowd), multiply_adds, job)
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu.is_some() && self.tally().fallback.is_none()
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage { device: "cpu".into(), ..self.tally().clone() };
        self.gpu.iter().for_each(|gpu| gpu.describe(&mut usage));
        usage
    }

    /// Writes the kernel values, with rows `stride` apart.
    pub fn block(
        &self,
        space: &Space,
        rows: Side<'_>,
        columns: Side<'_>,
        out: Values<'_>,
        stride: usize,
    ) -> Result<()> {
        let work = self.count(rows.indices.len(), columns.indices.len(), out.precision()) * space.cost();
        match (space, out) {
            _ if work == 0.0 => {}
            (Space::Tiled(space), Values::Single(out)) => {
                let attempt = |gpu: &Gpu| {
                    in_bands(rows, work, |first, band| {
                        gpu.block(space, band, columns, &mut out[first * stride..], stride)
                    })
                };
                if !self.on_gpu(attempt)? {
                    cpu::block(space, rows, columns, out, stride, work);
                }
            }
            (Space::Tiled(space), Values::Double(out)) => cpu::block(space, rows, columns, out, stride, work),
            (Space::Pairwise(kernel), Values::Single(out)) => kernel.block(rows, columns, out, stride, work),
            (Space::Pairwise(kernel), Values::Double(out)) => kernel.block(rows, columns, out, stride, work),
        }
        // Either device leaves out rows once the call is cancelled.
        cancel::check()
    }

    /// The expansion's outputs, row by row.
    pub fn product(
        &self,
        space: &Space,
        rows: Side<'_>,
        columns: &Operand<'_>,
        expansion: &Expansion,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let work = self.count(rows.indices.len(), expansion.n_columns(), precision) * space.cost();
        let (mut out, terms) = (vec![0.0; rows.indices.len() * expansion.n_outputs], (columns, expansion));
        match (space, precision) {
            _ if work == 0.0 => {}
            (Space::Tiled(space), Precision::Single) => {
                let attempt = |gpu: &Gpu| {
                    in_bands(rows, work, |first, band| {
                        gpu.product(space, band, terms, &mut out[first * expansion.n_outputs..])
                    })
                    .inspect_err(|_| out.fill(0.0))
                };
                if !self.on_gpu(attempt)? {
                    cpu::product(space, rows, terms, &expansion.single, &mut out, work);
                }
            }
            (Space::Tiled(space), Precision::Double) => {
                cpu::product(space, rows, terms, &expansion.double, &mut out, work)
            }
            (Space::Pairwise(kernel), _) => kernel.product(rows, &columns.samples, expansion, &mut out, work),
        }
        // Either device leaves out rows once the call is cancelled.
        cancel::check().map(|()| out)
    }

    /// Whether the GPU did the work.
    fn on_gpu(&self, work: impl FnOnce(&Gpu) -> Result<(), String>) -> Result<bool> {
        match self.gpu.as_ref().filter(|_| self.has_gpu()).map(work) {
            None => Ok(false),
            Some(Ok(())) => Ok(true),
            Some(Err(cause)) if self.insists => Err(Error::Device(format!(
                "the GPU failed: {cause}; the device auto would carry on with the CPU"
            ))),
            Some(Err(cause)) => {
                log::warn!("the GPU failed, so the CPU carries on: {cause}");
                self.tally().fallback.get_or_insert(cause);
                Ok(false)
            }
        }
    }

    fn count(&self, n_rows: usize, n_columns: usize, precision: Precision) -> f64 {
        let (values, mut usage) = (n_rows as u64 * n_columns as u64, self.tally());
        usage.kernel_values += values;
        usage.float64_values += if precision == Precision::Double { values } else { 0 };
        values as f64 * if precision == Precision::Double { 2.0 } else { 1.0 }
    }

    fn tally(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Hands the rows to `send` band by band, each with the position of its first row, until the call is cancelled.
fn in_bands(
    rows: Side<'_>,
    multiply_adds: f64,
    mut send: impl FnMut(usize, Side<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let n_rows = rows.indices.len();
    let first_height = (n_rows as f64 * FIRST_BAND / multiply_adds) as usize;
    cancel::in_bands(n_rows, first_height, |band| send(band.start, rows.operand.side(&rows.indices[band])))
}
