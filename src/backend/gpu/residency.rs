//! Puts samples on the device: for good if they fit, and otherwise piece by piece.

use std::ops::Range;
use std::sync::Arc;

use super::cache::DeviceCache;
use super::samples::{self, PackedSamples, sample_bytes};
use super::session::Session;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;

/// All of some prepared samples on a device, or `None` if they do not fit.
#[derive(Default)]
pub(crate) struct SampleCache(DeviceCache<Option<DeviceSamples>>);

/// Some rows, with the cache of all the samples that they are among.
#[derive(Clone, Copy)]
pub(crate) struct GpuSubset<'a> {
    pub(super) subset: RowSubset<'a>,
    cache: &'a SampleCache,
}

impl SampleCache {
    /// Every subset must be of the same samples.
    pub fn with<'a>(&'a self, subset: RowSubset<'a>) -> GpuSubset<'a> {
        GpuSubset { subset, cache: self }
    }
}

/// Samples on the device.
pub struct DeviceSamples {
    pub buffer: wgpu::Buffer,
    /// The element at which each sample starts.
    pub starts: Vec<u32>,
}

/// Supplies the rows, or the columns, of a block or product to its dispatches.
pub struct SampleSource<'a> {
    session: &'a Session,
    kernel: &'a DotProductKernel,
    pub subset: RowSubset<'a>,
    resident: Arc<Option<DeviceSamples>>,
}

impl<'a> SampleSource<'a> {
    /// It uploads all the samples, if they fit and are not on the device yet.
    pub fn new(session: &'a Session, kernel: &'a DotProductKernel, rows: GpuSubset<'a>) -> Self {
        let prepared = rows.subset.prepared;
        let resident = rows.cache.0.get_or_make(session, || {
            let all = prepared.all_indices();
            let bytes: usize = all.iter().map(|&row| sample_bytes(kernel, prepared, row)).sum();
            if bytes > session.limits.resident_bytes {
                return None;
            }
            Some(upload(session, kernel, prepared.subset(&all)))
        });
        Self { session, kernel, subset: rows.subset, resident }
    }

    pub fn is_resident(&self) -> bool {
        self.resident.is_some()
    }

    /// The most terms that any of the subset's samples brings to a dot product.
    pub fn max_terms(&self) -> usize {
        samples::max_terms(self.kernel, self.subset)
    }

    /// Cuts the subset's positions into pieces of at most `max_len` samples that each fit a binding.
    pub fn pieces(&self, max_len: usize) -> Result<Vec<Range<usize>>, String> {
        let limit = self.session.limits.piece_bytes;
        let mut pieces = Vec::new();
        let mut first = 0;
        let mut piece_bytes = 0;
        for (position, &row) in self.subset.indices.iter().enumerate() {
            let bytes =
                if self.is_resident() { 0 } else { sample_bytes(self.kernel, self.subset.prepared, row) };
            if bytes > limit {
                return Err(format!(
                    "a sample takes {bytes} bytes, and the device memory budget leaves room for {limit}"
                ));
            }
            if position - first == max_len || piece_bytes + bytes > limit {
                pieces.push(first..position);
                first = position;
                piece_bytes = 0;
            }
            piece_bytes += bytes;
        }
        pieces.push(first..self.subset.len());
        Ok(pieces)
    }

    /// A piece's samples. They are uploaded unless they are resident.
    pub fn load(&self, piece: Range<usize>) -> DeviceSamples {
        let indices = &self.subset.indices[piece];
        match &*self.resident {
            Some(all) => DeviceSamples {
                buffer: all.buffer.clone(),
                starts: indices.iter().map(|&row| all.starts[row as usize]).collect(),
            },
            None => upload(self.session, self.kernel, self.subset.prepared.subset(indices)),
        }
    }
}

fn upload(session: &Session, kernel: &DotProductKernel, rows: RowSubset<'_>) -> DeviceSamples {
    let PackedSamples { words, starts } = samples::pack(kernel, rows);
    DeviceSamples { buffer: session.upload(&words, wgpu::BufferUsages::STORAGE), starts }
}
