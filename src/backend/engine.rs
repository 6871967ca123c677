//! Chooses the device, sends work to it, and carries on without it if it fails.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::cpu::PanelCache;
use super::device::{Compute, Device, DeviceUsed, Usage};
use super::gpu::Gpu;
use super::gpu_job::GpuJob;
use super::layout::KernelLayout;
use super::on_gpus::OnGpus;
use super::resident::{Operands, ResidentExpansion};
use super::rounding::{self, Method};
use super::{cpu, outliers};
use crate::error::{Error, Result};
use crate::numeric::simd::{Precision, Values};
use crate::{cancel, threads, tuning};

/// Computes the kernel values of one fit, prediction or Gram matrix.
pub(crate) struct Engine {
    gpus: Vec<Gpu>,
    /// Whether a failure of a GPU is an error, rather than a reason to use the CPU.
    gpu_required: bool,
    /// Whether the user chose the GPUs, which then take even the least work.
    gpus_chosen: bool,
    threads: Option<usize>,
    usage: Arc<Mutex<Usage>>,
    /// Counts the spot checks of the GPU, and so seeds the next.
    n_spot_checks: AtomicU64,
}

/// How a prediction cuts its rows into batches.
pub(crate) struct Batching {
    pub max_rows: usize,
    /// Whether the batches must take turns, so that the device's memory budget holds.
    pub one_at_a_time: bool,
}

/// The choice of device, and what follows from it.
impl Engine {
    pub fn new(compute: &Compute, job: GpuJob) -> Result<Self> {
        compute.check()?;
        let device = compute.device_or_default()?;
        let gpus = match (device, compute.adapter_or_default()) {
            (Device::Cpu, _) => Vec::new(),
            (_, Some(choice)) => job.open(&choice, compute).map_err(|error| compute.blame_default(error))?,
            (Device::Gpu, None) => job.open("0", compute)?,
            (Device::Auto, None) => job.open_if_quicker(compute),
        };
        Ok(Self {
            gpus,
            gpu_required: device == Device::Gpu,
            gpus_chosen: device == Device::Gpu || compute.adapter_or_default().is_some(),
            threads: compute.threads,
            usage: Arc::default(),
            n_spot_checks: AtomicU64::new(0),
        })
    }

    /// An engine for the CPU alone, whose work counts in this one's usage.
    pub(super) fn without_gpus(&self) -> Self {
        Self { gpus: Vec::new(), usage: self.usage.clone(), n_spot_checks: AtomicU64::new(0), ..*self }
    }

    /// Whether so much work should go to the GPUs, if there are any.
    pub(super) fn repays_trip(&self, work: f64) -> bool {
        self.gpus_chosen || work > tuning::gpu::WORTH_A_TRIP
    }

    /// Runs `body`, which has so much work, on this engine's threads.
    pub fn run<R: Send>(&self, work: f64, body: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        let gpu_threads = threads::default_count().max(tuning::gpu::MIN_THREADS);
        let n_threads = match self.threads {
            None if !self.gpus.is_empty() => Some(gpu_threads),
            asked => asked,
        };
        threads::run(n_threads, work, body)
    }

    /// The batches that suit the device, for rows of so many scores each.
    pub fn batching(&self, n_outputs: usize) -> Batching {
        let max_rows = if self.has_gpu() {
            (tuning::gpu::BATCH_SCORES / n_outputs).min(tuning::gpu::MAX_BATCH_ROWS)
        } else {
            (tuning::cpu::BATCH_SCORES / n_outputs).min(tuning::cpu::MAX_BATCH_ROWS)
        };
        let min_rows = (tuning::cpu::MAX_BATCH_SCORES / n_outputs).clamp(1, tuning::cpu::MIN_BATCH_ROWS);
        Batching { max_rows: max_rows.max(min_rows), one_at_a_time: self.has_gpu() }
    }

    /// Whether to compute half of a symmetric matrix, whose values have this cost, and mirror the rest.
    pub fn worth_mirroring(&self, cost: f64) -> bool {
        self.has_gpu() || cost > tuning::cpu::WORTH_MIRRORING
    }

    /// The fewest neighbouring rows that the GPU computes in one workgroup. `None` on the CPU.
    pub(super) fn rows_per_task(&self) -> Option<usize> {
        if self.has_gpu() { Some(tuning::gpu::MIN_WORKGROUP_ROWS) } else { None }
    }

    pub fn has_gpu(&self) -> bool {
        !self.active_gpus().is_empty()
    }

    /// Gives up the GPUs, if they are in use, because the certificate has found their products wrong.
    pub(super) fn distrust_gpu(&self) -> Result<()> {
        let cause =
            "its products were further from float64's than rounding explains, and it reported no error";
        let failures: Vec<String> = self.active_gpus().iter().map(|gpu| gpu.distrust(cause.into())).collect();
        match failures.into_iter().next() {
            Some(first) => self.fall_back(first),
            None => Ok(()),
        }
    }

