//! Blocks and products on the CPU's vector units.
//!
//! Columns are packed into panels, a few registers wide. Six rows at a time meet a panel in a micro-kernel,
//! and the resulting strip goes through the formula and into the output without leaving the first-level cache.
//! A value's arithmetic does not depend on where it falls in a tile or a task, so neither do its bits.

mod binary;
mod dense;
mod formula;
mod macro_kernel;
mod panel;
mod scatter;
mod sparse;

use std::sync::OnceLock;

use macro_kernel::{Sink, Sweep};
pub(super) use panel::Panel;

use super::layout::{DotProductKernel, Layout};
use super::{Expansion, PreparedSamples, RowSubset};
use crate::numeric::simd::Real;
use crate::threads;

/// The rows of a strip. With four registers across, 24 of AVX-512's and NEON's 32 hold sums; with two, 12 of AVX2's 16.
const ROWS: usize = 6;
const LINE_BYTES: usize = 64;
/// The width of a full panel.
const PANEL_BYTES: usize = 4 * LINE_BYTES;

/// For each register across a panel, one register for each row.
type Strip<S, T> = [[<T as Real>::Raw<S>; ROWS]];

pub fn block<T: Real>(
    space: &DotProductKernel,
    rows: RowSubset<'_>,
    columns: RowSubset<'_>,
    out: &mut [T],
    stride: usize,
    work: f64,
) {
    let panels = Panel::of_columns(space, columns);
    let height = task_height(space, rows.indices.len(), 0);
    threads::for_each_until_cancelled(
        out.chunks_mut(height * stride).zip(rows.indices.chunks(height)),
        work,
        |(out, indices)| {
            let rows = rows.operand.subset(indices);
            Sweep {
                space,
                rows,
                columns: columns.operand,
                panels: &panels,
                sink: Sink::Block { out, stride },
            }
            .run();
        },
    );
}

/// Adds the product to `out`, which has the expansion's outputs for each row.
pub fn product<T: Real>(
    space: &DotProductKernel,
    rows: RowSubset<'_>,
    (columns, expansion): (&PreparedSamples<'_>, &Expansion),
    packed: &OnceLock<Vec<Panel<T>>>,
    out: &mut [f64],
    work: f64,
) {
    // Packing runs on the pool, where a thread that holds the lock could pick up a job that needs it.
    let fresh = packed.get().is_none().then(|| Panel::of_expansion(space, columns, expansion));
    let panels = packed.get_or_init(|| fresh.unwrap_or_default());
    let outputs = expansion.parts.iter().map(|part| part.outputs.len()).max().unwrap_or(0);
    let height = task_height(space, rows.indices.len(), outputs);
    threads::for_each_until_cancelled(
        out.chunks_mut(height * expansion.n_outputs).zip(rows.indices.chunks(height)),
        work,
        |(out, indices)| {
            Sweep {
                space,
                rows: rows.operand.subset(indices),
                columns,
                panels,
                sink: Sink::Product { out, expansion },
            }
            .run();
        },
    );
}

/// The rows of one task: enough to repay fetching each panel, few enough to stay in cache and to share out.
fn task_height(space: &DotProductKernel, n_rows: usize, n_outputs: usize) -> usize {
    let most = match space.layout {
        Layout::Dense => ((1 << 17) / space.centre.len().max(1)).min(384 / n_outputs.max(1)).max(24),
        // Each task scatters each panel afresh, which costs as much as some 40 rows.
        Layout::Sparse { .. } => (2048 / n_outputs.max(1)).max(256),
    };
    let tasks = n_rows.div_ceil(most).next_multiple_of(threads::available()).max(1);
    n_rows.div_ceil(tasks).max(1).next_multiple_of(ROWS)
}
