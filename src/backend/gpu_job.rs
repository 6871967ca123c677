//! Opens a call's GPUs, and decides for [`Device::Auto`](crate::Device::Auto) whether any would be quicker.

use super::device::{Adapter, AdapterKind, Compute};
use super::gpu::{self, Gpu};
use super::layout::KernelLayout;
use crate::error::Result;
use crate::threads;
use crate::tuning::gpu::{SERIAL_SHARE, WORTH_OPENING, WORTH_SENDING};

/// What a GPU could do of a whole call. The default is nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct GpuJob {
    work: f64,
    /// The terms of a typical dot product.
    n_terms: usize,
}

impl GpuJob {
    /// So many float32 values.
    pub fn new(layout: &KernelLayout, n_values: f64) -> Self {
        match layout {
            KernelLayout::DotProduct(kernel) => {
                Self { work: n_values * kernel.cost(), n_terms: kernel.mean_terms.ceil() as usize }
            }
            KernelLayout::Pairwise(_) => Self::default(),
        }
    }

    /// The GPUs that a value of [`Compute::adapter`] stands for.
    pub(super) fn open(self, choice: &str, compute: &Compute) -> Result<Vec<Gpu>> {
        let mut gpus = Gpu::open(choice, compute)?;
        gpus.iter_mut().for_each(|gpu| gpu.expect_work(self.work));
        Ok(gpus)
    }

    /// The best hardware GPU, if the work repays opening it and it is quicker than the CPU.
    pub(super) fn open_if_quicker(self, compute: &Compute) -> Vec<Gpu> {
        let is_hardware = |adapter: &Adapter| adapter.kind != AdapterKind::Software;
        if !self.repays_opening(compute) || !gpu::adapters().first().is_some_and(is_hardware) {
            return Vec::new();
        }
        let opened = self.open("0", compute);
        let mut gpus = opened.inspect_err(|cause| log::debug!("using the CPU: {cause}")).unwrap_or_default();
        gpus.retain(|gpu| gpu.outruns_cpu(self.n_terms));
        gpus
    }

    fn repays_opening(self, compute: &Compute) -> bool {
        let n_threads = compute.threads.unwrap_or_else(threads::default_count) as f64;
        let longest_thread = self.work * (SERIAL_SHARE + (1.0 - SERIAL_SHARE) / n_threads);
        longest_thread > WORTH_OPENING || (longest_thread > WORTH_SENDING && Gpu::is_open())
    }
}
