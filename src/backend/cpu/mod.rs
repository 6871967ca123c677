//! Blocks and products on the CPU's vector units, arranged as BLIS arranges a matrix product (Van Zee and
//! van de Geijn, 2015).
//!
//! Columns are packed into *panels*, a few registers wide. Each thread's *task* is some rows, which the macro-kernel
//! takes past all the panels. A micro-kernel gives the dot products of [`MR`] rows with one panel, a *strip*. The strip
//! goes through the kernel's formula and into the output without leaving the first-level cache.
//!
//! A value's arithmetic does not depend on where it falls in a strip or a task, so neither do its bits.

mod binary;
mod dense;
mod formula;
mod integer;
mod macro_kernel;
mod panel;
mod scatter;
mod sparse;
mod strip;
mod symmetric;

use std::sync::OnceLock;

use macro_kernel::{MacroKernel, Output};
use panel::Panel;
pub use symmetric::symmetric_product;

use super::dot_product::DotProductKernel;
use super::expansion::Expansion;
use super::prepared::{PreparedSamples, RowSubset};
use crate::numeric::simd::Real;
use crate::threads;
use crate::tuning::cpu::{
    DENSE_TASK_SUMS, DENSE_TASK_VALUES, MIN_DENSE_TASK_ROWS, MIN_SPARSE_TASK_ROWS, MR, SPARSE_TASK_SUMS,
};

/// Some columns' panels in each arithmetic, packed when they are first needed.
#[derive(Default)]
pub(crate) struct PanelCache {
    integer: OnceLock<Vec<Panel<f32>>>,
    single: OnceLock<Vec<Panel<f32>>>,
    pub double: OnceLock<Vec<Panel<f64>>>,
}

impl PanelCache {
    /// Those that give float32 values with these rows.
    pub fn single(&self, rows: &PreparedSamples<'_>) -> &OnceLock<Vec<Panel<f32>>> {
        if rows.integers::<f32>().is_some() { &self.integer } else { &self.single }
    }
}

/// Packing runs on the pool, where a thread that held the cache's lock could pick up work that needs it.
fn get_or_pack<T>(cache: &OnceLock<Vec<Panel<T>>>, pack: impl FnOnce() -> Vec<Panel<T>>) -> &[Panel<T>] {
    if let Some(panels) = cache.get() {
        return panels;
    }
    let panels = pack();
    cache.get_or_init(|| panels)
}

/// Writes `K(rows, columns)`, with rows `stride` apart.
pub fn block<T: Real>(
    kernel: &DotProductKernel,
    rows: RowSubset<'_>,
    columns: RowSubset<'_>,
    panel_cache: &OnceLock<Vec<Panel<T>>>,
    out: &mut [T],
    stride: usize,
    work: f64,
) {
    let in_integers = rows.prepared.integers::<T>().is_some();
    let panels = get_or_pack(panel_cache, || Panel::of_columns(kernel, columns, in_integers));
    let height = rows_per_task(kernel, rows.len(), 0);
    let tasks = out.chunks_mut(height * stride).zip(rows.indices.chunks(height));
    threads::for_each_until_cancelled(tasks, work, |(out, indices)| {
        let rows = rows.prepared.subset(indices);
        let output = Output::Block { out, stride };
        MacroKernel { kernel, rows, columns: columns.prepared, panels, output, mirror: None }.run();
    });
}

/// Adds the product to `out`, which has the expansion's outputs for each row.
pub fn product<T: Real>(
    kernel: &DotProductKernel,
    rows: RowSubset<'_>,
    columns: &PreparedSamples<'_>,
    expansion: &Expansion,
    panel_cache: &OnceLock<Vec<Panel<T>>>,
    out: &mut [f64],
    work: f64,
) {
    let in_integers = rows.prepared.integers::<T>().is_some();
    let panels = get_or_pack(panel_cache, || Panel::of_expansion(kernel, columns, expansion, in_integers));
    let max_outputs = expansion.parts.iter().map(|part| part.outputs.len()).max().unwrap_or(0);
    let height = rows_per_task(kernel, rows.len(), max_outputs);
    let tasks = out.chunks_mut(height * expansion.n_outputs).zip(rows.indices.chunks(height));
    threads::for_each_until_cancelled(tasks, work, |(out, indices)| {
        let rows = rows.prepared.subset(indices);
        let output = Output::Product { out, expansion };
        MacroKernel { kernel, rows, columns, panels, output, mirror: None }.run();
    });
}

/// BLIS's `MC`: enough rows to repay fetching each panel, and few enough to stay in cache and to share evenly.
fn rows_per_task(kernel: &DotProductKernel, n_rows: usize, n_outputs: usize) -> usize {
    let max_rows = if kernel.is_dense() {
        let by_values = DENSE_TASK_VALUES / kernel.n_features().max(1);
        let by_sums = DENSE_TASK_SUMS / n_outputs.max(1);
        by_values.min(by_sums).max(MIN_DENSE_TASK_ROWS)
    } else {
        (SPARSE_TASK_SUMS / n_outputs.max(1)).max(MIN_SPARSE_TASK_ROWS)
    };
    let n_tasks = n_rows.div_ceil(max_rows).next_multiple_of(threads::available()).max(1);
    n_rows.div_ceil(n_tasks).max(1).next_multiple_of(MR)
}
