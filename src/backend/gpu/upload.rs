//! Converts samples and sends them to a device, on several threads and with no copy of the whole.

use std::collections::VecDeque;
use std::ops::Range;

use wgpu::BufferUsages;

use super::memory::Buffer;
use super::samples::Encoding;
use super::session::Session;
use crate::backend::prepared::RowSubset;
use crate::threads;
use crate::tuning::cpu::COPY_COST;
use crate::tuning::gpu::memory::CHUNK_BYTES;

/// Neighbouring positions of a subset, and where their samples lie when all the subset's are packed.
pub struct Span {
    pub positions: Range<usize>,
    pub offset: u64,
    pub bytes: u64,
}

/// Cuts the rows into spans of at most so many rows and bytes. A larger sample has a span to itself.
pub fn spans(encoding: Encoding<'_>, rows: RowSubset<'_>, max_len: usize, max_bytes: u64) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut span = Span { positions: 0..0, offset: 0, bytes: 0 };
    for (position, &row) in rows.indices.iter().enumerate() {
        let bytes = encoding.sample_bytes(rows.prepared, row) as u64;
        let is_full = span.positions.len() == max_len || span.bytes + bytes > max_bytes;
        if is_full && !span.positions.is_empty() {
            let next = Span { positions: position..position, offset: span.offset + span.bytes, bytes: 0 };
            spans.push(std::mem::replace(&mut span, next));
        }
        span.positions.end += 1;
        span.bytes += bytes;
    }
    spans.push(span);
    spans
}

/// The element at which each sample starts in the buffer that [`upload`] gives.
pub fn starts(encoding: Encoding<'_>, rows: RowSubset<'_>) -> Vec<u32> {
    let mut starts = Vec::with_capacity(rows.len());
    let mut offset = 0;
    for &row in rows.indices {
        starts.push((offset / encoding.element_bytes()) as u32);
        offset += encoding.sample_bytes(rows.prepared, row);
    }
    starts
}

/// The samples, one after another. They must fit one binding.
///
/// They go a piece at a time. One piece is converted while the last is on its way, so two at most are staged.
pub fn upload(session: &Session, encoding: Encoding<'_>, rows: RowSubset<'_>) -> Result<Buffer, String> {
    let pieces = spans(encoding, rows, usize::MAX, session.limits().piece_bytes as u64);
    let bytes = pieces.iter().map(|piece| piece.bytes).sum();
    let buffer = session.allocate(bytes, BufferUsages::STORAGE | BufferUsages::COPY_DST)?;
    let mut on_their_way = VecDeque::new();
    for piece in &pieces {
        if piece.offset > 0 {
            on_their_way.push_back(session.flush()?);
        }
        if on_their_way.len() > 1
            && let Some(oldest) = on_their_way.pop_front()
        {
            session.wait(oldest)?;
        }
        write_piece(session, encoding, rows.slice(piece.positions.clone()), &buffer, piece)?;
    }
    Ok(buffer)
}

fn write_piece(
    session: &Session,
    encoding: Encoding<'_>,
    rows: RowSubset<'_>,
    buffer: &Buffer,
    piece: &Span,
) -> Result<(), String> {
    let chunks = spans(encoding, rows, usize::MAX, CHUNK_BYTES);
    let write_chunk = |chunk: &Span| {
        let write = |bytes: &[u8]| session.write(buffer, piece.offset + chunk.offset, bytes);
        encoding.pack(rows.slice(chunk.positions.clone()), write)
    };
    let by_thread = chunks.chunks(chunks.len().div_ceil(session.n_threads));
    let work = COPY_COST * (piece.bytes as usize / size_of::<f32>()) as f64;
    threads::map_apart(by_thread, work, |chunks| chunks.iter().try_for_each(write_chunk))
        .into_iter()
        .collect()
}
