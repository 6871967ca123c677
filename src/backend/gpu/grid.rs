//! A block or product as a grid of workgroups: tiles of the rows, by slices of the columns.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use wgpu::BufferUsages;

use super::columns::Columns;
use super::memory::Buffer;
use super::proof::Proof;
use super::session::Session;
use crate::backend::device::AdapterKind;
use crate::kernel::Constants;
use crate::numeric::simd::Precision;
use crate::tuning::gpu::dispatch::{
    MAX_SLICE_COLUMNS, MAX_SOFTWARE_ITERATIONS, MAX_WORKGROUP_WORK, TILE_ITERATIONS, WORKGROUPS_TO_FILL,
};

/// Some rows on a device.
#[derive(Clone)]
pub struct Rows {
    pub samples: Buffer,
    /// The element of `samples` at which each row starts, as 32-bit words.
    pub starts: Buffer,
    pub len: usize,
    /// The most terms that any of them brings to a dot product.
    pub max_terms: usize,
}

/// How the columns are cut into slices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slicing {
    /// Whatever the number of rows, so that a row's sums do not depend on the others.
    Fixed,
    /// Narrower if the rows are too few to fill the device.
    ToFillDevice,
}

/// A block's results are row by row. A product's are partial sums, as `[slice][row][output]`. A [`Proof`] follows them.
pub struct Grid {
    pub rows: Rows,
    pub columns: Columns,
    pub n_slices: usize,
    /// The tiles in every slice but the last.
    slice_tiles: usize,
    workgroups_per_dispatch: usize,
    nonce: u32,
}

/// As in `tile.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Settings {
    rows: u32,
    columns: u32,
    feature_quads: u32,
    outputs: u32,
    slices: u32,
    slice_tiles: u32,
    first_workgroup: u32,
    first_proof: u32,
    nonce: u32,
    padding: [u32; 3],
    /// `gamma` and `coef0`, in the shader's precision.
    parameters: [u32; 4],
}

impl Grid {
    /// There must be at least one row.
    pub fn new(session: &Session, rows: Rows, columns: Columns, slicing: Slicing) -> Result<Self, String> {
        assert!(rows.len > 0 && rows.starts.bytes() >= (rows.len * size_of::<u32>()) as u64);
        let limits = session.limits();
        let tile = columns.shader.tile;
        let n_tiles = columns.len.div_ceil(tile.columns());
        let mut slice_tiles = max_slice_tiles(session, &columns, rows.max_terms)?;
        if slicing == Slicing::ToFillDevice && session.context.adapter.kind != AdapterKind::Software {
            // Halving the slices at most doubles the workgroups, whose results must fit a buffer.
            let by_results = limits.buffer_words / (2 * tile.rows() * columns.n_outputs.max(1));
            let n_workgroups = WORKGROUPS_TO_FILL.min(by_results).max(1);
            slice_tiles = slice_tiles.min((rows.len.div_ceil(tile.rows()) * n_tiles).div_ceil(n_workgroups));
        }
        let n_slices = n_tiles.div_ceil(slice_tiles);
        let slice_tiles = n_tiles.div_ceil(n_slices);
        let by_work = columns.dispatch_work as usize / (slice_tiles * tile_work(&columns, rows.max_terms));
        Ok(Self {
            rows,
            columns,
            n_slices,
            slice_tiles,
            workgroups_per_dispatch: by_work.clamp(1, limits.workgroups),
            nonce: session.context.next_nonce(),
        })
    }

    /// The most rows that one dispatch takes against these columns, in whole tiles if its results leave room for one.
    pub fn max_rows(session: &Session, columns: &Columns, row_terms: usize) -> Result<usize, String> {
        let limits = session.limits();
        let tile = columns.shader.tile;
        let n_tiles = columns.len.div_ceil(tile.columns());
        let n_slices = n_tiles.div_ceil(max_slice_tiles(session, columns, row_terms)?);
        let by_work = columns.dispatch_work as usize / (n_tiles * tile_work(columns, row_terms));
        let by_results = limits.buffer_words / words_per_row(columns, n_slices);
        let n_row_tiles = by_work.min(limits.workgroups / n_slices).min(by_results / tile.rows());
        Ok((n_row_tiles.max(1) * tile.rows()).min(by_results).max(1))
    }

