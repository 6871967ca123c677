//! The macro-kernel: the loops around the micro-kernels, which take one task's rows past all the panels.

use std::cell::RefCell;

use pulp::{Simd, WithSimd};

use super::binary::{self, BinaryRows};
use super::dense::DenseRows;
use super::formula::SimdFormula;
use super::integer::IntegerStrips;
use super::panel::Panel;
use super::scatter::ScatterBuffer;
use super::sparse::SparseRows;
use super::strip::Strip;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::expansion::Expansion;
use crate::backend::prepared::{PreparedSamples, RowSubset};
use crate::cancel;
use crate::kernel::Term;
use crate::numeric::simd::{Aligned, Pack, Real, arch};
use crate::tuning::cpu::{GROUPS_BETWEEN_CHECKS, MR, PANEL_BYTES};

/// In a product, a lane adds up this many terms before its sum moves to float64, which bounds the rounding error.
/// The panels that give so many are a *group*.
const TERMS_PER_LANE: usize = 32;

/// One task's inputs and output.
pub struct MacroKernel<'a, T> {
    pub kernel: &'a DotProductKernel,
    pub rows: RowSubset<'a>,
    pub columns: &'a PreparedSamples<'a>,
    pub panels: &'a [Panel<T>],
    pub output: Output<'a, T>,
    pub mirror: Option<Mirror<'a, T>>,
}

/// In a symmetric product, each value serves its column too.
pub struct Mirror<'a, T> {
    /// The rows' coefficients, padded with zeros to whole strips.
    pub coefficients: &'a [[T; MR]],
    /// For each of the expansion's columns. They are aligned.
    pub sums: &'a mut [T],
}

pub enum Output<'a, T> {
    /// The kernel values are stored, with rows `stride` apart.
    Block { out: &'a mut [T], stride: usize },
    /// The kernel values times their coefficients are added to each row's outputs.
    Product { out: &'a mut [f64], expansion: &'a Expansion },
}

/// Each thread's buffers, kept because fresh pages cost more than a small task. Either precision uses them.
#[derive(Default)]
struct Scratch {
    rows: Aligned<f64>,
    strip: Aligned<f64>,
    sums: Aligned<f64>,
    row_sums: Aligned<f64>,
    scattered: ScatterBuffer,
}

/// A task's rows, in the form that their micro-kernel reads.
enum PackedRows<'a, T> {
    Dense(DenseRows<'a, T>),
    Sparse(SparseRows<'a, T>),
    Binary(BinaryRows<'a>),
    Integer(IntegerStrips<'a>),
}

impl<T: Real> MacroKernel<'_, T> {
    /// It leaves out the remaining panels once the call is cancelled.
    pub fn run(self) {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        SCRATCH.with_borrow_mut(|scratch| arch().dispatch(WithScratch { macro_kernel: self, scratch }));
    }
}

struct WithScratch<'a, 's, T> {
    macro_kernel: MacroKernel<'a, T>,
    scratch: &'s mut Scratch,
}

impl<T: Real> WithSimd for WithScratch<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let MacroKernel { kernel, rows, columns, panels, mut output, mut mirror } = self.macro_kernel;
        let scratch = self.scratch;
        let lanes = Pack::<S, T>::LANES;
        let term = kernel.term();
        let formula = SimdFormula::new(kernel.formula);
        let packed_rows = PackedRows::new(kernel, rows, columns, &mut scratch.rows);
        let half_norms = half_norms_by_strip::<T>(rows);
        let full_strip = scratch.strip.lend(MR * Panel::<T>::FULL_WIDTH);
        let full_strip = Pack::<S, T>::view_mut(full_strip).as_chunks_mut().0;

        let group_len = (TERMS_PER_LANE * lanes / Panel::<T>::FULL_WIDTH).max(1);
        let groups = panels.chunk_by(|a, b| a.part == b.part).flat_map(|part| part.chunks(group_len));
        for (group_index, group) in groups.enumerate() {
            if (group_index + 1) % GROUPS_BETWEEN_CHECKS == 0 && cancel::is_cancelled() {
                return;
            }
            // A product has a register of sums for each strip, output and row. A block needs none, nor does a part with
            // many outputs.
            let n_outputs = group[0].n_outputs();
            let sums = scratch.sums.lend::<T>(half_norms.len() * n_outputs * MR * lanes);
            sums.fill(T::zero());
            let sums = Pack::<S, T>::view_mut(sums).as_chunks_mut().0;

            for panel in group {
                let scattered = &mut scratch.scattered;
                let n_registers = panel.width() / lanes;
                packed_rows.scatter(kernel, columns, panel, scattered);
                for (index, half_norms) in half_norms.iter().enumerate() {
                    match &packed_rows {
                        PackedRows::Dense(rows) => {
                            rows.dots(simd, term, index, panel, &mut full_strip[..n_registers])
                        }
                        PackedRows::Integer(rows) => {
                            rows.dots::<S, T>(index, panel, &mut full_strip[..n_registers])
                        }
                        // With a constant term, the commonest loop has no branch.
                        PackedRows::Sparse(rows) if term == Term::Product => {
                            rows.dots(simd, Term::Product, index, scattered, full_strip)
                        }
                        PackedRows::Sparse(rows) => rows.dots(simd, term, index, scattered, full_strip),
                        PackedRows::Binary(rows) => {
                            rows.dots::<S, T>(simd, index, scattered, &mut full_strip[..n_registers])
                        }
                    }
                    let strip = &mut full_strip[..n_registers];
                    formula.apply(simd, half_norms, &panel.half_norms, strip);
                    if let Some(Mirror { coefficients, sums }) = &mut mirror {
                        let sums = &mut sums[panel.first_column..][..panel.width()];
                        add_along_columns::<S, T>(simd, strip, &coefficients[index], sums);
                    }
                    match &mut output {
                        Output::Block { out, stride } => {
                            let height = MR.min(rows.len() - index * MR);
                            let out = &mut out[index * MR * *stride + panel.first_column..];
                            store::<S, T>(strip, height, panel.columns.len(), out, *stride);
                        }
                        Output::Product { out, expansion } if n_outputs == 0 => {
                            let outputs = &expansion.parts[panel.part].outputs;
                            let rows_out = out.chunks_exact_mut(expansion.n_outputs).skip(index * MR);
                            add_along_outputs::<S, T>(strip, panel, outputs, &mut scratch.row_sums, rows_out);
                        }
                        Output::Product { expansion, .. } => {
                            let sums = &mut sums[index * n_outputs..][..n_outputs];
                            let n_plain = n_outputs - usize::from(expansion.may_square_last_output);
                            let (plain, last) = panel.coefficients.split_at(n_plain * panel.width());
                            accumulate::<S, T, false>(simd, strip, plain, sums);
                            accumulate::<S, T, true>(simd, strip, last, &mut sums[n_plain..]);
                        }
                    }
                }
                packed_rows.clear(kernel, columns, panel, scattered);
            }
            if let Output::Product { out, expansion } = &mut output
                && n_outputs > 0
            {
                flush::<S, T>(simd, sums, &expansion.parts[group[0].part].outputs, out, expansion.n_outputs);
            }
        }
    }
}

