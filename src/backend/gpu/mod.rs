//! Blocks and products on a GPU, through wgpu. Failures are plain text, for the engine to act on.

mod context;
mod dispatch;
mod instance;
mod plan;
mod proof;
mod residency;
mod shader;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use context::Context;
pub(super) use context::adapters;
use dispatch::Batcher;
use plan::Plan;
pub(crate) use residency::Kept;
pub(super) use shader::TILE;

use super::layout::DotProductKernel;
use super::{Compute, Expansion, PreparedSamples, RowSubset, Usage};
use crate::error::Result;

/// A dispatch of so many multiply-adds stays under a desktop's two-second watchdog even on an integrated GPU.
const HARDWARE_WORK: f64 = 5e10;
/// A software adapter does so many in a few tenths of a second. A cancelled call waits for two dispatches.
const SOFTWARE_WORK: f64 = 5e8;

/// One call's use of a device.
pub(crate) struct Gpu {
    context: Arc<Context>,
    budget_bytes: u64,
    limits: Limits,
    batcher: Batcher,
    dispatches: AtomicU64,
    bytes_uploaded: AtomicU64,
    bytes_downloaded: AtomicU64,
}

/// The adapter's limits and the memory budget, together. Each side holds up to a quarter of the budget,
/// whole or as two pieces in flight. Two jobs in flight, each with four buffers of words, hold the rest.
#[derive(Clone, Copy)]
struct Limits {
    resident_bytes: usize,
    piece_bytes: usize,
    job_words: usize,
    tasks: usize,
    /// The multiply-adds of one dispatch.
    work: f64,
}

impl Gpu {
    pub fn open(compute: &Compute, software_will_do: bool) -> Result<Self> {
        let context = Context::open(compute.adapter.as_deref().unwrap_or_default(), software_will_do)?;
        let (budget_bytes, adapter) = (compute.budget_bytes(), context.device.limits());
        let binding =
            adapter.max_storage_buffer_binding_size.min(adapter.max_buffer_size).min(i32::MAX as u64);
        // Results come back 32 MiB at a time at most, so that reading them overlaps the next job.
        let job_words = (budget_bytes / 16).min(binding).min(32 << 20) as usize / 4;
        let limits = Limits {
            resident_bytes: (budget_bytes / 4).min(binding) as usize,
            piece_bytes: (budget_bytes / 8).min(binding) as usize,
            job_words,
            tasks: (adapter.max_compute_workgroups_per_dimension as usize).min(job_words / TILE),
            work: if context.adapter.kind == super::AdapterKind::Software {
                SOFTWARE_WORK
            } else {
                HARDWARE_WORK
            },
        };
        let [dispatches, bytes_uploaded, bytes_downloaded] = Default::default();
        Ok(Self {
            context,
            budget_bytes,
            limits,
            batcher: Batcher::default(),
            dispatches,
            bytes_uploaded,
            bytes_downloaded,
        })
    }

    pub fn is_open() -> bool {
        Context::any_open()
    }

    /// Records that the device gave a wrong result, so that no other job uses it as it is.
    pub fn distrust(&self, cause: String) -> String {
        self.context.fail(cause)
    }

    pub fn describe(&self, usage: &mut Usage) {
        usage.dispatches = self.dispatches.load(Relaxed);
        usage.bytes_uploaded = self.bytes_uploaded.load(Relaxed);
        usage.bytes_downloaded = self.bytes_downloaded.load(Relaxed);
        if usage.dispatches > 0 {
            usage.device = super::DeviceUsed::Gpu(self.context.adapter.name.clone());
        }
    }

    pub fn block(
        &self,
        space: &DotProductKernel,
        rows: RowSubset<'_>,
        columns: RowSubset<'_>,
        out: &mut [f32],
        stride: usize,
    ) -> Result<(), String> {
        self.context.guard(|| {
            Plan { gpu: self, space, rows, columns, terms: None }.run(&mut |rows, columns, results| {
                for (row, values) in rows.zip(results.chunks_exact(columns.len())) {
                    out[row * stride..][columns.clone()].copy_from_slice(values);
                }
            })
        })
    }

    /// Adds the product to `out`, which has the expansion's outputs for each row.
    pub fn product(
        &self,
        space: &DotProductKernel,
        rows: RowSubset<'_>,
        terms: (&PreparedSamples<'_>, &Expansion),
        out: &mut [f64],
    ) -> Result<(), String> {
        let (columns, expansion) = terms;
        for part in &expansion.parts {
            for (first, outputs) in (0..).step_by(TILE).zip(part.outputs.chunks(TILE)) {
                let terms = Some((part, first..first + outputs.len()));
                self.context.guard(|| {
                    Plan { gpu: self, space, rows, columns: columns.subset(&part.columns), terms }.run(
                        &mut |rows, _, results| {
                            for (row, sums) in rows.cycle().zip(results.chunks_exact(outputs.len())) {
                                outputs.iter().zip(sums).for_each(|(output, &sum)| {
                                    out[row * expansion.n_outputs + output] += f64::from(sum)
                                });
                            }
                        },
                    )
                })?;
            }
        }
        Ok(())
    }

    fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.context.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn upload<T: bytemuck::Pod>(&self, contents: &[T], usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let buffer = self.buffer(size_of_val(contents) as u64, usage | wgpu::BufferUsages::COPY_DST);
        self.context.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(contents));
        self.bytes_uploaded.fetch_add(buffer.size(), Relaxed);
        buffer
    }
}
