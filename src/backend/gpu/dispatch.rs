//! One dispatch: its upload, its submission and its results.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, mpsc};

use wgpu::BufferUsages as Use;

use super::Gpu;
use super::proof::Proof;
use super::shader::{Settings, Shader, Task};

/// The bindings of `tile.wgsl`.
pub struct Job {
    pub shader: Shader,
    pub settings: Settings,
    pub tasks: Vec<Task>,
    pub row_words: Vec<u32>,
    pub column_words: Words,
    pub row_samples: wgpu::Buffer,
    pub column_samples: wgpu::Buffer,
    pub n_results: usize,
    /// Its largest share of any limit on a dispatch.
    pub load: f64,
}

#[derive(Clone)]
pub enum Words {
    Host(Vec<u32>),
    Device(wgpu::Buffer),
}

/// A job on its way.
pub struct Flight {
    submission: Option<wgpu::SubmissionIndex>,
    readback: wgpu::Buffer,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
    proof: Proof,
}

impl Job {
    pub fn submit(&self, gpu: &Gpu) -> Flight {
        let device = &gpu.context.device;
        let proof = Proof::new(&self.tasks, gpu.context.next_nonce());
        let size = 4 * (self.n_results + proof.n_words()) as u64;
        let pipeline = gpu.context.pipelines.get(device, self.shader);
        let (results, readback) =
            (gpu.buffer(size, Use::STORAGE | Use::COPY_SRC), gpu.buffer(size, Use::MAP_READ | Use::COPY_DST));
        let column_words = match &self.column_words {
            Words::Host(words) => &gpu.upload(words, Use::STORAGE),
            Words::Device(buffer) => buffer,
        };
        let (settings, tasks) = (
            gpu.upload(&[self.settings.with_nonce(proof.nonce)], Use::UNIFORM),
            gpu.upload(&self.tasks, Use::STORAGE),
        );
        let row_words = gpu.upload(&self.row_words, Use::STORAGE);
        let buffers =
            [&settings, &tasks, &row_words, column_words, &self.row_samples, &self.column_samples, &results];
        let entries = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &entries.collect::<Vec<_>>());
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });

        let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(self.tasks.len() as u32, 1, 1);
        drop(pass);
        encoder.copy_buffer_to_buffer(&results, 0, &readback, 0, size);
        let (sender, mapped) = mpsc::channel();
        encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., move |outcome| {
            _ = sender.send(outcome)
        });
        gpu.dispatches.fetch_add(1, Relaxed);
        gpu.bytes_downloaded.fetch_add(size, Relaxed);
        Flight { submission: gpu.context.queue.submit([encoder.finish()]), readback, mapped, proof }
    }

    /// Takes on another job over the same samples, if there is room, and returns where its results start.
    fn absorb(&mut self, other: &Self) -> Option<usize> {
        let alike = (self.shader, self.settings, &self.row_samples, &self.column_samples)
            == (other.shader, other.settings, &other.row_samples, &other.column_samples);
        let (Words::Host(words), Words::Host(more), true) =
            (&mut self.column_words, &other.column_words, alike && self.load + other.load <= 1.0)
        else {
            return None;
        };
        let (rows, columns, results) = (self.row_words.len() as u32, words.len() as u32, self.n_results);
        self.tasks.extend(other.tasks.iter().map(|&task| Task {
            first_row: task.first_row + rows,
            first_column: task.first_column + columns,
            first_coefficient: task.first_coefficient + columns,
            first_result: task.first_result + results as u32,
            ..task
        }));
        self.row_words.extend(&other.row_words);
        words.extend(more);
        self.n_results += other.n_results;
        self.load += other.load;
        Some(results)
    }
}

impl Flight {
    pub fn land(self, gpu: &Gpu, read: impl FnOnce(&[f32])) -> Result<(), String> {
        let context = &gpu.context;
        let submission = self.submission.ok_or_else(|| context.fail("the device refused the work"))?;
        context.wait(submission)?;
        // Another thread's poll may be the one that runs the callback.
        let mapped = self.mapped.recv_timeout(context.patience()).map_err(|cause| context.fail(cause))?;
        mapped.map_err(|cause| context.fail(cause))?;
        let bytes = self.readback.get_mapped_range(..).map_err(|cause| context.fail(cause))?;
        read(self.proof.check(bytemuck::cast_slice(&bytes)).map_err(|cause| context.fail(cause))?);
        Ok(())
    }
}

type Reply = mpsc::Sender<Result<Vec<f32>, String>>;

/// Lets the problems of a fit share dispatches. Jobs gather while the GPU is busy, and the next
/// thread to get its turn sends all of them. Meanwhile the other threads solve their blocks.
#[derive(Default)]
pub struct Batcher {
    waiting: Mutex<Vec<(Job, Reply)>>,
    turn: Mutex<()>,
}

impl Batcher {
    pub fn run(&self, gpu: &Gpu, job: Job) -> Result<Vec<f32>, String> {
        let (reply, results) = mpsc::channel();
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push((job, reply));
        loop {
            let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
            match results.try_recv() {
                Ok(results) => return results,
                Err(mpsc::TryRecvError::Disconnected) => return Err("a shared dispatch failed".into()),
                Err(mpsc::TryRecvError::Empty) => self.send_oldest(gpu),
            }
        }
    }

    fn send_oldest(&self, gpu: &Gpu) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut batch, reply) = waiting.remove(0);
        let mut members = vec![(0..batch.n_results, reply)];
        waiting.retain(|(job, reply)| {
            batch
                .absorb(job)
                .map(|first| members.push((first..first + job.n_results, reply.clone())))
                .is_none()
        });
        drop(waiting);
        let mut all = Vec::new();
        let outcome = gpu.context.guard(|| batch.submit(gpu).land(gpu, |results| all = results.to_vec()));
        for (span, reply) in members {
            _ = reply.send(outcome.clone().map(|()| all[span].to_vec()));
        }
    }
}