impl<'a, T: Real> PackedRows<'a, T> {
    #[inline(always)]
    fn new(
        kernel: &DotProductKernel,
        rows: RowSubset<'a>,
        columns: &PreparedSamples<'_>,
        buffer: &'a mut Aligned<f64>,
    ) -> Self {
        if let Some(integers) = rows.prepared.integers::<T>() {
            Self::Integer(IntegerStrips::new(integers, rows.indices))
        } else if kernel.is_dense() {
            Self::Dense(DenseRows::new(rows, kernel, buffer))
        } else if rows.prepared.is_binary && columns.is_binary {
            Self::Binary(BinaryRows::new(rows))
        } else {
            Self::Sparse(SparseRows::new(rows, buffer))
        }
    }

    /// Scatters a panel, if these rows' micro-kernel reads it so.
    #[inline(always)]
    fn scatter(
        &self,
        kernel: &DotProductKernel,
        columns: &PreparedSamples<'_>,
        panel: &Panel<T>,
        buffer: &mut ScatterBuffer,
    ) {
        let n_features = kernel.n_features();
        match self {
            Self::Dense(_) | Self::Integer(_) => {}
            Self::Sparse(_) => {
                buffer.fill(columns.sparse(), n_features, &panel.columns, Panel::<T>::FULL_WIDTH, T::of)
            }
            Self::Binary(_) => {
                buffer.fill(columns.sparse(), n_features, &panel.columns, binary::WIDTH, |_| 1u8)
            }
        }
    }

    /// Undoes [`Self::scatter`].
    #[inline(always)]
    fn clear(
        &self,
        kernel: &DotProductKernel,
        columns: &PreparedSamples<'_>,
        panel: &Panel<T>,
        buffer: &mut ScatterBuffer,
    ) {
        let n_features = kernel.n_features();
        match self {
            Self::Dense(_) | Self::Integer(_) => {}
            Self::Sparse(_) => buffer.clear(columns.sparse(), n_features, &panel.columns, PANEL_BYTES),
            Self::Binary(_) => buffer.clear(columns.sparse(), n_features, &panel.columns, binary::WIDTH),
        }
    }
}

