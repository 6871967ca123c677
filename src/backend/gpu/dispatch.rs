//! One dispatch: its upload, its submission and its results.

use std::ops::Range;
use std::sync::Arc;

use wgpu::BufferUsages;

use super::memory::Buffer;
use super::proof::Proof;
use super::session::{Readback, Session};
use super::shader::{Settings, Shader, WorkgroupTask};

/// A shader, and the bindings of `tile.wgsl`.
pub struct Dispatch {
    pub shader: Shader,
    pub settings: Settings,
    pub tasks: Vec<WorkgroupTask>,
    /// Where each row starts in `row_samples`.
    pub row_indices: Vec<u32>,
    /// The same for the columns. A product's coefficients follow, as float32 bits.
    pub column_indices: IndexBuffer,
    pub row_samples: Buffer,
    pub column_samples: Buffer,
    pub n_results: usize,
    /// Its largest share of any limit on a dispatch.
    pub load: f64,
}

#[derive(Clone)]
pub enum IndexBuffer {
    /// Not uploaded yet, so another dispatch's can be appended.
    Host(Vec<u32>),
    Device(Buffer),
}

/// A dispatch that has been submitted, and whose results have not been read.
pub struct PendingDispatch {
    submission: wgpu::SubmissionIndex,
    readback: Readback,
    _in_use: [Buffer; 7],
    proof: Proof,
}

impl Dispatch {
    pub fn submit(&self, session: &Session) -> Result<PendingDispatch, String> {
        let context = &session.context;
        let proof = Proof::new(&self.tasks, context.next_nonce());
        let size = (size_of::<u32>() * (self.n_results + proof.n_words())) as u64;
        let results = session.allocate(size, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        let pipeline = context.pipelines.get(&context.device, self.shader);
        let (bind_group, buffers) = self.bind(session, &pipeline, proof.nonce, &results)?;

        let mut encoder = context.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bind_group, &[]);
        pass.dispatch_workgroups(self.tasks.len() as u32, 1, 1);
        drop(pass);
        let readback = session.read_back(&mut encoder, &results, size)?;
        session.record_dispatch();
        Ok(PendingDispatch { submission: session.submit(encoder)?, readback, _in_use: buffers, proof })
    }

    /// Uploads what is still on the host, and binds everything in the order of `tile.wgsl`.
    fn bind(
        &self,
        session: &Session,
        pipeline: &wgpu::ComputePipeline,
        nonce: u32,
        results: &Buffer,
    ) -> Result<(wgpu::BindGroup, [Buffer; 7]), String> {
        let settings = session.upload(&[self.settings.with_nonce(nonce)], BufferUsages::UNIFORM)?;
        let tasks = session.upload(&self.tasks, BufferUsages::STORAGE)?;
        let row_indices = session.upload(&self.row_indices, BufferUsages::STORAGE)?;
        let column_indices = match &self.column_indices {
            IndexBuffer::Host(words) => &session.upload(words, BufferUsages::STORAGE)?,
            IndexBuffer::Device(buffer) => buffer,
        };
        let buffers = [
            &settings,
            &tasks,
            &row_indices,
            column_indices,
            &self.row_samples,
            &self.column_samples,
            results,
        ]
        .map(Buffer::clone);
        let entries: Vec<_> = (0..)
            .zip(&buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.binding() })
            .collect();
        let layout = pipeline.get_bind_group_layout(0);
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries };
        Ok((session.context.device.create_bind_group(&descriptor), buffers.clone()))
    }

    /// Appends the tasks of another dispatch over the same samples, if there is room, and returns where its results
    /// will lie.
    pub fn try_append(&mut self, other: &Self) -> Option<Range<usize>> {
        let is_compatible = self.shader == other.shader
            && self.settings == other.settings
            && Arc::ptr_eq(&self.row_samples, &other.row_samples)
            && Arc::ptr_eq(&self.column_samples, &other.column_samples);
        if !is_compatible || self.load + other.load > 1.0 {
            return None;
        }
        let IndexBuffer::Host(column_indices) = &mut self.column_indices else { return None };
        let IndexBuffer::Host(other_column_indices) = &other.column_indices else { return None };

        let row_offset = self.row_indices.len() as u32;
        let column_offset = column_indices.len() as u32;
        let result_offset = self.n_results;
        self.tasks.extend(other.tasks.iter().map(|&task| WorkgroupTask {
            first_row: task.first_row + row_offset,
            first_column: task.first_column + column_offset,
            first_coefficient: task.first_coefficient + column_offset,
            first_result: task.first_result + result_offset as u32,
            ..task
        }));
        self.row_indices.extend(&other.row_indices);
        column_indices.extend(other_column_indices);
        self.n_results += other.n_results;
        self.load += other.load;
        Some(result_offset..self.n_results)
    }
}

impl PendingDispatch {
    /// Waits for the results, checks their proof, and hands them to `read`.
    pub fn wait(self, session: &Session, read: impl FnOnce(&[f32])) -> Result<(), String> {
        let checked =
            self.readback.wait(session, self.submission, |words| self.proof.check(words).map(read))?;
        checked.map_err(|cause| session.context.fail(cause))
    }
}
