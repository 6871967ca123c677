//! One task: some rows against all the panels.

use std::cell::RefCell;

use pulp::{Simd, WithSimd};

use super::micro_kernel::{self, Strip};
use super::{PANEL_BYTES, Panel, ROWS, formula};
use crate::backend::space::{Layout, Tiled};
use crate::backend::{Expansion, Operand, Side};
use crate::data::Csr;
use crate::simd::{Aligned, Pack, Real, sum_over};

pub struct Sweep<'a, T> {
    pub space: &'a Tiled,
    pub rows: Side<'a>,
    pub columns: &'a Operand<'a>,
    pub panels: &'a [Panel<T>],
    pub sink: Sink<'a, T>,
}

pub enum Sink<'a, T> {
    Block { out: &'a mut [T], stride: usize },
    Product { out: &'a mut [f64], expansion: &'a Expansion },
}

/// A lane adds up this many values before its sum moves to float64, which bounds the rounding error.
const RUN: usize = 32;

/// Each thread's buffers, kept because fresh pages cost more than a small task. Either precision uses them.
#[derive(Default)]
struct Scratch {
    rows: Aligned<f64>,
    strip: Aligned<f64>,
    sums: Aligned<f64>,
    /// These two hold the sparse panel, and are all zeros between uses.
    lines: Aligned<f64>,
    slots: Vec<u32>,
}

impl<T: Real> Sweep<'_, T> {
    pub fn run(self) {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        SCRATCH.with_borrow_mut(|scratch| pulp::Arch::new().dispatch(Task(self, scratch)));
    }

    /// Centres and rounds the rows. Dense ones are padded to whole strips; sparse ones come with their features.
    #[inline(always)]
    fn stage<'s>(&self, buffer: &'s mut Aligned<f64>) -> (&'s [T], Vec<u32>, Vec<usize>) {
        let (Side { operand, indices }, centre) = (self.rows, &self.space.centre);
        if matches!(self.space.layout, Layout::Dense) {
            let staged = buffer.lend(indices.len().next_multiple_of(ROWS) * centre.len());
            for (&row, out) in indices.iter().zip(staged.chunks_exact_mut(centre.len().max(1))) {
                operand.samples.row(row as usize).centred_into(centre, out);
            }
            staged[indices.len() * centre.len()..].fill(T::zero());
            return (staged, Vec::new(), Vec::new());
        }
        let total = indices.iter().map(|&row| operand.sparse.entries(row as usize).0.len()).sum();
        let (staged, mut all, mut starts) = (buffer.lend(total), Vec::with_capacity(total), vec![0]);
        for &row in indices {
            let (features, values) = operand.sparse.entries(row as usize);
            staged[all.len()..].iter_mut().zip(values).for_each(|(to, &from)| *to = T::of(from));
            all.extend_from_slice(features);
            starts.push(all.len());
        }
        starts.resize(indices.len().next_multiple_of(ROWS) + 1, total);
        (staged, all, starts)
    }
}

struct Task<'a, 's, T>(Sweep<'a, T>, &'s mut Scratch);

