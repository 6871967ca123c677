//! Blocks and products on a GPU, through wgpu. Failures are plain text, for the engine to act on.
//!
//! A [`Plan`] cuts a block or product into *grids* that fit the device. A grid has a workgroup for each tile of its rows
//! and each *slice* of its columns, and is usually one *dispatch*. A workgroup takes its slice a *tile* at a time.

mod adapters;
mod bindings;
mod cache;
mod choice;
mod columns;
mod context;
mod dispatch;
mod grid;
mod instance;
mod memory;
mod pipelines;
mod plan;
mod proof;
mod residency;
mod samples;
mod session;
mod shader;
mod shard;
mod sparse_table;
#[cfg(test)]
mod tests;
mod upload;

pub use adapters::adapters;
use context::Context;
pub(crate) use plan::CoefficientCache;
use plan::{Plan, Receiver};
use residency::SampleSource;
pub(crate) use residency::{GpuSubset, SampleCache};
use session::Session;
pub(crate) use shard::GpuShard;

use super::device::{Adapter, Compute, Usage};
use super::dot_product::DotProductKernel;
use super::expansion::Part;
use super::prepared::RowSubset;
use crate::error::Result;
use crate::shards::ActiveVariable;

/// One of a call's GPUs.
pub(crate) struct Gpu {
    session: Session,
}

impl Gpu {
    /// The GPUs that a value of [`Compute::adapter`] stands for.
    pub fn open(choice: &str, compute: &Compute) -> Result<Vec<Self>> {
        let open_one = |pick| Ok(Self { session: Session::new(Context::of(pick)?, compute) });
        adapters::pick(choice)?.iter().map(open_one).collect()
    }

    pub fn adapter(&self) -> &Adapter {
        &self.session.context.adapter
    }

    /// Whether this process has opened a device already.
    pub fn is_open() -> bool {
        Context::any_open()
    }

    /// Records that the device gave a wrong result, so that no other call uses it as it is. It returns the device's
    /// first failure.
    pub fn distrust(&self, cause: String) -> String {
        self.session.context.fail(cause)
    }

    pub fn has_failed(&self) -> bool {
        self.session.context.has_failed()
    }

    /// Its traffic so far.
    pub fn usage(&self) -> Usage {
        self.session.usage()
    }

    /// Runs blocks or products, and runs them again with less memory for as long as they run out.
    pub fn retry(&self, work: impl FnMut() -> Result<(), String>) -> Result<(), String> {
        self.session.retry(work)
    }

    /// Hands the device these rows and their variables, to keep from round to round.
    pub fn load_shard(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        variables: &[ActiveVariable],
    ) -> Result<GpuShard<'_>, String> {
        GpuShard::load(&self.session, kernel, rows, variables)
    }

    /// Writes `K(rows, columns)`, with rows `stride` apart.
    pub fn block(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        columns: RowSubset<'_>,
        out: &mut [f32],
        stride: usize,
    ) -> Result<(), String> {
        self.run(kernel, rows, columns, &[], None, &mut |rows, piece, results| {
            let values: &[f32] = bytemuck::cast_slice(results);
            for (row, values) in rows.zip(values.chunks_exact(piece.columns.len())) {
                out[row * stride..][piece.columns.clone()].copy_from_slice(values);
            }
        })
    }

    /// Adds one part's product to `out`, which has all the expansion's outputs for each row. `columns` are the part's.
    /// With a cache, they stay on the device.
    pub fn product(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        columns: RowSubset<'_>,
        part: &Part,
        cache: Option<&CoefficientCache>,
        out: &mut [f64],
    ) -> Result<(), String> {
        let stride = out.len() / rows.subset.len();
        let coefficients: Vec<&[f64]> = part.by_output().map(|(_, coefficients)| coefficients).collect();
        self.run(kernel, rows, columns, &coefficients, cache, &mut |rows, piece, results| {
            let outputs = &part.outputs[piece.outputs.clone()];
            let partial_sums: &[f32] = bytemuck::cast_slice(results);
            for (row, sums) in rows.cycle().zip(partial_sums.chunks_exact(outputs.len())) {
                for (output, &sum) in outputs.iter().zip(sums) {
                    out[row * stride + output] += f64::from(sum);
                }
            }
        })
    }

    fn run(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        columns: RowSubset<'_>,
        coefficients: &[&[f64]],
        cache: Option<&CoefficientCache>,
        receive: &mut Receiver<'_>,
    ) -> Result<(), String> {
        let session = &self.session;
        session.context.guard(|| {
            let shader = choice::shader(session, kernel, coefficients.len());
            let rows = SampleSource::new(session, kernel, rows)?;
            Plan { session, kernel, shader, rows, columns, coefficients, cache }.run(receive)
        })
    }
}
