//! One call's use of a device: its limits, its buffers and its traffic.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, mpsc};

use wgpu::BufferUsages;

use super::context::Context;
use super::dump::Dump;
use super::memory::{Buffer, Memory, OUT_OF_MEMORY};
use crate::backend::device::{Compute, Usage};
use crate::threads;
use crate::tuning::gpu::dispatch::MAX_RESULT_BYTES;
use crate::tuning::gpu::memory::{MAX_PIECE_BYTES, MIN_WORKING_BYTES};

// A session's answers to running out of memory, in order. Each keeps those before it.

/// Its blocks and products take turns with all others.
const TAKES_TURNS: u32 = 1;
/// It uploads no more samples to stay. Each step past this one halves the size of its dispatches.
const STREAMS: u32 = 2;

pub struct Session {
    pub context: Arc<Context>,
    pub memory: Arc<Memory>,
    /// The CPU threads that may convert samples.
    pub n_threads: usize,
    /// The work of the whole call.
    pub job_work: f64,
    pub dump: Dump,
    /// The limits of the device.
    pub(super) binding_bytes: u64,
    workgroups: usize,
    /// How many times it has run out of memory.
    shortages: AtomicU32,
    dispatches: AtomicU64,
    waits: AtomicU64,
    bytes_uploaded: AtomicU64,
    bytes_downloaded: AtomicU64,
}

/// The adapter's limits and the memory budget, together. They leave room for two dispatches in progress.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of one binding.
    pub binding_bytes: usize,
    /// Of one piece of samples that do not stay on the device.
    pub piece_bytes: usize,
    /// The 32-bit words in each other buffer of a dispatch.
    pub buffer_words: usize,
    /// The workgroups of one dispatch.
    pub workgroups: usize,
}

/// A copy of a buffer, on its way to the host.
pub struct Readback {
    buffer: Buffer,
    /// Hears when `buffer` can be read.
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

/// Memory.
impl Session {
    pub fn new(context: Arc<Context>, compute: &Compute) -> Self {
        let device = context.device.limits();
        Self {
            memory: context.memory(compute.device_memory_bytes),
            context,
            n_threads: compute.threads.unwrap_or_else(threads::default_count),
            job_work: 0.0,
            dump: Dump::default(),
            binding_bytes: device
                .max_storage_buffer_binding_size
                .min(device.max_buffer_size)
                .min(i32::MAX as u64),
            workgroups: device.max_compute_workgroups_per_dimension as usize,
            shortages: AtomicU32::new(0),
            dispatches: AtomicU64::new(0),
            waits: AtomicU64::new(0),
            bytes_uploaded: AtomicU64::new(0),
            bytes_downloaded: AtomicU64::new(0),
        }
    }

    /// A session under the same budget, for work that is not the call's own.
    pub fn with_fresh_counts(&self) -> Self {
        let device_memory_bytes = Some(self.memory.budget_bytes);
        let compute = Compute { device_memory_bytes, threads: Some(self.n_threads), ..Compute::default() };
        Self::new(self.context.clone(), &compute)
    }

    /// They shrink when memory runs out.
    pub fn limits(&self) -> Limits {
        let share_bytes = (self.working_bytes() / 16).min(self.binding_bytes);
        let buffer_words = share_bytes.min(MAX_RESULT_BYTES) as usize / size_of::<u32>();
        Limits {
            binding_bytes: self.binding_bytes as usize,
            piece_bytes: share_bytes as usize,
            buffer_words,
            workgroups: self.workgroups,
        }
    }

    /// The memory that dispatches are sized for.
    fn working_bytes(&self) -> u64 {
        let halvings = self.shortages.load(Relaxed).saturating_sub(STREAMS);
        self.memory.budget_bytes.min(16 * MAX_PIECE_BYTES) >> halvings
    }

    /// Whether memory has run out so often that no more samples should be uploaded to stay.
    pub fn must_stream(&self) -> bool {
        self.shortages.load(Relaxed) >= STREAMS
    }

    /// Runs `work`, and runs it again with less memory for as long as it runs out.
    ///
    /// `work` must not wait for rayon's threads: it could be handed another job, which would wait for the turn.
    pub fn retry<R>(&self, mut work: impl FnMut() -> Result<R, String>) -> Result<R, String> {
        loop {
            let shortages = self.shortages.load(Relaxed);
            let outcome = if shortages < TAKES_TURNS {
                let _shared = self.memory.turn.read().unwrap_or_else(PoisonError::into_inner);
                work()
            } else {
                let _alone = self.memory.turn.write().unwrap_or_else(PoisonError::into_inner);
                work()
            };
            match outcome {
                Err(cause) if cause == OUT_OF_MEMORY && self.working_bytes() > MIN_WORKING_BYTES => {}
                other => return other,
            }
            self.shortages.fetch_max(shortages + 1, Relaxed);
            if self.must_stream() {
                self.memory.evict_until(|| false);
            }
            // What the failed attempt staged or submitted is freed once the device has finished with it.
            self.context.guard(|| self.wait(self.flush()?))?;
        }
    }

