//! Blocks and products on a GPU, through wgpu. Failures are plain text, for the engine to act on.
//!
//! A [`Plan`] cuts a block or product into *dispatches* that fit the device. A dispatch is a list of *tasks*, one for
//! each workgroup. A task is up to [`TILE`] rows against some columns, which it takes a *tile* at a time.

mod batcher;
mod cache;
mod context;
mod dispatch;
mod instance;
mod plan;
mod proof;
mod residency;
mod samples;
mod session;
mod shader;
#[cfg(test)]
mod tests;

use batcher::Batcher;
use context::Context;
pub use context::adapters;
pub(crate) use plan::CoefficientCache;
use plan::{Coefficients, Plan};
pub(crate) use residency::{GpuSubset, SampleCache};
use session::Session;
pub(super) use shader::TILE;

use super::device::{AdapterKind, Compute, Usage};
use super::dot_product::DotProductKernel;
use super::expansion::Part;
use crate::error::Result;

/// The GPU of one call.
pub(crate) struct Gpu {
    session: Session,
    batcher: Batcher,
}

impl Gpu {
    /// The best adapter that `compute` allows, even a software one.
    pub fn open(compute: &Compute) -> Result<Self> {
        Self::open_where(compute, |_| true)
    }

    pub fn open_hardware(compute: &Compute) -> Result<Self> {
        Self::open_where(compute, |kind| kind != AdapterKind::Software)
    }

    fn open_where(compute: &Compute, accepts: fn(AdapterKind) -> bool) -> Result<Self> {
        let context = Context::open(compute.adapter.as_deref().unwrap_or_default(), accepts)?;
        Ok(Self { session: Session::new(context, compute.budget_bytes()), batcher: Batcher::default() })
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

    pub fn add_usage(&self, usage: &mut Usage) {
        self.session.add_usage(usage);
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
