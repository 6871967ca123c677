//! Chooses the device, sends work to it, and carries on without it if it fails.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::gpu::Gpu;
use super::layout::DotProductKernel;
use super::pairwise::Pairwise;
use super::rounding::Method;
use super::spot_check::SpotCheck;
use super::{Compute, Device, Expansion, KernelLayout, PreparedSamples, RowSubset, Usage, cpu, outliers};
use crate::error::{Error, Result};
use crate::kernel::Formula;
use crate::numeric::simd::{Precision, Values};
use crate::{cancel, threads, tuning};

/// The multiply-adds that a CPU thread does in about half a second, which opening a GPU can take.
const WORTH_OPENING: f64 = 2.5e10;
/// Those that it does in a few round trips to a GPU that is open.
const WORTH_SENDING: f64 = 2.5e8;

/// Computes the kernel values of one fit, prediction or Gram matrix. Float64 is always the CPU's.
pub(crate) struct Engine {
    gpu: Option<Gpu>,
    /// A failure of the GPU is an error, not a reason to use the CPU.
    insists: bool,
    threads: Option<usize>,
    usage: Mutex<Usage>,
    /// Seeds each spot check of the GPU.
    spot_checks: AtomicU64,
}

/// How a prediction cuts its rows into batches.
pub(crate) struct Batching {
    pub max_rows: usize,
    /// Whether the batches must take turns, so that the device's memory budget holds.
    pub one_at_a_time: bool,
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
            spot_checks: AtomicU64::new(0),
        })
    }

    /// Runs a job on this engine's threads.
    pub fn run<R: Send>(&self, multiply_adds: f64, job: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        // Threads sleep while the GPU works for them. With more of them, more problems share each dispatch.
        let crowd = self.gpu.as_ref().map(|_| threads::default_count().max(8));
        threads::run(self.threads.or(crowd), multiply_adds, job)
    }

    /// The batches that suit the device, for rows of so many scores each.
    pub fn batching(&self, n_outputs: usize) -> Batching {
        let max_rows = if self.has_gpu() {
            (tuning::gpu::BATCH_SCORES / n_outputs).min(tuning::gpu::MAX_BATCH_ROWS)
        } else {
            (tuning::cpu::BATCH_SCORES / n_outputs).min(tuning::cpu::MAX_BATCH_ROWS)
        };
        Batching { max_rows: max_rows.max(tuning::cpu::MIN_BATCH_ROWS), one_at_a_time: self.has_gpu() }
    }

    /// Whether to compute half of a symmetric matrix, whose values have this cost, and mirror the rest.
    pub fn worth_mirroring(&self, cost: f64) -> bool {
        self.has_gpu() || cost > tuning::cpu::WORTH_MIRRORING
    }

    pub(super) fn has_gpu(&self) -> bool {
        self.gpu.is_some() && self.tally().fallback.is_none()
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage { device: super::DeviceUsed::Cpu, ..self.tally().clone() };
        self.gpu.iter().for_each(|gpu| gpu.describe(&mut usage));
        usage
    }

    /// Writes the kernel values, with rows `stride` apart. Those of a row or column that needs more than the
    /// precision of `out` are computed with more, and then rounded.
    pub fn block(
        &self,
        space: &KernelLayout,
        rows: RowSubset<'_>,
        columns: RowSubset<'_>,
        mut out: Values<'_>,
        stride: usize,
    ) -> Result<()> {
        let base = Method::from(out.precision());
        self.block_by(base, space, rows, columns, &mut out, stride)?;
        if rows.operand.dearest_method.max(columns.operand.dearest_method) <= base {
            return Ok(());
        }
        let compute = |method: Method, rows: RowSubset<'_>, columns: RowSubset<'_>, out: &mut [f64]| {
            self.block_by(method, space, rows, columns, &mut Values::Double(out), columns.indices.len())
        };
        match out {
            Values::Single(out) => outliers::mend_block(base, rows, columns, out, stride, compute),
            Values::Double(out) => outliers::mend_block(base, rows, columns, out, stride, compute),
        }
    }

    /// The expansion's outputs, row by row. A row or column that needs more than `precision` gets it.
    pub fn product(
        &self,
        space: &KernelLayout,
        rows: RowSubset<'_>,
        columns: &PreparedSamples<'_>,
        expansion: &Expansion,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let base = if expansion.fits_float32 { Method::from(precision) } else { Method::Double };
        let compute = |method: Method, rows: RowSubset<'_>, terms: &Expansion| {
            self.product_by(method, space, rows, columns, terms)
        };
        // In RBF, a column much longer than the row is far from it, so its value and its error vanish together.
        let harmless = if space.is_rbf() { Method::Double } else { Method::Single };
        outliers::product(base, harmless, rows, columns, expansion, compute)
    }

    /// Gives up the GPU, if it is in use, because the certificate has found its products wrong.
    pub fn distrust_gpu(&self) -> Result<()> {
        let cause =
            "its products were further from float64's than rounding explains, and it reported no error";
        self.on_gpu(|gpu| Err(gpu.distrust(cause.into()))).map(drop)
    }

    fn block_by(
        &self,
        method: Method,
        space: &KernelLayout,
        rows: RowSubset<'_>,
        columns: RowSubset<'_>,
        out: &mut Values<'_>,
        stride: usize,
    ) -> Result<()> {
        let work = self.count(rows.indices.len(), columns.indices.len(), out.precision()) * space.cost();
        let differences = by_differences(method, space);
        match (differences.as_ref().unwrap_or(space), out) {
            _ if work == 0.0 => {}
            (KernelLayout::DotProductKernel(space), Values::Single(out)) => {
                let attempt = |gpu: &Gpu| {
                    gpu.block(space, rows, columns, out, stride)?;
                    self.spot_check(gpu, space, rows, columns.operand, |check| {
                        check.block(columns.indices, out, stride)
                    })
                };
                if !self.on_gpu(attempt)? {
                    cpu::block(space, rows, columns, out, stride, work);
                }
            }
            (KernelLayout::DotProductKernel(space), Values::Double(out)) => {
                cpu::block(space, rows, columns, out, stride, work)
            }
            (KernelLayout::Pairwise(kernel), Values::Single(out)) => {
                kernel.block(rows, columns, out, stride, work)
            }
            (KernelLayout::Pairwise(kernel), Values::Double(out)) => {
                kernel.block(rows, columns, out, stride, work)
            }
        }
        // Either device leaves out rows once the call is cancelled.
        cancel::check()
    }

    fn product_by(
        &self,
        method: Method,
        space: &KernelLayout,
        rows: RowSubset<'_>,
        columns: &PreparedSamples<'_>,
        expansion: &Expansion,
    ) -> Result<Vec<f64>> {
        let work = self.count(rows.indices.len(), expansion.n_columns(), method.precision()) * space.cost();
        let width = expansion.n_outputs;
        let mut out = vec![0.0; rows.indices.len() * width];
        let terms = (columns, expansion);
        let differences = by_differences(method, space);
        match (differences.as_ref().unwrap_or(space), method.precision()) {
            _ if work == 0.0 => {}
            (KernelLayout::DotProductKernel(space), Precision::Single) => {
                let attempt = |gpu: &Gpu| {
                    gpu.product(space, rows, terms, &mut out)?;
                    self.spot_check(gpu, space, rows, columns, |check| check.product(expansion, &out))
                };
                if !self.on_gpu(attempt)? {
                    out.fill(0.0);
                    cpu::product(space, rows, terms, &expansion.single, &mut out, work);
                }
            }
            (KernelLayout::DotProductKernel(space), Precision::Double) => {
                cpu::product(space, rows, terms, &expansion.double, &mut out, work)
            }
            (KernelLayout::Pairwise(kernel), _) => {
                kernel.product(rows, &columns.samples, expansion, &mut out, work)
            }
        }
        // Either device leaves out rows once the call is cancelled.
        cancel::check().map(|()| out)
    }

    fn spot_check<'a>(
        &self,
        gpu: &Gpu,
        space: &'a DotProductKernel,
        rows: RowSubset<'a>,
        columns: &'a PreparedSamples<'a>,
        check: impl FnOnce(SpotCheck<'a>) -> Result<(), String>,
    ) -> Result<(), String> {
        if cancel::is_cancelled() {
            // The results that were left out are no fault of the device.
            return Ok(());
        }
        let seed = self.spot_checks.fetch_add(1, Relaxed);
        check(SpotCheck { space, rows, columns, seed }).map_err(|cause| gpu.distrust(cause))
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

    /// Records so many kernel values, and returns their price in float32 ones.
    pub(super) fn count(&self, n_rows: usize, n_columns: usize, precision: Precision) -> f64 {
        let (values, mut usage) = (n_rows as u64 * n_columns as u64, self.tally());
        usage.kernel_values += values;
        usage.float64_values += if precision == Precision::Double { values } else { 0 };
        values as f64 * if precision == Precision::Double { 2.0 } else { 1.0 }
    }

    fn tally(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The space that computes the same kernel from differences, if that is the method.
fn by_differences(method: Method, space: &KernelLayout) -> Option<KernelLayout> {
    match *space {
        KernelLayout::DotProductKernel(DotProductKernel { formula: Formula::Rbf { gamma }, .. })
            if method == Method::Differences =>
        {
            Some(KernelLayout::Pairwise(Pairwise::Rbf { gamma }))
        }
        _ => None,
    }
}
