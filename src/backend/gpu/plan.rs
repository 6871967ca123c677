//! Cuts a block or product of any size into dispatches that fit the device.

use std::ops::Range;
use std::sync::Arc;

use super::batcher::Batcher;
use super::cache::DeviceCache;
use super::dispatch::{Dispatch, IndexBuffer, PendingDispatch};
use super::memory::Buffer;
use super::residency::{DeviceSamples, GpuSubset, SampleSource};
use super::session::Session;
use super::shader::{Settings, Shader, Stage, TILE, WorkgroupTask};
use crate::backend::dot_product::DotProductKernel;
use crate::backend::expansion::Part;
use crate::cancel;
use crate::tuning::gpu::dispatch::{FORMULA_COST, MAX_ITERATIONS, SPARSE_TERM_COST, TILE_ITERATIONS};

/// A task sums at most this many tiles in float32, which bounds the rounding error. The host adds the tasks' sums in
/// float64.
const MAX_TILES_PER_TASK: usize = 16;

/// A part's columns and coefficients on a device.
#[derive(Default)]
pub(crate) struct CoefficientCache(DeviceCache<ColumnBuffers>);

/// The coefficients of a product: some of a part's outputs.
pub struct Coefficients<'a> {
    pub part: &'a Part,
    /// Positions among the part's outputs.
    pub outputs: Range<usize>,
    pub cache: Option<&'a CoefficientCache>,
}

/// Receives the positions of a dispatch's rows and columns, and its results. A block's results are row by row.
/// A product's are partial sums, as `[task's columns][row][output]`.
pub type Receiver<'a> = dyn FnMut(Range<usize>, Range<usize>, &[f32]) + 'a;

/// A block, or with coefficients a product.
pub struct Plan<'a> {
    session: &'a Session,
    rows: SampleSource<'a>,
    columns: SampleSource<'a>,
    coefficients: Option<Coefficients<'a>>,
    shader: Shader,
    settings: Settings,
    /// Zero for a block.
    n_outputs: usize,
    /// The most columns of one task: a whole number of tiles.
    task_columns: usize,
    /// The cost of one value.
    cost: f64,
}

/// What a dispatch binds for its columns.
#[derive(Clone)]
struct ColumnBuffers {
    samples: Buffer,
    indices: IndexBuffer,
}

/// A submitted dispatch, and the positions that it covers.
struct InProgress {
    dispatch: PendingDispatch,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(
        session: &'a Session,
        kernel: &'a DotProductKernel,
        rows: GpuSubset<'a>,
        columns: GpuSubset<'a>,
        coefficients: Option<Coefficients<'a>>,
    ) -> Result<Self, String> {
        let rows = SampleSource::new(session, kernel, rows)?;
        let columns = SampleSource::new(session, kernel, columns)?;
        let n_outputs = coefficients.as_ref().map_or(0, |coefficients| coefficients.outputs.len());
        let stage = Stage::for_outputs(n_outputs);

        // A dense iteration takes sixteen features. A sparse one may take a single non-zero of a thread's four rows
        // and four columns.
        let n_terms =
            if kernel.is_dense() { rows.max_terms() } else { rows.max_terms() + columns.max_terms() };
        let dot_iterations = if kernel.is_dense() { n_terms.div_ceil(16) } else { 4 * n_terms };
        let dot_cost = if kernel.is_dense() { n_terms } else { SPARSE_TERM_COST * n_terms };
        let max_tiles = if stage == Stage::Block { 1 } else { MAX_TILES_PER_TASK };
        let tiles_per_task = (MAX_ITERATIONS / (dot_iterations + TILE_ITERATIONS)).min(max_tiles);
        if tiles_per_task == 0 {
            return Err("the shaders take at most 1,000,000 dense features, or 8,000 non-zeros a row".into());
        }
        Ok(Self {
            session,
            rows,
            columns,
            coefficients,
            shader: Shader { stage, sparse: !kernel.is_dense() },
            settings: Settings::new(kernel),
            n_outputs,
            task_columns: tiles_per_task * TILE,
            cost: (dot_cost + n_outputs + FORMULA_COST) as f64,
        })
    }

    /// A plan of one dispatch goes through the batcher. Otherwise each dispatch is submitted before the results of the
    /// last are read. The remaining ones are left out once the call is cancelled.
    pub fn run(&self, batcher: &Batcher, receive: &mut Receiver<'_>) -> Result<(), String> {
        let column_pieces = self.columns.pieces(self.max_columns())?;
        let mut previous: Option<InProgress> = None;
        for columns in &column_pieces {
            let row_pieces = self.rows.pieces(self.max_rows(columns.len()))?;
            let is_one_dispatch = column_pieces.len() == 1 && row_pieces.len() == 1;
            let column_buffers = match self.usable_cache(columns) {
                Some(cache) => {
                    let cached =
                        cache.0.get_or_make(self.session, || self.upload_columns(columns).map(Arc::new))?;
                    ColumnBuffers::clone(&cached)
                }
                None if is_one_dispatch => self.load_columns(columns)?,
                None => self.upload_columns(columns)?,
            };
            for rows in row_pieces {
                if cancel::is_cancelled() {
                    return Ok(());
                }
                let dispatch = self.dispatch(rows.clone(), columns.len(), column_buffers.clone())?;
                if is_one_dispatch {
                    receive(rows, columns.clone(), &batcher.run(self.session, dispatch)?);
                    return Ok(());
                }
                let current =
                    InProgress { dispatch: dispatch.submit(self.session)?, rows, columns: columns.clone() };
                if let Some(previous) = previous.replace(current) {
                    self.finish(previous, receive)?;
                }
            }
        }
        match previous {
            Some(last) => self.finish(last, receive),
            None => Ok(()),
        }
    }

