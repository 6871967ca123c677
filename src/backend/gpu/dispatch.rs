//! Submits a grid, and reads its results back.

use wgpu::BufferUsages;

use super::grid::Grid;
use super::memory::Buffer;
use super::session::{Readback, Session};

/// A grid that has been submitted, and whose results have not been read.
pub struct PendingGrid {
    grid: Grid,
    submission: wgpu::SubmissionIndex,
    readback: Readback,
    /// The other buffers that it uses, which must stay out of the pool meanwhile.
    _buffers: Vec<Buffer>,
}

impl PendingGrid {
    pub fn submit(session: &Session, grid: Grid) -> Result<Self, String> {
        let bytes = (size_of::<u32>() * grid.n_words()) as u64;
        let results = session.allocate(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        let new_encoder = || session.context.device.create_command_encoder(&Default::default());
        let mut buffers = Vec::new();
        let mut encoder = new_encoder();
        for workgroups in grid.dispatches() {
            if workgroups.start > 0 {
                session.submit(std::mem::replace(&mut encoder, new_encoder()))?;
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            buffers.push(grid.record(session, &mut pass, workgroups, &results)?);
        }
        let readback = session.read_back(&mut encoder, &results, bytes)?;
        buffers.push(results);
        Ok(Self { grid, submission: session.submit(encoder)?, readback, _buffers: buffers })
    }

    /// Waits for the results, checks their proof, and hands their words to `read`.
    pub fn wait<R>(self, session: &Session, read: impl FnOnce(&[u32]) -> R) -> Result<R, String> {
        let proof = self.grid.proof();
        let outcome = self.readback.wait(session, self.submission, |words| proof.check(words).map(read))?;
        outcome.map_err(|cause| session.context.fail(cause))
    }
}
