//! Cuts a block or product of any size into grids that fit the device, and runs them.

use std::ops::Range;
use std::sync::Arc;

use wgpu::BufferUsages;

use super::cache::DeviceCache;
use super::columns::{self, Columns};
use super::dispatch::PendingGrid;
use super::grid::{Grid, Rows, Slicing};
use super::memory::OUT_OF_MEMORY;
use super::residency::{DeviceSamples, SampleSource};
use super::session::Session;
use super::shader::Choice;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::cancel;

/// A part's columns and coefficients on a device.
#[derive(Default)]
pub(crate) struct CoefficientCache {
    pieces: Arc<DeviceCache<UploadedPieces>>,
    /// Whether the coefficients that it holds may be an earlier product's.
    is_outdated: bool,
}

impl CoefficientCache {
    /// A cache that shares this one's columns, for as many outputs.
    pub fn for_new_coefficients(&self) -> Self {
        Self { pieces: self.pieces.clone(), is_outdated: true }
    }
}

type UploadedPieces = Vec<(Piece, Columns)>;

/// Some of a plan's columns and outputs, by their positions.
#[derive(Clone)]
pub struct Piece {
    pub columns: Range<usize>,
    pub outputs: Range<usize>,
}

/// Receives the positions of a [`Grid`]'s rows, its piece, and the words of its results.
pub type Receiver<'a> = dyn FnMut(Range<usize>, &Piece, &[u32]) + 'a;

/// A block, or with coefficients a product.
pub struct Plan<'a> {
    pub session: &'a Session,
    pub kernel: &'a DotProductKernel,
    pub choice: Choice,
    pub rows: SampleSource<'a>,
    pub columns: RowSubset<'a>,
    /// Those of each output.
    pub coefficients: &'a [&'a [f64]],
    /// With one, the columns stay on the device if they fit.
    pub cache: Option<&'a CoefficientCache>,
}

/// A submitted grid, and the positions that it covers.
struct InProgress {
    grid: PendingGrid,
    rows: Range<usize>,
    piece: Piece,
}

impl Plan<'_> {
    /// Each grid is submitted before the results of the last are read. The remaining ones are left out once the call is
    /// cancelled.
    pub fn run(&self, receive: &mut Receiver<'_>) -> Result<(), String> {
        let mut previous = None;
        if let Some(cached) = self.cached_columns()? {
            for (piece, columns) in cached.iter() {
                let mut columns = columns.clone();
                if self.cache.is_some_and(|cache| cache.is_outdated) {
                    let subset = self.columns.slice(piece.columns.clone());
                    columns.terms = columns::upload_terms(
                        self.session,
                        columns.shader,
                        subset,
                        &self.coefficients_of(piece),
                    )?;
                }
                self.run_piece(piece, &columns, &mut previous, receive)?;
            }
        } else {
            for piece in self.pieces().iter().take_while(|_| !cancel::is_cancelled()) {
                self.run_piece(piece, &self.upload_columns(piece)?, &mut previous, receive)?;
            }
        }
        self.finish(previous, receive)
    }

    fn run_piece(
        &self,
        piece: &Piece,
        columns: &Columns,
        previous: &mut Option<InProgress>,
        receive: &mut Receiver<'_>,
    ) -> Result<(), String> {
        let session = self.session;
        let max_terms = self.rows.max_terms();
        // A model's scores of a row must not depend on its batch.
        let is_models = self.cache.is_some_and(|cache| !cache.is_outdated);
        let slicing = if is_models { Slicing::Fixed } else { Slicing::ToFillDevice };
        for positions in self.rows.pieces(Grid::max_rows(session, columns, max_terms)?)? {
            if cancel::is_cancelled() {
                break;
            }
            let DeviceSamples { buffer, starts } = self.rows.load(positions.clone())?;
            let starts = session.upload(&starts, BufferUsages::STORAGE)?;
            let rows = Rows { samples: buffer, starts, len: positions.len(), max_terms };
            let grid = PendingGrid::submit(session, Grid::new(session, rows, columns.clone(), slicing)?)?;
            let current = InProgress { grid, rows: positions, piece: piece.clone() };
            self.finish(previous.replace(current), receive)?;
        }
        Ok(())
    }

    fn finish(&self, in_progress: Option<InProgress>, receive: &mut Receiver<'_>) -> Result<(), String> {
        let Some(InProgress { grid, rows, piece }) = in_progress else { return Ok(()) };
        grid.wait(self.session, |results| receive(rows, &piece, results))
    }

    /// Pieces that each fit the shader and one buffer.
    fn pieces(&self) -> Vec<Piece> {
        let max_bytes = self.session.limits().piece_bytes;
        let n_outputs = self.coefficients.len();
        let step = self.choice.shader.max_outputs.max(1);
        let mut pieces = Vec::new();
        for columns in columns::pieces(self.kernel, self.choice.shader, self.columns, max_bytes) {
            for first in (0..n_outputs.max(1)).step_by(step) {
                pieces.push(Piece { columns: columns.clone(), outputs: first..n_outputs.min(first + step) });
            }
        }
        pieces
    }

    fn coefficients_of(&self, piece: &Piece) -> Vec<&[f64]> {
        self.coefficients[piece.outputs.clone()].iter().map(|all| &all[piece.columns.clone()]).collect()
    }

    fn upload_columns(&self, piece: &Piece) -> Result<Columns, String> {
        let columns = self.columns.slice(piece.columns.clone());
        Columns::new(self.session, self.kernel, self.choice, columns, &self.coefficients_of(piece))
    }

    /// All the pieces, if there is a cache and the device has room for them.
    fn cached_columns(&self) -> Result<Option<Arc<UploadedPieces>>, String> {
        let Some(cache) = self.cache else { return Ok(None) };
        match cache.pieces.get_or_make(self.session, || self.upload_all_columns().map(Arc::new)) {
            Err(cause) if cause == OUT_OF_MEMORY => Ok(None),
            other => other.map(Some),
        }
    }

    fn upload_all_columns(&self) -> Result<UploadedPieces, String> {
        let session = self.session;
        let n_copies = self.coefficients.len().div_ceil(self.choice.shader.max_outputs);
        let bytes = n_copies * columns::packed_bytes(self.kernel, self.choice.shader, self.columns);
        if session.must_stream() || !session.memory.make_room(bytes as u64) {
            return Err(OUT_OF_MEMORY.into());
        }
        let mut uploaded = Vec::new();
        for piece in self.pieces() {
            if !uploaded.is_empty() {
                // This frees the staging copy of the last piece.
                session.wait(session.flush()?)?;
            }
            let columns = self.upload_columns(&piece)?;
            uploaded.push((piece, columns));
        }
        Ok(uploaded)
    }
}