    /// The GPUs. Once one has failed, there are none.
    pub(super) fn active_gpus(&self) -> &[Gpu] {
        if self.lock_usage().fallback.is_none() { &self.gpus } else { &[] }
    }

    /// Leaves the rest of the call to the CPU, or fails if the GPU is required.
    pub(super) fn fall_back(&self, cause: String) -> Result<()> {
        if self.gpu_required {
            return Err(Error::Device(format!(
                "the GPU failed: {cause}; the device auto would carry on with the CPU"
            )));
        }
        log::warn!("the GPU failed, so the CPU carries on: {cause}");
        self.lock_usage().fallback.get_or_insert(cause);
        Ok(())
    }
}

/// Blocks and products. `rows` and `columns` are indices into the operands.
impl Engine {
    /// Writes `K(rows, columns)`, with rows `stride` apart. The values of a row or column that needs more than the
    /// precision of `out` are computed with more, and then rounded.
    pub fn block(
        &self,
        operands: Operands<'_>,
        rows: &[u32],
        columns: &[u32],
        out: Values<'_>,
        stride: usize,
    ) -> Result<()> {
        self.block_with_panels(operands, rows, (columns, &PanelCache::default()), out, stride)
    }

    /// The same, with a cache that has met no other columns.
    pub(super) fn block_with_panels(
        &self,
        operands: Operands<'_>,
        rows: &[u32],
        (columns, panels): (&[u32], &PanelCache),
        mut out: Values<'_>,
        stride: usize,
    ) -> Result<()> {
        let base = Method::from(out.precision());
        self.block_by(base, operands, rows, (columns, panels), &mut out, stride)?;
        if operands.rows.max_method.max(operands.columns.max_method) <= base {
            return Ok(());
        }
        let compute = |method: Method, rows: &[u32], columns: &[u32], out: &mut [f64]| {
            let panels = PanelCache::default();
            self.block_by(method, operands, rows, (columns, &panels), &mut Values::Double(out), columns.len())
        };
        let rows = operands.rows.subset(rows);
        let columns = operands.columns.subset(columns);
        match out {
            Values::Single(out) => outliers::correct_block(base, rows, columns, out, stride, compute),
            Values::Double(out) => outliers::correct_block(base, rows, columns, out, stride, compute),
        }
    }

    /// The expansion's outputs, row by row. A row or column that needs more than `precision` gets it.
    pub fn product(
        &self,
        operands: Operands<'_>,
        rows: &[u32],
        terms: &ResidentExpansion,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let base = if terms.expansion.fits_float32 { Method::from(precision) } else { Method::Double };
        let max_harmless = rounding::max_harmless_column_method(operands.layout.is_of_distance());
        let compute = |method: Method, rows: &[u32], terms: &ResidentExpansion| {
            self.product_by(method, operands, rows, terms)
        };
        outliers::product(base, max_harmless, operands.rows.subset(rows), operands.columns, terms, compute)
    }

    /// The same over all the rows, where those and the expansion's columns are all the samples, in their order.
    pub fn symmetric_product(
        &self,
        operands: Operands<'_>,
        terms: &ResidentExpansion,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let (samples, expansion) = (&operands.rows.prepared, &terms.expansion);
        let size = samples.n_rows();
        let is_plain =
            expansion.n_outputs == 1 && expansion.fits_float32 && samples.max_method <= precision.into();
        let kernel = match operands.layout {
            KernelLayout::DotProduct(kernel) if is_plain && size > 0 && !self.has_gpu() => kernel,
            _ => return self.product(operands, &samples.all_indices(), terms, precision),
        };
        let work = self.record_values(size, size.div_ceil(2), precision) * kernel.cost();
        let sums = match precision {
            Precision::Single => cpu::symmetric_product::<f32>(kernel, samples, expansion, work),
            Precision::Double => cpu::symmetric_product::<f64>(kernel, samples, expansion, work),
        };
        cancel::check().map(|()| sums)
    }

