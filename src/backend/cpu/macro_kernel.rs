//! One task: some rows against all the panels.

use std::cell::RefCell;

use pulp::{Simd, WithSimd};

use super::binary::{self, Binary};
use super::dense::Dense;
use super::formula::Constants;
use super::scatter::Table;
use super::sparse::Sparse;
use super::{PANEL_BYTES, Panel, ROWS, Strip};
use crate::backend::layout::{DotProductKernel, Layout};
use crate::backend::{Expansion, PreparedSamples, RowSubset};
use crate::cancel;
use crate::numeric::simd::{Aligned, Pack, Real};

pub struct Sweep<'a, T> {
    pub space: &'a DotProductKernel,
    pub rows: RowSubset<'a>,
    pub columns: &'a PreparedSamples<'a>,
    pub panels: &'a [Panel<T>],
    pub sink: Sink<'a, T>,
}

pub enum Sink<'a, T> {
    Block { out: &'a mut [T], stride: usize },
    Product { out: &'a mut [f64], expansion: &'a Expansion },
}

/// A lane adds up this many values before its sum moves to float64, which bounds the rounding error.
const RUN: usize = 32;
/// So many runs of panels take at most some tens of milliseconds. After them a task looks for cancellation.
const RUNS_BETWEEN_CHECKS: usize = 32;

/// Each thread's buffers, kept because fresh pages cost more than a small task. Either precision uses them.
#[derive(Default)]
struct Scratch {
    rows: Aligned<f64>,
    strip: Aligned<f64>,
    sums: Aligned<f64>,
    table: Table,
}

/// A task's rows, ready for their micro-kernel.
enum Staged<'a, T> {
    Dense(Dense<'a, T>),
    Sparse(Sparse<'a, T>),
    Binary(Binary<'a>),
}

impl<T: Real> Sweep<'_, T> {
    pub fn run(self) {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        SCRATCH.with_borrow_mut(|scratch| pulp::Arch::new().dispatch(Task(self, scratch)));
    }
}

struct Task<'a, 's, T>(Sweep<'a, T>, &'s mut Scratch);

impl<T: Real> WithSimd for Task<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(Sweep { space, rows, columns, panels, mut sink }, scratch) = self;
        let staged = match space.layout {
            Layout::Dense => Staged::Dense(Dense::new(rows, space, &mut scratch.rows)),
            _ if rows.operand.is_binary && columns.is_binary => Staged::Binary(Binary::new(rows)),
            _ => Staged::Sparse(Sparse::new(rows, &mut scratch.rows)),
        };
        let mut half_norms = vec![[T::zero(); ROWS]; rows.indices.len().div_ceil(ROWS)];
        for (half_norm, &row) in half_norms.as_flattened_mut().iter_mut().zip(rows.indices) {
            *half_norm = T::of(rows.operand.half_norms[row as usize]);
        }
        let (lanes, formula, sparse) =
            (Pack::<S, T>::LANES, Constants::new(space.formula), (columns.sparse(), space.centre.len()));
        let full = Pack::<S, T>::view_mut(scratch.strip.lend(ROWS * Panel::<T>::FULL)).as_chunks_mut().0;

        let run = (RUN * lanes / Panel::<T>::FULL).max(1);
        let runs = panels.chunk_by(|a, b| a.part == b.part).flat_map(|part| part.chunks(run));
        for (index, panels) in runs.enumerate() {
            if index % RUNS_BETWEEN_CHECKS == RUNS_BETWEEN_CHECKS - 1 && cancel::is_cancelled() {
                return;
            }
            let n_outputs = panels[0].coefficients.len() / panels[0].width();
            let sums = scratch.sums.lend::<T>(half_norms.len() * n_outputs * ROWS * lanes);
            sums.fill(T::zero());
            let sums = Pack::<S, T>::view_mut(sums).as_chunks_mut().0;
            for panel in panels {
                let (table, across) = (&mut scratch.table, panel.width() / lanes);
                match staged {
                    Staged::Dense(_) => {}
                    Staged::Sparse(_) => table.fill(sparse, &panel.columns, Panel::<T>::FULL, T::of),
                    Staged::Binary(_) => table.fill(sparse, &panel.columns, binary::WIDTH, |_| 1u8),
                }
                for (group, half_norms) in half_norms.iter().enumerate() {
                    match &staged {
                        Staged::Dense(rows) => rows.dots(simd, group, panel, &mut full[..across]),
                        Staged::Sparse(rows) => rows.dots(simd, group, table, full),
                        Staged::Binary(rows) => rows.dots::<S, T>(simd, group, table, &mut full[..across]),
                    }
                    let strip = &mut full[..across];
                    formula.apply(simd, half_norms, &panel.half_norms, strip);
                    if let Sink::Block { out, stride } = &mut sink {
                        let shape = (ROWS.min(rows.indices.len() - group * ROWS), panel.columns.len());
                        store::<S, T>(
                            strip,
                            shape,
                            &mut out[group * ROWS * *stride + panel.first..],
                            *stride,
                        );
                    } else {
                        accumulate(
                            simd,
                            strip,
                            &panel.coefficients,
                            &mut sums[group * n_outputs..][..n_outputs],
                        );
                    }
                }
                match staged {
                    Staged::Dense(_) => {}
                    Staged::Sparse(_) => table.clear(sparse, &panel.columns, PANEL_BYTES),
                    Staged::Binary(_) => table.clear(sparse, &panel.columns, binary::WIDTH),
                }
            }
            if let Sink::Product { out, expansion } = &mut sink {
                flush::<S, T>(simd, sums, &expansion.parts[panels[0].part].outputs, out, expansion.n_outputs);
            }
        }
    }
}