impl<T: Real> WithSimd for Task<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(mut sweep, scratch) = self;
        let (lanes, depth, n_rows) =
            (Pack::<S, T>::LANES, sweep.space.centre.len(), sweep.rows.indices.len());
        let is_dense = matches!(sweep.space.layout, Layout::Dense);
        let (values, features, starts) = sweep.stage(&mut scratch.rows);
        let mut half_norms = vec![[T::zero(); ROWS]; n_rows.div_ceil(ROWS)];
        for (half_norm, &row) in half_norms.as_flattened_mut().iter_mut().zip(sweep.rows.indices) {
            *half_norm = T::of(sweep.rows.operand.half_norms[row as usize]);
        }
        let strip = Pack::<S, T>::view_mut(scratch.strip.lend(ROWS * Panel::<T>::FULL)).as_chunks_mut().0;
        let (formula, run) = (
            formula::Constants::new(sweep.space.formula),
            (RUN * lanes * size_of::<T>() / PANEL_BYTES).max(1),
        );

        for panels in sweep.panels.chunk_by(|a, b| a.part == b.part).flat_map(|part| part.chunks(run)) {
            let n_outputs = panels[0].coefficients.len() / panels[0].width();
            let sums = scratch.sums.lend::<T>(half_norms.len() * n_outputs * ROWS * lanes);
            sums.fill(T::zero());
            for panel in panels {
                let lines = if is_dense {
                    &mut []
                } else {
                    scatter(panel, &sweep.columns.sparse, depth, &mut scratch.slots, &mut scratch.lines)
                };
                for (group, half_norms) in half_norms.iter().enumerate() {
                    let across = panel.width() / lanes;
                    if is_dense {
                        let rows = &values[group * ROWS * depth..][..ROWS * depth];
                        micro_kernel::dense(simd, rows, &panel.features, &mut strip[..across]);
                    } else {
                        for (row, span) in starts[group * ROWS..][..=ROWS].windows(2).enumerate() {
                            let entries = (&features[span[0]..span[1]], &values[span[0]..span[1]]);
                            micro_kernel::sparse(simd, entries, (&scratch.slots, lines), row, strip);
                        }
                    }
                    let strip = &mut strip[..across];
                    formula.apply(simd, half_norms, &panel.half_norms, strip);
                    if let Sink::Block { out, stride } = &mut sweep.sink {
                        let height = ROWS.min(n_rows - group * ROWS);
                        store::<S, T>(
                            strip,
                            (height, panel.columns.len()),
                            &mut out[group * ROWS * *stride + panel.first..],
                            *stride,
                        );
                    } else {
                        let sums = Pack::<S, T>::view_mut(sums).as_chunks_mut().0;
                        accumulate(
                            simd,
                            strip,
                            &panel.coefficients,
                            &mut sums[group * n_outputs..][..n_outputs],
                        );
                    }
                }
                if !is_dense {
                    clear(panel, &sweep.columns.sparse, &mut scratch.slots, lines);
                }
            }
            if let Sink::Product { out, expansion } = &mut sweep.sink {
                let outputs = &expansion.parts[panels[0].part].outputs;
                for (row, out) in out.chunks_exact_mut(expansion.n_outputs).enumerate() {
                    for (at, &output) in outputs.iter().enumerate() {
                        let sum =
                            &sums[((row / ROWS * n_outputs + at) * ROWS + row % ROWS) * lanes..][..lanes];
                        out[output] += sum_over(sum, sum, |lane, _| lane.wide());
                    }
                }
            }
        }
    }
}

/// Gives each feature that the panel has a line, and spreads the columns' values over those lines.
#[inline(always)]
fn scatter<'s, T: Real>(
    panel: &Panel<T>,
    csr: &Csr,
    n_features: usize,
    slots: &mut Vec<u32>,
    lines: &'s mut Aligned<f64>,
) -> &'s mut [T] {
    slots.resize(slots.len().max(n_features), 0);
    let non_zeros: usize = panel.columns.iter().map(|&column| csr.entries(column as usize).0.len()).sum();
    let (lines, mut used) = (lines.lend((1 + non_zeros.min(n_features)) * Panel::<T>::FULL), 0);
    for (lane, &column) in panel.columns.iter().enumerate() {
        let (features, values) = csr.entries(column as usize);
        for (&feature, &value) in features.iter().zip(values) {
            let slot = &mut slots[feature as usize];
            used += u32::from(*slot == 0);
            *slot = std::hint::select_unpredictable(*slot == 0, used, *slot);
            lines[*slot as usize * Panel::<T>::FULL + lane] = T::of(value);
        }
    }
    &mut lines[..(1 + used as usize) * Panel::<T>::FULL]
}

#[inline(always)]
fn clear<T: Real>(panel: &Panel<T>, csr: &Csr, slots: &mut [u32], lines: &mut [T]) {
    lines.fill(T::zero());
    for &column in &panel.columns {
        csr.entries(column as usize).0.iter().for_each(|&feature| slots[feature as usize] = 0);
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