/// The rows' half norms, padded with zeros to whole strips. Integers give distances, and so need none.
#[inline(always)]
fn half_norms_by_strip<T: Real>(rows: RowSubset<'_>) -> Vec<[T; MR]> {
    let mut half_norms = vec![[T::zero(); MR]; rows.len().div_ceil(MR)];
    if rows.prepared.integers::<T>().is_some() {
        return half_norms;
    }
    for (half_norm, &row) in half_norms.as_flattened_mut().iter_mut().zip(rows.indices) {
        *half_norm = T::of(rows.prepared.half_norms[row as usize]);
    }
    half_norms
}

/// Writes the first `height` rows and `width` columns of a strip.
#[inline(always)]
fn store<S: Simd, T: Real>(strip: &Strip<S, T>, height: usize, width: usize, out: &mut [T], stride: usize) {
    let lanes = Pack::<S, T>::LANES;
    for row in 0..height {
        let mut whole_registers = out[row * stride..][..width].chunks_exact_mut(lanes);
        for (out, registers) in whole_registers.by_ref().zip(strip) {
            out.copy_from_slice(bytemuck::cast_slice(&registers[row..=row]));
        }
        for (lane, out) in whole_registers.into_remainder().iter_mut().enumerate() {
            *out = bytemuck::cast_slice(&strip[width / lanes][row..=row])[lane];
        }
    }
}

/// Adds a strip's values, or their squares, times their coefficients to `sums`, which has a register for each output and row.
#[inline(always)]
fn accumulate<S: Simd, T: Real, const SQUARES: bool>(
    simd: S,
    strip: &Strip<S, T>,
    coefficients: &[T],
    sums: &mut Strip<S, T>,
) {
    let by_output = Pack::<S, T>::view(coefficients).chunks_exact(strip.len());
    for (sums, coefficients) in sums.iter_mut().zip(by_output) {
        let mut partial = [Pack::splat(simd, T::zero()); MR];
        for (values, &coefficient) in strip.iter().zip(coefficients) {
            for (partial, &value) in partial.iter_mut().zip(values) {
                let value = Pack::new(simd, value);
                let term = if SQUARES { squared(value) } else { value };
                *partial = term.mul_add(Pack::new(simd, coefficient), *partial);
            }
        }
        for (sum, &partial) in sums.iter_mut().zip(&partial) {
            *sum = (Pack::new(simd, *sum) + partial).raw;
        }
    }
}

/// Adds a strip's values times their rows' coefficients to their columns' sums.
#[inline(always)]
fn add_along_columns<S: Simd, T: Real>(simd: S, strip: &Strip<S, T>, coefficients: &[T; MR], sums: &mut [T]) {
    for (values, sum) in strip.iter().zip(Pack::<S, T>::view_mut(sums)) {
        let mut partial = Pack::splat(simd, T::zero());
        for (&value, &coefficient) in values.iter().zip(coefficients) {
            partial = Pack::new(simd, value).mul_add(Pack::splat(simd, coefficient), partial);
        }
        *sum = (Pack::new(simd, *sum) + partial).raw;
    }
}

/// Adds a strip's values times their coefficients to each of its rows' `outputs`, one column at a time.
#[inline(always)]
fn add_along_outputs<'o, S: Simd, T: Real>(
    strip: &Strip<S, T>,
    panel: &Panel<T>,
    outputs: &[usize],
    buffer: &mut Aligned<f64>,
    rows_out: impl Iterator<Item = &'o mut [f64]>,
) {
    let lanes = Pack::<S, T>::LANES;
    let sums = buffer.lend::<T>(outputs.len());
    for (row, out) in (0..MR).zip(rows_out) {
        sums.fill(T::zero());
        for (column, coefficients) in panel.coefficients_by_column.chunks_exact(outputs.len()).enumerate() {
            let value: T = bytemuck::cast_slice(&strip[column / lanes][row..=row])[column % lanes];
            sums.iter_mut().zip(coefficients).for_each(|(sum, &coefficient)| *sum += value * coefficient);
        }
        outputs.iter().zip(&*sums).for_each(|(&output, sum)| out[output] += sum.wide());
    }
}

/// The square of a value up to 1, or a little more where that would be near the subnormals, which are slow.
#[inline(always)]
fn squared<S: Simd, T: Real>(value: Pack<S, T>) -> Pack<S, T> {
    value.mul_add(value, value.constant(1e-20))
}

/// Adds each register of sums, across its lanes and in float64, to its row's output. Rows are `stride` apart.
#[inline(always)]
fn flush<S: Simd, T: Real>(simd: S, sums: &Strip<S, T>, outputs: &[usize], out: &mut [f64], stride: usize) {
    for (sums, out) in sums.chunks_exact(outputs.len()).zip(out.chunks_mut(MR * stride)) {
        for (row, out) in out.chunks_exact_mut(stride).enumerate().take(MR) {
            for (sums, &output) in sums.iter().zip(outputs) {
                out[output] += Pack::<S, T>::new(simd, sums[row]).total();
            }
        }
    }
}
