//! One call's use of a device: its limits, its buffers and its traffic.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::context::Context;
use super::shader::TILE;
use crate::backend::device::{AdapterKind, DeviceUsed, Usage};
use crate::tuning::gpu::dispatch::{HARDWARE_WORK, MAX_RESULT_BYTES, SOFTWARE_WORK};

pub struct Session {
    pub context: Arc<Context>,
    pub budget_bytes: u64,
    pub limits: Limits,
    dispatches: AtomicU64,
    bytes_uploaded: AtomicU64,
    bytes_downloaded: AtomicU64,
}

/// The adapter's limits and the memory budget, together.
///
/// The rows' samples and the columns' each take up to a quarter of the budget, whole or as two pieces. The other half
/// is for two dispatches in progress, each with four buffers: row indices, column indices, results and their readback.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of samples that stay on the device whole.
    pub resident_bytes: usize,
    /// Of one piece of samples that do not.
    pub piece_bytes: usize,
    /// The 32-bit words in each buffer of a dispatch.
    pub buffer_words: usize,
    /// The tasks of one dispatch.
    pub tasks: usize,
    /// The work of one dispatch.
    pub work: f64,
}

impl Session {
    pub fn new(context: Arc<Context>, budget_bytes: u64) -> Self {
        let device = context.device.limits();
        let binding_bytes =
            device.max_storage_buffer_binding_size.min(device.max_buffer_size).min(i32::MAX as u64);
        let buffer_bytes = (budget_bytes / 16).min(binding_bytes).min(MAX_RESULT_BYTES);
        let buffer_words = buffer_bytes as usize / size_of::<u32>();
        let limits = Limits {
            resident_bytes: (budget_bytes / 4).min(binding_bytes) as usize,
            piece_bytes: (budget_bytes / 8).min(binding_bytes) as usize,
            buffer_words,
            tasks: (device.max_compute_workgroups_per_dimension as usize).min(buffer_words / TILE),
            work: if context.adapter.kind == AdapterKind::Software { SOFTWARE_WORK } else { HARDWARE_WORK },
        };
        Self {
            context,
            budget_bytes,
            limits,
            dispatches: AtomicU64::new(0),
            bytes_uploaded: AtomicU64::new(0),
            bytes_downloaded: AtomicU64::new(0),
        }
    }

    pub fn allocate(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.context.device.create_buffer(&descriptor)
    }

    pub fn upload<T: bytemuck::Pod>(&self, contents: &[T], usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let buffer = self.allocate(size_of_val(contents) as u64, usage | wgpu::BufferUsages::COPY_DST);
        self.context.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(contents));
        self.bytes_uploaded.fetch_add(buffer.size(), Relaxed);
        buffer
    }

    pub fn record_dispatch(&self, result_bytes: u64) {
        self.dispatches.fetch_add(1, Relaxed);
        self.bytes_downloaded.fetch_add(result_bytes, Relaxed);
    }

    pub fn add_usage(&self, usage: &mut Usage) {
        usage.dispatches += self.dispatches.load(Relaxed);
        usage.bytes_uploaded += self.bytes_uploaded.load(Relaxed);
        usage.bytes_downloaded += self.bytes_downloaded.load(Relaxed);
        if usage.dispatches > 0 {
            usage.device = DeviceUsed::Gpu(self.context.adapter.name.clone());
        }
    }
}
