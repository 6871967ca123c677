//! Columns, packed for the micro-kernels.

use std::marker::PhantomData;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::dense::{tile_lines, widest_tile};
use super::{LINE_BYTES, PANEL_BYTES};
use crate::backend::layout::{DotProductKernel, Layout};
use crate::backend::{Expansion, PreparedSamples, RowSubset};
use crate::numeric::simd::{Aligned, Real};
use crate::threads;

/// Up to [`PANEL_BYTES`] of columns side by side, padded with zeros to whole cache lines.
pub(crate) struct Panel<T> {
    pub columns: Vec<u32>,
    /// The expansion's part that these columns are from, and where in it (or in the block) they start.
    pub part: usize,
    pub first: usize,
    pub half_norms: Aligned<T>,
    /// Tile by tile, and in each feature by feature. Empty in a sparse layout, where the panel is scattered as it is used.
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

    pub fn of_columns(space: &DotProductKernel, columns: RowSubset<'_>) -> Vec<Self> {
        let work = Self::work(space, columns.indices.len());
        threads::map(Self::spans(columns.indices.len()), work, |span| Self::new(space, columns, span))
    }

    pub fn of_expansion(
        space: &DotProductKernel,
        columns: &PreparedSamples<'_>,
        expansion: &Expansion,
    ) -> Vec<Self> {
        let parts = expansion.parts.iter().enumerate();
        let spans = parts
            .flat_map(|(index, part)| Self::spans(part.columns.len()).map(move |span| (index, part, span)));
        threads::map(spans, Self::work(space, expansion.n_columns()), |(index, part, span)| {
            let panel = Self::new(space, columns.subset(&part.columns), span.clone());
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

    fn work(space: &DotProductKernel, n_columns: usize) -> f64 {
        if matches!(space.layout, Layout::Dense) {
            30.0 * (n_columns * space.centre.len()) as f64
        } else {
            0.0
        }
    }

    fn new(space: &DotProductKernel, side: RowSubset<'_>, span: Range<usize>) -> Self {
        let (operand, columns) = (side.operand, &side.indices[span.clone()]);
        let half_norms = Aligned::collect(
            columns.iter().map(|&column| T::of(operand.half_norms[column as usize])),
            T::zero(),
        );
        let (features, depth) = match space.layout {
            Layout::Dense => {
                pulp::Arch::new().dispatch(Packing::<T>(space, operand.subset(columns), PhantomData))
            }
            Layout::Sparse { .. } => (Aligned::zeros(0), 0),
        };
        Self {
            columns: columns.to_vec(),
            part: 0,
            first: span.start,
            half_norms,
            depth,
            features,
            coefficients: Aligned::zeros(0),
        }
    }
}

/// Gives a panel's `features` and `depth`.
struct Packing<'a, T>(&'a DotProductKernel, RowSubset<'a>, PhantomData<T>);

impl<T: Real> WithSimd for Packing<'_, T> {
    type Output = (Aligned<T>, usize);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let Self(DotProductKernel { centre, .. }, RowSubset { operand, indices: mut columns }, _) = self;
        let (depth, line) = (centre.len(), LINE_BYTES / size_of::<T>());
        let mut features = Aligned::zeros(depth * columns.len().next_multiple_of(line));
        // Eight columns at a time, so that each store fills much of a cache line.
        let (mut staged, mut rest, mut used) = (vec![T::zero(); 8 * depth], &mut features[..], 0);
        while !rest.is_empty() {
            let (width, tile, own);
            width = line * tile_lines(widest_tile::<S>(), columns.len().div_ceil(line));
            (tile, rest) = rest.split_at_mut(depth * width);
            (own, columns) = columns.split_at(width.min(columns.len()));
            for (group, columns) in own.chunks(8).enumerate() {
                for (&column, out) in columns.iter().zip(staged.chunks_exact_mut(depth)) {
                    operand.samples.row(column as usize).centred_into(centre, out);
                }
                staged[columns.len() * depth..].fill(T::zero());
                let staged: [&[T]; 8] = std::array::from_fn(|lane| &staged[lane * depth..][..depth]);
                for (feature, line) in (0..depth).zip(tile.chunks_exact_mut(width)) {
                    line.as_chunks_mut::<8>().0[group] = staged.map(|column| column[feature]);
                }
            }
            used =
                used.max(tile.iter().rposition(|&value| value != T::zero()).map_or(0, |at| at / width + 1));
        }
        (features, used)
    }
}
