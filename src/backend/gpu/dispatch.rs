//! Submits a grid, and reads its results back.

use wgpu::BufferUsages;

use super::grid::Grid;
use super::memory::Buffer;
use super::session::{Readback, Session};
use crate::numeric::simd::Precision;

/// A grid whose last dispatch is still in its encoder. Any others have been submitted.
pub struct Recorded {
    pub encoder: wgpu::CommandEncoder,
    results: Buffer,
    /// Those of each dispatch.
    settings: Vec<Buffer>,
}

pub fn record(session: &Session, grid: &Grid) -> Result<Recorded, String> {
    let bytes = (size_of::<u32>() * grid.n_words()) as u64;
    let results = session.allocate(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
    let new_encoder = || session.context.device.create_command_encoder(&Default::default());
    let mut settings = Vec::new();
    let mut encoder = new_encoder();
    for workgroups in grid.dispatches() {
        if workgroups.start > 0 {
            session.submit(std::mem::replace(&mut encoder, new_encoder()))?;
        }
        let mut pass = encoder.begin_compute_pass(&Default::default());
        settings.push(grid.record(session, &mut pass, workgroups, &results)?);
    }
    Ok(Recorded { encoder, results, settings })
}

/// A grid that has been submitted, and whose results have not been read.
pub struct PendingGrid {
    grid: Grid,
    submission: wgpu::SubmissionIndex,
    readback: Readback,
    /// The other buffers that it uses, which must stay out of the pool meanwhile.
    _buffers: (Buffer, Vec<Buffer>),
}

impl PendingGrid {
    pub fn submit(session: &Session, grid: Grid) -> Result<Self, String> {
        let Recorded { mut encoder, results, settings } = record(session, &grid)?;
        let readback = session.read_back(&mut encoder, &results, results.bytes())?;
        Ok(Self { grid, submission: session.submit(encoder)?, readback, _buffers: (results, settings) })
    }

    /// Waits for the results, and hands their words to `read`. A proof that does not hold is a failure of the device.
    pub fn wait(self, session: &Session, read: impl FnOnce(&[u32])) -> Result<(), String> {
        self.wait_for_proof(session, read)?.map_err(|cause| session.context.fail(cause))
    }

    /// The same, but such a proof is only the inner error.
    pub fn wait_for_proof(
        self,
        session: &Session,
        read: impl FnOnce(&[u32]),
    ) -> Result<Result<(), String>, String> {
        let proof = self.grid.proof();
        self.readback.wait(session, self.submission, |words| proof.check(words).map(read))
    }
}

/// The numbers that a shader in this precision stored as these words.
pub fn values(words: &[u32], precision: Precision) -> impl Iterator<Item = f64> {
    words.chunks_exact(precision.bytes() / size_of::<u32>()).map(|words| match *words {
        [low, high] => f64::from_bits(u64::from(high) << 32 | u64::from(low)),
        _ => f32::from_bits(words[0]).into(),
    })
}
