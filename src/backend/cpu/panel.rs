//! Columns, packed for the micro-kernels.

use std::marker::PhantomData;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::strip::micro_tile_lines;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::expansion::{Expansion, Part};
use crate::backend::prepared::{PreparedSamples, RowSubset};
use crate::kernel::Term;
use crate::numeric::simd::{Aligned, Real, arch};
use crate::threads;
use crate::tuning::cpu::{COPY_COST, FEW_COLUMNS, LINE_BYTES, PANEL_BYTES};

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
    /// The centred values, as `[micro-tile][feature][column]`. In integers, a feature is a word. It is empty in the
    /// sparse format, where the panel is scattered as it is used.
    pub packed: Aligned<T>,
    /// In integers, the columns' squared norms. The half norms are then zeros.
    pub integer_norms: Vec<i32>,
    /// The features up to the last that any column has, which halves the work of a triangular matrix.
    pub n_used_features: usize,
    /// In a product, `[output][column]`. It is empty if the part [has many outputs](has_many_outputs).
    pub coefficients: Aligned<T>,
    /// Otherwise this is empty, and here they are `[column][output]`.
    pub coefficients_by_column: Vec<T>,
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
    pub fn of_columns(kernel: &DotProductKernel, columns: RowSubset<'_>, in_integers: bool) -> Vec<Self> {
        let work = packing_work(kernel, columns.len());
        threads::map(Self::ranges(columns.len()), work, |range| {
            Self::new(kernel, columns, range, in_integers)
        })
    }

    /// The panels of a product, part by part.
    pub fn of_expansion(
        kernel: &DotProductKernel,
        columns: &PreparedSamples<'_>,
        expansion: &Expansion,
        in_integers: bool,
    ) -> Vec<Self> {
        let parts = expansion.parts.iter().enumerate();
        let ranges =
            parts.flat_map(|(index, part)| Self::ranges(part.columns.len()).map(move |range| (index, range)));
        threads::map(ranges, packing_work(kernel, expansion.n_columns()), |(index, range)| {
            let part = &expansion.parts[index];
            let panel = Self::new(kernel, columns.subset(&part.columns), range.clone(), in_integers);
            if has_many_outputs(part) {
                let of_column = |column: usize| part.by_output().map(move |(_, given)| T::of(given[column]));
                return Self {
                    part: index,
                    coefficients_by_column: range.flat_map(of_column).collect(),
                    ..panel
                };
            }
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

    fn new(
        kernel: &DotProductKernel,
        all_columns: RowSubset<'_>,
        range: Range<usize>,
        in_integers: bool,
    ) -> Self {
        let prepared = all_columns.prepared;
        let columns = &all_columns.indices[range.clone()];
        let mut panel = Self {
            columns: columns.to_vec(),
            part: 0,
            first_column: range.start,
            half_norms: Aligned::zeros(columns.len()),
            packed: Aligned::zeros(0),
            integer_norms: Vec::new(),
            n_used_features: 0,
            coefficients: Aligned::zeros(0),
            coefficients_by_column: Vec::new(),
        };
        if in_integers {
            let integers = prepared.integers::<T>().expect("columns have integers if their rows do");
            panel.integer_norms =
                columns.iter().map(|&column| integers.squared_norms[column as usize]).collect();
            panel.integer_norms.resize(panel.width(), 0);
            panel.pack(
                integers.n_words(),
                #[inline(always)]
                |column, out| integers.write_as_column(column, bytemuck::cast_slice_mut(out)),
            );
            panel.n_used_features = integers.n_words();
            return panel;
        }
        for (half_norm, &column) in panel.half_norms.iter_mut().zip(columns) {
            *half_norm = T::of(prepared.half_norms[column as usize]);
        }
        if kernel.is_dense() {
            let n_features = kernel.n_features();
            let centred = prepared.centred_values(kernel);
            panel.pack(
                n_features,
                #[inline(always)]
                |column, out| match centred {
                    Some((values, stride)) => {
                        out.copy_from_slice(&values[column as usize * stride..][..n_features])
                    }
                    None => prepared.samples.row(column as usize).centred_into(&kernel.centre, out),
                },
            );
            // The minimum of zero and a negative value is not zero.
            if kernel.term() == Term::Minimum {
                panel.n_used_features = n_features;
            }
        }
        panel
    }

    /// `write_column` gives a column's so many features.
    fn pack(&mut self, n_features: usize, write_column: impl Fn(u32, &mut [T])) {
        let packing = Packing { n_features, columns: &self.columns, write_column, element: PhantomData };
        (self.packed, self.n_used_features) = arch().dispatch(packing);
    }
}

/// Whether registers should run along a part's outputs and not its columns, as for a small class among hundreds.
pub fn has_many_outputs(part: &Part) -> bool {
    part.columns.len() <= FEW_COLUMNS && part.outputs.len() > FEW_COLUMNS
}

fn packing_work(kernel: &DotProductKernel, n_columns: usize) -> f64 {
    if kernel.is_dense() { COPY_COST * (n_columns * kernel.n_features()) as f64 } else { 0.0 }
}

/// Gives a dense panel's `packed` and `n_used_features`. The width of its micro-tiles depends on the processor.
struct Packing<'a, T, W> {
    n_features: usize,
    columns: &'a [u32],
    write_column: W,
    element: PhantomData<T>,
}

impl<T: Real, W: Fn(u32, &mut [T])> WithSimd for Packing<'_, T, W> {
    type Output = (Aligned<T>, usize);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let n_features = self.n_features;
        let line_len = LINE_BYTES / size_of::<T>();
        let mut packed = Aligned::zeros(n_features * self.columns.len().next_multiple_of(line_len));
        let mut centred = vec![T::zero(); PACK_WIDTH * n_features];
        let mut n_used_features = 0;
        let mut first_column = 0;
        while first_column * n_features < packed.len() {
            let columns_left = &self.columns[first_column..];
            let width = line_len * micro_tile_lines::<S>(columns_left.len().div_ceil(line_len));
            let columns = &columns_left[..width.min(columns_left.len())];
            let tile = &mut packed[first_column * n_features..][..width * n_features];
            for (group, columns) in columns.chunks(PACK_WIDTH).enumerate() {
                for (&column, out) in columns.iter().zip(centred.chunks_exact_mut(n_features)) {
                    (self.write_column)(column, out);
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