    /// A block by one method.
    fn block_by(
        &self,
        method: Method,
        operands: Operands<'_>,
        rows: &[u32],
        (columns, panels): (&[u32], &PanelCache),
        out: &mut Values<'_>,
        stride: usize,
    ) -> Result<()> {
        let work = self.record_values(rows.len(), columns.len(), out.precision()) * operands.layout.cost();
        if work == 0.0 {
            return cancel::check();
        }
        let by_differences = layout_for(method, operands.layout);
        let layout = by_differences.as_ref().unwrap_or(operands.layout);
        if let (KernelLayout::DotProduct(kernel), Values::Single(out)) = (layout, &mut *out)
            && let gpus @ [_, ..] = self.active_gpus()
        {
            let on_gpus = OnGpus { gpus, kernel, operands, work, n_spot_checks: &self.n_spot_checks };
            match on_gpus.block(rows, columns, out, stride) {
                Ok(()) => return cancel::check(),
                Err(cause) => self.fall_back(cause)?,
            }
        }
        let rows = operands.rows.subset(rows);
        let columns = operands.columns.subset(columns);
        match (layout, out) {
            (KernelLayout::DotProduct(kernel), Values::Single(out)) => {
                cpu::block(kernel, rows, columns, panels.single(rows.prepared), out, stride, work)
            }
            (KernelLayout::DotProduct(kernel), Values::Double(out)) => {
                cpu::block(kernel, rows, columns, &panels.double, out, stride, work)
            }
            (KernelLayout::Pairwise(kernel), Values::Single(out)) => {
                kernel.block(rows, columns, out, stride, work)?
            }
            (KernelLayout::Pairwise(kernel), Values::Double(out)) => {
                kernel.block(rows, columns, out, stride, work)?
            }
        }
        // Every device leaves out rows once the call is cancelled.
        cancel::check()
    }

    /// A product by one method.
    fn product_by(
        &self,
        method: Method,
        operands: Operands<'_>,
        rows: &[u32],
        terms: &ResidentExpansion,
    ) -> Result<Vec<f64>> {
        let expansion = &terms.expansion;
        let work = self.record_values(rows.len(), expansion.n_columns(), method.precision())
            * operands.layout.cost();
        let mut out = vec![0.0; rows.len() * expansion.n_outputs];
        if work == 0.0 {
            return cancel::check().map(|()| out);
        }
        let by_differences = layout_for(method, operands.layout);
        let layout = by_differences.as_ref().unwrap_or(operands.layout);
        if let KernelLayout::DotProduct(kernel) = layout
            && let gpus @ [_, ..] = self.active_gpus()
        {
            let on_gpus = OnGpus { gpus, kernel, operands, work, n_spot_checks: &self.n_spot_checks };
            let attempt = match method.precision() {
                Precision::Single => Some(on_gpus.product(rows, terms, &mut out)),
                Precision::Double => on_gpus.float64_product_if_quicker(rows, expansion, &mut out),
            };
            match attempt {
                Some(Ok(())) => return cancel::check().map(|()| out),
                Some(Err(cause)) => self.fall_back(cause)?,
                None => {}
            }
            out.fill(0.0);
        }
        let rows = operands.rows.subset(rows);
        let columns = &operands.columns.prepared;
        match (layout, method.precision()) {
            (KernelLayout::DotProduct(kernel), Precision::Single) => cpu::product(
                kernel,
                rows,
                columns,
                expansion,
                terms.on_cpu.single(rows.prepared),
                &mut out,
                work,
            ),
            (KernelLayout::DotProduct(kernel), Precision::Double) => {
                cpu::product(kernel, rows, columns, expansion, &terms.on_cpu.double, &mut out, work)
            }
            (KernelLayout::Pairwise(kernel), _) => {
                kernel.product(rows, &columns.samples, expansion, &mut out, work)?
            }
        }
        // Every device leaves out rows once the call is cancelled.
        cancel::check().map(|()| out)
    }
}

/// The record of what was computed.
impl Engine {
    pub fn usage(&self) -> Usage {
        let mut usage = self.lock_usage().clone();
        let mut names = Vec::new();
        for gpu in &self.gpus {
            let traffic = gpu.usage();
            if traffic.dispatches > 0 {
                names.push(gpu.adapter().name.as_str());
            }
            usage.add(&traffic);
        }
        usage.device = if names.is_empty() { DeviceUsed::Cpu } else { DeviceUsed::Gpu(names.join(" + ")) };
        usage
    }

    /// Records a block of kernel values, and returns how many float32 ones would cost as much.
    pub(super) fn record_values(&self, n_rows: usize, n_columns: usize, precision: Precision) -> f64 {
        let n_values = n_rows as u64 * n_columns as u64;
        let mut usage = self.lock_usage();
        usage.kernel_values += n_values;
        if precision == Precision::Single {
            return n_values as f64;
        }
        usage.float64_values += n_values;
        n_values as f64 * tuning::cpu::DOUBLE_FACTOR
    }

    pub(super) fn record_round_bytes(&self, bytes: u64) {
        let mut usage = self.lock_usage();
        usage.round_bytes = usage.round_bytes.max(bytes);
    }

    fn lock_usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The layout that a method takes in place of the operands' own, if any.
fn layout_for(method: Method, layout: &KernelLayout) -> Option<KernelLayout> {
    if method == Method::Differences { layout.by_differences() } else { None }
}
