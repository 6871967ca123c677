//! Blocks and products on a GPU, through wgpu. Failures are plain text, for the engine to act on.
//!
//! A [`Plan`] cuts a block or product into *grids* that fit the device. A grid has a workgroup for each tile of its rows
//! and each *slice* of its columns, and is usually one *dispatch*. A workgroup takes its slice a *tile* at a time.

mod abilities;
mod adapters;
mod bindings;
mod cache;
mod candidates;
mod choice;
mod columns;
mod context;
mod dispatch;
mod dump;
mod grid;
mod instance;
mod memory;
mod panels;
mod pipelines;
mod plan;
mod proof;
mod race;
mod ranking;
mod residency;
mod samples;
mod session;
mod shader;
mod shard;
mod sparse_table;
#[cfg(test)]
mod tests;
mod trials;
mod tuner;
mod upload;

pub use adapters::adapters;
pub use candidates::candidates;
use context::Context;
use dump::Dump;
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
use crate::numeric::double_double::CompensatedSum;
use crate::numeric::simd::Precision;
use crate::shards::ActiveVariable;

/// One of a call's GPUs.
pub(crate) struct Gpu {
    session: Session,
}

impl Gpu {
    /// The GPUs that a value of [`Compute::adapter`] stands for.
    pub fn open(choice: &str, compute: &Compute) -> Result<Vec<Self>> {
        let open_one = |pick| {
            let mut session = Session::new(Context::of(pick)?, compute);
            session.dump = Dump::from_environment()?;
            Ok(Self { session })
        };
        adapters::pick(choice)?.iter().map(open_one).collect()
    }

    /// Says how much work the whole call has, and so whether it repays a race of the shaders.
    pub fn expect_work(&mut self, work: f64) {
        self.session.job_work = work;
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

    /// Whether it computes products of samples with so many terms sooner than the CPU's threads.
    pub fn outruns_cpu(&self, n_terms: usize) -> bool {
        choice::outruns_cpu(&self.session, n_terms)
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

    /// Whether [`Self::float64_product`] would be quicker than the CPU, for so many of these rows and columns.
    pub fn repays_float64(&self, kernel: &DotProductKernel, rows: RowSubset<'_>, n_columns: usize) -> bool {
        choice::repays_float64(&self.session, kernel, rows.prepared.n_rows(), rows.len(), n_columns)
    }

    /// Writes a product of dense samples with one output, computed in float64.
    ///
    /// A term is rounded far fewer than 512 times on its way into a slice's sum, and those are added with compensation.
    pub fn float64_product(
        &self,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        columns: RowSubset<'_>,
        coefficients: &[f64],
        out: &mut [f64],
    ) -> Result<(), String> {
        let mut totals = vec![CompensatedSum::default(); out.len()];
        self.run(kernel, rows.in_float64(), columns, &[coefficients], None, &mut |rows, _, results| {
            for (row, partial_sum) in rows.cycle().zip(dispatch::values(results, Precision::Double)) {
                totals[row].add(partial_sum);
            }
        })?;
        out.iter_mut().zip(totals).for_each(|(out, total)| *out = total.total().high);
        Ok(())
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
            let choice = choice::choose(session, rows.encoding(kernel), coefficients.len())?;
            let rows = SampleSource::new(session, kernel, rows)?;
            Plan { session, kernel, choice, rows, columns, coefficients, cache }.run(receive)
        })
    }
}
