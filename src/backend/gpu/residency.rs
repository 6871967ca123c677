//! Puts samples on the device: for good if they fit, and otherwise piece by piece.

use std::ops::Range;
use std::sync::Arc;

use super::bindings::{Bindings, ResidentPiece};
use super::cache::PerDevice;
use super::memory::Buffer;
use super::samples::{self, Encoding};
use super::session::Session;
use super::upload;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::numeric::simd::Precision;
use crate::tuning::gpu::memory::WORTH_GATHERING_BYTES;

/// What each device holds of some prepared samples.
#[derive(Default)]
pub(crate) struct SampleCache {
    single: PerDevice<Bindings>,
    double: PerDevice<Bindings>,
}

/// Some rows, with the cache of all the samples that they are among.
#[derive(Clone, Copy)]
pub(crate) struct GpuSubset<'a> {
    pub(super) subset: RowSubset<'a>,
    cache: &'a SampleCache,
    precision: Precision,
}

impl SampleCache {
    /// Every subset must be of the same samples. It is in float32.
    pub fn with<'a>(&'a self, subset: RowSubset<'a>) -> GpuSubset<'a> {
        GpuSubset { subset, cache: self, precision: Precision::Single }
    }
}

impl GpuSubset<'_> {
    pub(super) fn in_float64(self) -> Self {
        Self { precision: Precision::Double, ..self }
    }

    pub(super) fn encoding(self, kernel: &DotProductKernel) -> Encoding<'_> {
        Encoding { kernel, precision: self.precision }
    }

    /// Where these rows stay on the device, or `None` if they must stream. It uploads the bindings that they need.
    /// The rows should ascend.
    pub(super) fn resident(
        self,
        session: &Session,
        kernel: &DotProductKernel,
    ) -> Result<Option<Vec<ResidentPiece>>, String> {
        self.bindings(session, kernel).pieces(session, self.encoding(kernel), self.subset)
    }

    fn bindings(self, session: &Session, kernel: &DotProductKernel) -> Arc<Bindings> {
        let prepared = self.subset.prepared;
        let cache = match self.precision {
            Precision::Single => &self.cache.single,
            Precision::Double => &self.cache.double,
        };
        cache.get_or_insert(session, || {
            Bindings::new(session, self.encoding(kernel), prepared.subset(&prepared.all_indices()))
        })
    }

    /// Whether the rows are so few that one upload of them is quicker than a dispatch for each of their bindings.
    fn is_worth_gathering(self, session: &Session, kernel: &DotProductKernel) -> bool {
        let RowSubset { prepared, indices } = self.subset;
        let encoding = self.encoding(kernel);
        let bytes = || indices.iter().map(|&row| encoding.sample_bytes(prepared, row)).sum::<usize>();
        let max_bytes = WORTH_GATHERING_BYTES.min(session.limits().piece_bytes);
        self.bindings(session, kernel).are_several() && bytes() <= max_bytes
    }
}

/// Samples on the device.
pub struct DeviceSamples {
    pub buffer: Buffer,
    /// The element at which each sample starts.
    pub starts: Vec<u32>,
}

/// Supplies the samples of a block or product to its dispatches.
pub struct SampleSource<'a> {
    session: &'a Session,
    encoding: Encoding<'a>,
    pub subset: RowSubset<'a>,
    /// `None` if they stream.
    resident: Option<Vec<ResidentPiece>>,
}

impl<'a> SampleSource<'a> {
    pub fn new(
        session: &'a Session,
        kernel: &'a DotProductKernel,
        rows: GpuSubset<'a>,
    ) -> Result<Self, String> {
        let resident =
            if rows.is_worth_gathering(session, kernel) { None } else { rows.resident(session, kernel)? };
        Ok(Self { session, encoding: rows.encoding(kernel), subset: rows.subset, resident })
    }

    /// The most terms that any of the subset's samples brings to a dot product.
    pub fn max_terms(&self) -> usize {
        samples::max_terms(self.encoding.kernel, self.subset)
    }

    /// Cuts the subset's positions into pieces of at most `max_len` samples that each lie in one buffer.
    pub fn pieces(&self, max_len: usize) -> Result<Vec<Range<usize>>, String> {
        if let Some(resident) = &self.resident {
            let cut = |piece: &ResidentPiece| {
                let end = piece.positions.end;
                piece
                    .positions
                    .clone()
                    .step_by(max_len)
                    .map(move |first| first..end.min(first.saturating_add(max_len)))
            };
            return Ok(resident.iter().flat_map(cut).collect());
        }
        let limit = self.session.limits().piece_bytes as u64;
        let spans = upload::spans(self.encoding, self.subset, max_len, limit);
        match spans.iter().find(|span| span.bytes > limit) {
            Some(upload::Span { bytes, .. }) => Err(format!(
                "a sample takes {bytes} bytes, and the device memory budget leaves room for {limit}"
            )),
            None => Ok(spans.into_iter().map(|span| span.positions).collect()),
        }
    }

    /// The samples of one of those pieces. They are uploaded unless they are resident.
    pub fn load(&self, piece: Range<usize>) -> Result<DeviceSamples, String> {
        let Some(resident) = &self.resident else {
            let rows = self.subset.slice(piece);
            let buffer = upload::upload(self.session, self.encoding, rows)?;
            return Ok(DeviceSamples { buffer, starts: upload::starts(self.encoding, rows) });
        };
        let whole = &resident[resident.partition_point(|whole| whole.positions.end <= piece.start)];
        let starts = whole.starts[piece.start - whole.positions.start..][..piece.len()].to_vec();
        Ok(DeviceSamples { buffer: whole.buffer.clone(), starts })
    }
}
