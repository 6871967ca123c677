//! Blocks and products on a GPU, through wgpu. Failures are plain text, for the engine to act on.
//!
//! A [`Plan`] cuts a block or product into *dispatches* that fit the device. A dispatch is a list of *tasks*, one for
//! each workgroup. A task is up to [`TILE`] rows against some columns, which it takes a *tile* at a time.

mod adapters;
mod batcher;
mod bindings;
mod cache;
mod context;
mod dispatch;
mod instance;
mod memory;
mod plan;
mod proof;
mod residency;
mod samples;
mod session;
mod shader;
#[cfg(test)]
mod tests;
mod upload;

pub use adapters::adapters;
use batcher::Batcher;
use context::Context;
pub(crate) use plan::CoefficientCache;
use plan::{Coefficients, Plan};
pub(crate) use residency::{GpuSubset, SampleCache};
use session::Session;
pub(super) use shader::TILE;

use super::device::{Adapter, Compute, Usage};
use super::dot_product::DotProductKernel;
use super::expansion::Part;
use crate::error::Result;

/// One of a call's GPUs.
pub(crate) struct Gpu {
    session: Session,
    batcher: Batcher,
}

impl Gpu {
    /// The GPUs that a value of [`Compute::adapter`] stands for.
    pub fn open(choice: &str, compute: &Compute) -> Result<Vec<Self>> {
        let open_one = |pick| {
            let session = Session::new(Context::of(pick)?, compute);
            Ok(Self { session, batcher: Batcher::default() })
        };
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

    /// Its traffic so far.
    pub fn usage(&self) -> Usage {
        self.session.usage()
    }

    /// Runs blocks or products, and runs them again with less memory for as long as they run out.
    pub fn retry(&self, work: impl FnMut() -> Result<(), String>) -> Result<(), String> {
        self.session.retry(work)
    }

    /// Writes `K(rows, columns)`, with rows `stride` apart.
    pub fn block(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        columns: GpuSubset<'_>,
        out: &mut [f32],
        stride: usize,
    ) -> Result<(), String> {
        self.session.context.guard(|| {
            let plan = Plan::new(&self.session, kernel, rows, columns, None)?;
            plan.run(&self.batcher, &mut |rows, columns, results| {
                for (row, values) in rows.zip(results.chunks_exact(columns.len())) {
                    out[row * stride..][columns.clone()].copy_from_slice(values);
                }
            })
        })
    }

    /// Adds one part's product to `out`, which has all the expansion's outputs for each row. `columns` are the part's.
    /// With a cache, its coefficients stay on the device.
    pub fn product(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        columns: GpuSubset<'_>,
        part: &Part,
        cache: Option<&CoefficientCache>,
        out: &mut [f64],
    ) -> Result<(), String> {
        let stride = out.len() / rows.subset.len();
        // A shader takes at most a tile's width of outputs.
        for (first_output, outputs) in (0..).step_by(TILE).zip(part.outputs.chunks(TILE)) {
            let coefficients =
                Coefficients { part, outputs: first_output..first_output + outputs.len(), cache };
            self.session.context.guard(|| {
                let plan = Plan::new(&self.session, kernel, rows, columns, Some(coefficients))?;
                plan.run(&self.batcher, &mut |rows, _, results| {
                    for (row, sums) in rows.cycle().zip(results.chunks_exact(outputs.len())) {
                        for (output, &sum) in outputs.iter().zip(sums) {
                            out[row * stride + output] += f64::from(sum);
                        }
                    }
                })
            })?;
        }
        Ok(())
    }
}
