//! Columns, packed for the micro-kernels.

use std::ops::Range;

use super::PANEL_BYTES;
use crate::backend::space::{Layout, Tiled};
use crate::backend::{Expansion, Operand, Side};
use crate::simd::{Aligned, Real, vectorised};
use crate::threads;

/// Up to [`PANEL_BYTES`] of columns side by side, padded with zeros to whole cache lines.
pub(crate) struct Panel<T> {
    pub columns: Vec<u32>,
    /// The expansion's part that these columns are from, and where in it (or in the block) they start.
    pub part: usize,
    pub first: usize,
    pub half_norms: Aligned<T>,
    /// Feature by feature. Empty in a sparse layout, where the panel is scattered as it is used.
    pub features: Aligned<T>,
    /// The features up to the last that any column has, which halves the work of a triangular matrix.
    pub depth: usize,
    /// Output by output.
    pub coefficients: Aligned<T>,
}

impl<T: Real> Panel<T> {
    pub const FULL: usize = PANEL_BYTES / size_of::<T>();

    pub fn width(&self) -> usize {
        self.half_norms.len()
    }

    pub fn of_columns(space: &Tiled, columns: Side<'_>) -> Vec<Self> {
        let work = Self::work(space, columns.indices.len());
        threads::map(Self::spans(columns.indices.len()), work, |span| Self::new(space, columns, span))
    }

    pub fn of_expansion(space: &Tiled, columns: &Operand<'_>, expansion: &Expansion) -> Vec<Self> {
        let parts = expansion.parts.iter().enumerate();
        let spans = parts
            .flat_map(|(index, part)| Self::spans(part.columns.len()).map(move |span| (index, part, span)));
        threads::map(spans, Self::work(space, expansion.n_columns()), |(index, part, span)| {
            let panel = Self::new(space, columns.side(&part.columns), span.clone());
            let mut coefficients = Aligned::zeros(part.outputs.len() * panel.width());
            for (packed, (_, given)) in coefficients.chunks_exact_mut(panel.width()).zip(part.rows()) {
                packed.iter_mut().zip(&given[span.clone()]).for_each(|(to, &from)| *to = T::of(from));
            }
            Self { part: index, coefficients, ..panel }
        })
    }

    fn spans(len: usize) -> impl Iterator<Item = Range<usize>> {
        (0..len).step_by(Self::FULL).map(move |first| first..len.min(first + Self::FULL))
    }

    fn work(space: &Tiled, n_columns: usize) -> f64 {
        if matches!(space.layout, Layout::Dense) {
            30.0 * (n_columns * space.centre.len()) as f64
        } else {
            0.0
        }
    }

    fn new(space: &Tiled, side: Side<'_>, span: Range<usize>) -> Self {
        let (operand, columns) = (side.operand, &side.indices[span.clone()]);
        let half_norms = Aligned::collect(
            columns.iter().map(|&column| T::of(operand.half_norms[column as usize])),
            T::zero(),
        );
        let depth = if matches!(space.layout, Layout::Dense) { space.centre.len() } else { 0 };
        let (width, mut features) = (half_norms.len(), Aligned::zeros(depth * half_norms.len()));
        // Eight columns at a time, so that each store fills much of a cache line.
        let mut staged = vec![T::zero(); 8 * depth];
        vectorised(
            #[inline(always)]
            || {
                for (group, columns) in columns.chunks(8).enumerate().take_while(|_| depth > 0) {
                    for (&column, out) in columns.iter().zip(staged.chunks_exact_mut(depth)) {
                        operand.samples.row(column as usize).centred_into(&space.centre, out);
                    }
                    staged[columns.len() * depth..].fill(T::zero());
                    let staged: [&[T]; 8] = std::array::from_fn(|lane| &staged[lane * depth..][..depth]);
                    for (feature, line) in (0..depth).zip(features.chunks_exact_mut(width)) {
                        line.as_chunks_mut::<8>().0[group] = staged.map(|column| column[feature]);
                    }
                }
            },
        );
        Self {
            columns: columns.to_vec(),
            part: 0,
            first: span.start,
            half_norms,
            depth: features.iter().rposition(|&value| value != T::zero()).map_or(0, |at| at / width + 1),
            features,
            coefficients: Aligned::zeros(0),
        }
    }
}