    fn finish(&self, in_progress: InProgress, receive: &mut Receiver<'_>) -> Result<(), String> {
        let InProgress { dispatch, rows, columns } = in_progress;
        dispatch.wait(self.session, |results| receive(rows, columns, results))
    }

    /// The most columns of a dispatch that leave room for one task's rows.
    fn max_columns(&self) -> usize {
        let limits = self.session.limits();
        let by_indices = limits.buffer_words / (1 + self.n_outputs);
        let by_results =
            limits.buffer_words / TILE / self.results_per_row(self.task_columns) * self.task_columns;
        let by_work = (limits.work / self.cost) as usize / TILE;
        let by_tasks = limits.tasks * self.task_columns;
        by_indices.min(by_results.max(TILE)).min(by_work).min(by_tasks).max(1)
    }

    /// The most rows of a dispatch with so many columns: a whole number of tasks, and at least one.
    fn max_rows(&self, n_columns: usize) -> usize {
        (1.0 / self.load(TILE, n_columns)).max(1.0) as usize * TILE
    }

    fn results_per_row(&self, n_columns: usize) -> usize {
        if self.n_outputs == 0 { n_columns } else { n_columns.div_ceil(self.task_columns) * self.n_outputs }
    }

    /// The largest share of any limit that a dispatch of this size takes.
    fn load(&self, n_rows: usize, n_columns: usize) -> f64 {
        let limits = self.session.limits();
        let n_tasks = n_rows.div_ceil(TILE) * n_columns.div_ceil(self.task_columns);
        let n_results = n_rows * self.results_per_row(n_columns);
        let n_indices = n_columns * (1 + self.n_outputs);
        let of_tasks = n_tasks as f64 / limits.tasks as f64;
        let of_words = n_results.max(n_indices) as f64 / limits.buffer_words as f64;
        let of_work = n_rows as f64 * n_columns as f64 * self.cost / limits.work;
        of_tasks.max(of_words).max(of_work)
    }

    /// The coefficients' cache, if they have one, this piece is the whole part, and it may stay on the device.
    /// It may if its samples do, and if as many outputs for all those samples would fit in one piece.
    fn usable_cache(&self, piece: &Range<usize>) -> Option<&CoefficientCache> {
        let Coefficients { part, cache, .. } = self.coefficients.as_ref()?;
        let is_whole_part = piece.len() == part.columns.len() && self.n_outputs == part.outputs.len();
        let bytes = size_of::<u32>() * (1 + part.outputs.len()) * self.columns.subset.prepared.n_rows();
        let fits = self.columns.is_resident() && bytes <= self.session.limits().piece_bytes;
        if is_whole_part && fits { *cache } else { None }
    }

    /// A piece of the columns, with its indices and coefficients still on the host.
    fn load_columns(&self, piece: &Range<usize>) -> Result<ColumnBuffers, String> {
        let DeviceSamples { buffer, starts: mut words } = self.columns.load(piece.clone())?;
        if let Some(Coefficients { part, outputs, .. }) = &self.coefficients {
            for (_, coefficients) in part.by_output().skip(outputs.start).take(outputs.len()) {
                words.extend(
                    coefficients[piece.clone()].iter().map(|&coefficient| (coefficient as f32).to_bits()),
                );
            }
        }
        Ok(ColumnBuffers { samples: buffer, indices: IndexBuffer::Host(words) })
    }

    /// The same with everything on the device, for several dispatches to use.
    fn upload_columns(&self, piece: &Range<usize>) -> Result<ColumnBuffers, String> {
        let mut buffers = self.load_columns(piece)?;
        if let IndexBuffer::Host(words) = &buffers.indices {
            buffers.indices = IndexBuffer::Device(self.session.upload(words, wgpu::BufferUsages::STORAGE)?);
        }
        Ok(buffers)
    }

    fn dispatch(
        &self,
        rows: Range<usize>,
        n_columns: usize,
        columns: ColumnBuffers,
    ) -> Result<Dispatch, String> {
        let n_rows = rows.len();
        let rows = self.rows.load(rows)?;
        Ok(Dispatch {
            shader: self.shader,
            settings: self.settings,
            tasks: self.tasks(n_rows, n_columns),
            row_indices: rows.starts,
            column_indices: columns.indices,
            row_samples: rows.buffer,
            column_samples: columns.samples,
            n_results: n_rows * self.results_per_row(n_columns),
            load: self.load(n_rows, n_columns),
        })
    }

    fn tasks(&self, n_rows: usize, n_columns: usize) -> Vec<WorkgroupTask> {
        let mut tasks = Vec::with_capacity(n_rows.div_ceil(TILE) * n_columns.div_ceil(self.task_columns));
        for column in (0..n_columns).step_by(self.task_columns) {
            for row in (0..n_rows).step_by(TILE) {
                let first_result = if self.n_outputs == 0 {
                    row * n_columns + column
                } else {
                    (column / self.task_columns * n_rows + row) * self.n_outputs
                };
                tasks.push(WorkgroupTask {
                    first_row: row as u32,
                    rows: TILE.min(n_rows - row) as u32,
                    first_column: column as u32,
                    columns: self.task_columns.min(n_columns - column) as u32,
                    first_coefficient: (n_columns + column) as u32,
                    outputs: self.n_outputs as u32,
                    first_result: first_result as u32,
                    stride: n_columns as u32,
                });
            }
        }
        tasks
    }
}