    /// A buffer with unknown contents.
    pub fn allocate(&self, bytes: u64, usage: BufferUsages) -> Result<Buffer, String> {
        self.memory.lease(bytes, usage)
    }

    pub fn upload<T: bytemuck::Pod>(&self, contents: &[T], usage: BufferUsages) -> Result<Buffer, String> {
        let buffer = self.allocate(size_of_val(contents) as u64, usage | BufferUsages::COPY_DST)?;
        self.write(&buffer, 0, contents)?;
        Ok(buffer)
    }

    /// The write comes before the next submission's commands. Its staging copy is held until that has finished.
    pub fn write<T: bytemuck::Pod>(
        &self,
        buffer: &Buffer,
        offset: u64,
        contents: &[T],
    ) -> Result<(), String> {
        let bytes = size_of_val(contents) as u64;
        let staging = self.memory.reserve(bytes)?;
        self.context.queue.write_buffer(buffer, offset, bytemuck::cast_slice(contents));
        self.memory.add_staging(staging);
        self.bytes_uploaded.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

/// Submissions and their results.
impl Session {
    /// Adds a copy of the first bytes of `source` to the commands.
    pub fn read_back(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        source: &Buffer,
        bytes: u64,
    ) -> Result<Readback, String> {
        let buffer = self.allocate(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        buffer.is_mapped.store(true, Relaxed);
        encoder.copy_buffer_to_buffer(source, 0, &buffer, 0, bytes);
        let (sender, mapped) = mpsc::channel();
        encoder.map_buffer_on_submit(&buffer, wgpu::MapMode::Read, ..bytes, move |outcome| {
            _ = sender.send(outcome)
        });
        Ok(Readback { buffer, mapped })
    }

    pub fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex, String> {
        self.submit_with_writes(Some(encoder.finish()))
    }

    /// Submits only the writes.
    pub fn flush(&self) -> Result<wgpu::SubmissionIndex, String> {
        self.submit_with_writes(None)
    }

    fn submit_with_writes(
        &self,
        commands: Option<wgpu::CommandBuffer>,
    ) -> Result<wgpu::SubmissionIndex, String> {
        let staging = self.memory.take_staging();
        let submission = self.context.queue.submit(commands);
        self.context.queue.on_submitted_work_done(move || drop(staging));
        submission.ok_or_else(|| self.context.fail("the device refused the work"))
    }

    /// Blocks until a submission has finished.
    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<(), String> {
        self.waits.fetch_add(1, Relaxed);
        self.context.wait(submission)
    }

    pub fn record_dispatch(&self) {
        self.dispatches.fetch_add(1, Relaxed);
    }

    /// The traffic so far.
    pub fn usage(&self) -> Usage {
        Usage {
            dispatches: self.dispatches.load(Relaxed),
            waits: self.waits.load(Relaxed),
            bytes_uploaded: self.bytes_uploaded.load(Relaxed),
            bytes_downloaded: self.bytes_downloaded.load(Relaxed),
            ..Usage::default()
        }
    }
}

impl Readback {
    /// Waits for the submission that holds the copy, and hands its words to `read`.
    pub fn wait<R>(
        self,
        session: &Session,
        submission: wgpu::SubmissionIndex,
        read: impl FnOnce(&[u32]) -> R,
    ) -> Result<R, String> {
        session.wait(submission)?;
        self.read(session, read)
    }

    /// The same, once that submission or a later one has been waited for.
    pub fn read<R>(self, session: &Session, read: impl FnOnce(&[u32]) -> R) -> Result<R, String> {
        let context = &session.context;
        // Another thread's poll may be the one that runs the callback.
        let mapped = self.mapped.recv_timeout(context.timeout()).map_err(|cause| context.fail(cause))?;
        mapped.map_err(|cause| context.fail(cause))?;
        let view =
            self.buffer.get_mapped_range(..self.buffer.bytes()).map_err(|cause| context.fail(cause))?;
        let result = read(bytemuck::cast_slice(&view));
        drop(view);
        self.buffer.unmap();
        self.buffer.is_mapped.store(false, Relaxed);
        session.bytes_downloaded.fetch_add(self.buffer.bytes(), Relaxed);
        Ok(result)
    }
}
