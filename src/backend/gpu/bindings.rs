//! Samples that stay on a device, over as many bindings as they need. Each binding is uploaded when first asked for.

use std::ops::Range;
use std::sync::Arc;

use super::cache::Slot;
use super::memory::{Buffer, Lease, OUT_OF_MEMORY};
use super::samples::Encoding;
use super::session::Session;
use super::upload;
use crate::backend::prepared::RowSubset;
use crate::tuning::gpu::memory::{BINDINGS_IN_FULL_MEMORY, MAX_ROWS_PER_ROW_ASKED, MAX_RUNS_PER_BINDING};

/// How all of some prepared samples are divided among bindings, and those that are on one device.
pub struct Bindings {
    bindings: Vec<Binding>,
    /// The element at which each sample starts in its binding.
    starts: Vec<u32>,
}

/// Neighbouring rows.
struct Binding {
    rows: Range<u32>,
    bytes: u64,
    buffer: Arc<Slot<Lease>>,
}

/// Neighbouring positions of a subset whose samples are in one resident buffer. It is not evicted while this lives.
pub struct ResidentPiece {
    pub buffer: Buffer,
    pub positions: Range<usize>,
    /// The element at which each of those samples starts.
    pub starts: Vec<u32>,
}

/// Neighbouring positions of a subset whose rows are in one binding.
struct Run<'a> {
    binding: &'a Binding,
    positions: Range<usize>,
}

impl Bindings {
    /// Samples that fit the device take as few bindings as they can. Others take smaller ones, so that each of several
    /// devices can hold just its share.
    pub fn new(session: &Session, encoding: Encoding<'_>, all_rows: RowSubset<'_>) -> Self {
        let resident_bytes = session.memory.resident_bytes();
        let binding_bytes = session.limits().binding_bytes as u64;
        let mut spans = upload::spans(encoding, all_rows, usize::MAX, binding_bytes);
        if spans.iter().map(|span| span.bytes).sum::<u64>() > resident_bytes {
            let max_bytes = binding_bytes.min(resident_bytes / BINDINGS_IN_FULL_MEMORY);
            spans = upload::spans(encoding, all_rows, usize::MAX, max_bytes);
        }
        let mut bindings = Vec::new();
        let mut starts = Vec::with_capacity(all_rows.len());
        for upload::Span { positions, bytes, .. } in spans {
            let rows = positions.start as u32..positions.end as u32;
            bindings.push(Binding { rows, bytes, buffer: Arc::default() });
            starts.extend(upload::starts(encoding, all_rows.slice(positions)));
        }
        Self { bindings, starts }
    }

    pub fn are_several(&self) -> bool {
        self.bindings.len() > 1
    }

    /// Where these rows are on the device, or `None` if they must stream. They should ascend, or nearly.
    pub fn pieces(
        &self,
        session: &Session,
        encoding: Encoding<'_>,
        rows: RowSubset<'_>,
    ) -> Result<Option<Vec<ResidentPiece>>, String> {
        let Some(runs) = self.runs(rows.indices) else { return Ok(None) };
        // These are held, so that making room for the others does not evict them.
        let mut present = Vec::new();
        let mut missing: Vec<&Binding> = Vec::new();
        for &Run { binding, .. } in &runs {
            match binding.buffer.get() {
                Some(buffer) => present.push(buffer),
                None if missing.iter().any(|other| other.rows == binding.rows) => {}
                None => missing.push(binding),
            }
        }
        if !missing.is_empty() && !self.make_room(session, &missing, rows.len()) {
            return Ok(None);
        }

        let mut pieces = Vec::new();
        for Run { binding, positions } in runs {
            let upload = || {
                let indices: Vec<u32> = binding.rows.clone().collect();
                upload::upload(session, encoding, rows.prepared.subset(&indices))
            };
            let buffer = match binding.buffer.get_or_make(session, upload) {
                Err(cause) if cause == OUT_OF_MEMORY => return Ok(None),
                other => other?,
            };
            let starts =
                rows.indices[positions.clone()].iter().map(|&row| self.starts[row as usize]).collect();
            pieces.push(ResidentPiece { buffer, positions, starts });
        }
        Ok(Some(pieces))
    }

    /// `None` if the rows jump between bindings too often.
    fn runs(&self, rows: &[u32]) -> Option<Vec<Run<'_>>> {
        let mut runs = Vec::new();
        let mut first = 0;
        while let Some(&row) = rows.get(first) {
            if runs.len() == MAX_RUNS_PER_BINDING * self.bindings.len() {
                return None;
            }
            let binding = &self.bindings[self.bindings.partition_point(|binding| binding.rows.end <= row)];
            let len = rows[first..].iter().take_while(|row| binding.rows.contains(row)).count();
            runs.push(Run { binding, positions: first..first + len });
            first += len;
        }
        Some(runs)
    }

    /// Whether to upload these bindings. Other samples are evicted for them only if that costs little more than
    /// streaming the rows that were asked for, as they may be evicted in their turn.
    fn make_room(&self, session: &Session, missing: &[&Binding], n_rows_asked: usize) -> bool {
        let binding_bytes = session.limits().binding_bytes as u64;
        if session.must_stream() || missing.iter().any(|binding| binding.bytes > binding_bytes) {
            return false;
        }
        let bytes = missing.iter().map(|binding| binding.bytes).sum();
        let n_rows: usize = missing.iter().map(|binding| binding.rows.len()).sum();
        if n_rows <= MAX_ROWS_PER_ROW_ASKED * n_rows_asked {
            session.memory.make_room(bytes)
        } else {
            session.memory.has_room(bytes)
        }
    }
}