/// Adds each register of sums, across its lanes and in float64, to its row's output.
#[inline(always)]
fn flush<S: Simd, T: Real>(simd: S, sums: &Strip<S, T>, outputs: &[usize], out: &mut [f64], stride: usize) {
    for (sums, out) in sums.chunks_exact(outputs.len()).zip(out.chunks_mut(ROWS * stride)) {
        for (row, out) in out.chunks_exact_mut(stride).enumerate().take(ROWS) {
            for (sums, &output) in sums.iter().zip(outputs) {
                out[output] += Pack::<S, T>::new(simd, sums[row]).total();
            }
        }
    }
}

#[inline(always)]
fn store<S: Simd, T: Real>(
    strip: &Strip<S, T>,
    (height, width): (usize, usize),
    out: &mut [T],
    stride: usize,
) {
    let lanes = Pack::<S, T>::LANES;
    for row in 0..height {
        let mut pieces = out[row * stride..][..width].chunks_exact_mut(lanes);
        for (out, registers) in pieces.by_ref().zip(strip) {
            out.copy_from_slice(bytemuck::cast_slice(&registers[row..=row]));
        }
        for (lane, out) in pieces.into_remainder().iter_mut().enumerate() {
            *out = bytemuck::cast_slice(&strip[width / lanes][row..=row])[lane];
        }
    }
}

/// `sums` has a register for each output and row.
#[inline(always)]
fn accumulate<S: Simd, T: Real>(simd: S, strip: &Strip<S, T>, coefficients: &[T], sums: &mut Strip<S, T>) {
    for (sums, coefficients) in
        sums.iter_mut().zip(Pack::<S, T>::view(coefficients).chunks_exact(strip.len()))
    {
        let mut partial = [Pack::splat(simd, T::zero()); ROWS];
        for (values, &coefficient) in strip.iter().zip(coefficients) {
            for (partial, &value) in partial.iter_mut().zip(values) {
                *partial = Pack::new(simd, value).mul_add(Pack::new(simd, coefficient), *partial);
            }
        }
        for (sum, &partial) in sums.iter_mut().zip(&partial) {
            *sum = (Pack::new(simd, *sum) + partial).raw;
        }
    }
}
