//! Columns, packed for the micro-kernels.

use std::marker::PhantomData;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::strip::micro_tile_lines;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::expansion::Expansion;
use crate::backend::prepared::{PreparedSamples, RowSubset};
use crate::numeric::simd::{Aligned, Real};
use crate::threads;
use crate::tuning::cpu::{COPY_COST, LINE_BYTES, PANEL_BYTES};

/// The columns that are packed at once, so that each store fills much of a cache line: a line of float64 values.
const PACK_WIDTH: usize = LINE_BYTES / size_of::<f64>();

/// Up to [`PANEL_BYTES`] of columns side by side, padded with zeros to whole cache lines.
pub(crate) struct Panel<T> {
    pub columns: Vec<u32>,
    /// In a product, the index of the expansion's part that these columns are from.
    pub part: usize,
    /// The position of the first column in its block or part.
    pub first_column: usize,
    pub half_norms: Aligned<T>,
    /// The centred values, as `[micro-tile][feature][column]`. It is empty in the sparse format, where the panel is
    /// scattered as it is used.
    pub packed: Aligned<T>,
    /// The features up to the last that any column has, which halves the work of a triangular matrix.
    pub n_used_features: usize,
    /// In a product, `[output][column]`.
    pub coefficients: Aligned<T>,
}

impl<T: Real> Panel<T> {
    pub const FULL_WIDTH: usize = PANEL_BYTES / size_of::<T>();

    /// The columns, with their padding.
    pub fn width(&self) -> usize {
        self.half_norms.len()
    }

    pub fn n_outputs(&self) -> usize {
        self.coefficients.len() / self.width()
    }

    /// The panels of a block.
    pub fn of_columns(kernel: &DotProductKernel, columns: RowSubset<'_>) -> Vec<Self> {
        let work = packing_work(kernel, columns.len());
        threads::map(Self::ranges(columns.len()), work, |range| Self::new(kernel, columns, range))
    }

    /// The panels of a product, part by part.
    pub fn of_expansion(
        kernel: &DotProductKernel,
        columns: &PreparedSamples<'_>,
        expansion: &Expansion,
    ) -> Vec<Self> {
        let parts = expansion.parts.iter().enumerate();
        let ranges =
            parts.flat_map(|(index, part)| Self::ranges(part.columns.len()).map(move |range| (index, range)));
        threads::map(ranges, packing_work(kernel, expansion.n_columns()), |(index, range)| {
            let part = &expansion.parts[index];
            let panel = Self::new(kernel, columns.subset(&part.columns), range.clone());
            let mut coefficients = Aligned::zeros(part.outputs.len() * panel.width());
            for (packed, (_, given)) in coefficients.chunks_exact_mut(panel.width()).zip(part.by_output()) {
                packed.iter_mut().zip(&given[range.clone()]).for_each(|(to, &from)| *to = T::of(from));
            }
            Self { part: index, coefficients, ..panel }
        })
    }

    /// The positions of each panel's columns.
    fn ranges(n_columns: usize) -> impl Iterator<Item = Range<usize>> {
        (0..n_columns)
            .step_by(Self::FULL_WIDTH)
            .map(move |first| first..n_columns.min(first + Self::FULL_WIDTH))
    }

    fn new(kernel: &DotProductKernel, all_columns: RowSubset<'_>, range: Range<usize>) -> Self {
        let prepared = all_columns.prepared;
        let columns = &all_columns.indices[range.clone()];
        let half_norms = columns.iter().map(|&column| T::of(prepared.half_norms[column as usize]));
        let (packed, n_used_features) = if kernel.is_dense() {
            let packing =
                Packing { centre: &kernel.centre, columns: prepared.subset(columns), element: PhantomData };
            pulp::Arch::new().dispatch(packing)
        } else {
            (Aligned::zeros(0), 0)
        };
        Self {
            columns: columns.to_vec(),
            part: 0,
            first_column: range.start,
            half_norms: Aligned::collect(half_norms, T::zero()),
            packed,
            n_used_features,
            coefficients: Aligned::zeros(0),
        }
    }
}

fn packing_work(kernel: &DotProductKernel, n_columns: usize) -> f64 {
    if kernel.is_dense() { COPY_COST * (n_columns * kernel.n_features()) as f64 } else { 0.0 }
}

/// Gives a dense panel's `packed` and `n_used_features`. The width of its micro-tiles depends on the processor.
struct Packing<'a, T> {
    centre: &'a [f64],
    columns: RowSubset<'a>,
    element: PhantomData<T>,
}

impl<T: Real> WithSimd for Packing<'_, T> {
    type Output = (Aligned<T>, usize);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let samples = &self.columns.prepared.samples;
        let n_features = self.centre.len();
        let line_len = LINE_BYTES / size_of::<T>();
        let mut packed = Aligned::zeros(n_features * self.columns.len().next_multiple_of(line_len));
        let mut centred = vec![T::zero(); PACK_WIDTH * n_features];
        let mut n_used_features = 0;
        let mut first_column = 0;
        while first_column * n_features < packed.len() {
            let columns_left = &self.columns.indices[first_column..];
            let width = line_len * micro_tile_lines::<S>(columns_left.len().div_ceil(line_len));
            let columns = &columns_left[..width.min(columns_left.len())];
            let tile = &mut packed[first_column * n_features..][..width * n_features];
            for (group, columns) in columns.chunks(PACK_WIDTH).enumerate() {
                for (&column, out) in columns.iter().zip(centred.chunks_exact_mut(n_features)) {
                    samples.row(column as usize).centred_into(self.centre, out);
                }
                centred[columns.len() * n_features..].fill(T::zero());
                let centred: [&[T]; PACK_WIDTH] =
                    std::array::from_fn(|lane| &centred[lane * n_features..][..n_features]);
                for (feature, values) in (0..n_features).zip(tile.chunks_exact_mut(width)) {
                    values.as_chunks_mut::<PACK_WIDTH>().0[group] = centred.map(|column| column[feature]);
                }
            }
            if let Some(last) = tile.iter().rposition(|&value| value != T::zero()) {
                n_used_features = n_used_features.max(last / width + 1);
            }
            first_column += width;
        }
        (packed, n_used_features)
    }
}