    /// The words of the results.
    pub fn n_results(&self) -> usize {
        self.rows.len * words_per_row(&self.columns, self.n_slices)
    }

    pub fn proof(&self) -> Proof {
        let n_row_tiles = self.rows.len.div_ceil(self.columns.shader.tile.rows());
        Proof { nonce: self.nonce, n_workgroups: n_row_tiles * self.n_slices }
    }

    /// The words of the results and their proof.
    pub fn n_words(&self) -> usize {
        self.n_results() + self.proof().n_words()
    }

    /// The workgroups of each dispatch. One is as long as a driver's watchdog allows, so each needs its own submission.
    pub fn dispatches(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let end = self.proof().n_workgroups;
        let len = end.div_ceil(end.div_ceil(self.workgroups_per_dispatch));
        (0..end).step_by(len).map(move |first| first..end.min(first + len))
    }

    /// Records one of the dispatches. Hold the buffer that it returns, and the grid, until the work has finished.
    pub fn record(
        &self,
        session: &Session,
        pass: &mut wgpu::ComputePass<'_>,
        workgroups: Range<usize>,
        results: &Buffer,
    ) -> Result<Buffer, String> {
        assert!(results.bytes() >= (self.n_words() * size_of::<u32>()) as u64);
        assert!(workgroups.end <= self.proof().n_workgroups);
        let context = &session.context;
        let pipeline = context.pipelines.get(&context.device, self.columns.shader)?;
        let settings = session.upload(&[self.settings(workgroups.start)], BufferUsages::UNIFORM)?;
        let Self { rows, columns, .. } = self;
        let buffers = [&settings, &rows.samples, &rows.starts, &columns.samples, &columns.terms, results];
        pipeline.dispatch(&context.device, pass, (0..).zip(buffers), workgroups.len());
        session.record_dispatch();
        Ok(settings)
    }

    fn settings(&self, first_workgroup: usize) -> Settings {
        let Constants { gamma, coef0, .. } = self.columns.formula.constants;
        let parameters = match self.columns.shader.precision {
            Precision::Single => bytemuck::cast([gamma as f32, coef0 as f32, 0.0, 0.0]),
            Precision::Double => bytemuck::cast([gamma, coef0]),
        };
        Settings {
            rows: self.rows.len as u32,
            columns: self.columns.len as u32,
            feature_quads: self.columns.feature_quads as u32,
            outputs: self.columns.n_outputs as u32,
            slices: self.n_slices as u32,
            slice_tiles: self.slice_tiles as u32,
            first_workgroup: first_workgroup as u32,
            first_proof: self.n_results() as u32,
            nonce: self.nonce,
            padding: [0; 3],
            parameters,
        }
    }
}

fn words_per_row(columns: &Columns, n_slices: usize) -> usize {
    let n_values = if columns.n_outputs == 0 { columns.len } else { n_slices * columns.n_outputs };
    n_values * columns.shader.precision.bytes() / size_of::<u32>()
}

fn tile_work(columns: &Columns, row_terms: usize) -> usize {
    let tile = columns.shader.tile;
    tile.rows() * tile.columns() * columns.shader.cost(row_terms)
}

/// The most tiles that one workgroup may take.
fn max_slice_tiles(session: &Session, columns: &Columns, row_terms: usize) -> Result<usize, String> {
    let by_rounding = MAX_SLICE_COLUMNS / columns.shader.tile.columns();
    let by_work = (MAX_WORKGROUP_WORK / tile_work(columns, row_terms)).max(1);
    if session.context.adapter.kind != AdapterKind::Software {
        return Ok(by_rounding.min(by_work));
    }
    let iterations = columns.shader.dot_iterations(row_terms) + TILE_ITERATIONS;
    match MAX_SOFTWARE_ITERATIONS / iterations {
        0 => {
            Err("a software adapter takes only about 80,000 dense features, or 60,000 non-zeros a row".into())
        }
        by_iterations => Ok(by_rounding.min(by_work).min(by_iterations)),
    }
}
