//! The product of a symmetric kernel matrix with a vector, which computes each value once.

use super::macro_kernel::{MacroKernel, Mirror, Output};
use super::panel::Panel;
use crate::backend::dot_product::DotProductKernel;
use crate::backend::expansion::Expansion;
use crate::backend::prepared::PreparedSamples;
use crate::numeric::linalg::add_scaled;
use crate::numeric::simd::{Aligned, Real};
use crate::tuning::cpu::{MAX_PARTIAL_SUMS, MR, PANEL_BYTES};
use crate::{cancel, threads};

/// A band of rows is whole strips and whole panels, in either precision.
const BAND_ROWS: usize = MR * PANEL_BYTES / size_of::<f64>();

/// `expansion` has one coefficient for each of the samples, in their order.
pub fn symmetric_product<T: Real>(
    kernel: &DotProductKernel,
    samples: &PreparedSamples<'_>,
    expansion: &Expansion,
    work: f64,
) -> Vec<f64> {
    let part = &expansion.parts[0];
    let size = part.columns.len();
    let panels = Panel::<T>::of_expansion(kernel, samples, expansion, samples.integers::<T>().is_some());
    let panels_before = |column: usize| column.div_ceil(Panel::<T>::FULL_WIDTH);
    let mut coefficients: Vec<T> = part.coefficients.iter().map(|&coefficient| T::of(coefficient)).collect();
    coefficients.resize(size.next_multiple_of(MR), T::zero());

    // Each task takes every so many bands, so that all have equal work, and the sums do not depend on the threads.
    let n_tasks = MAX_PARTIAL_SUMS.min(size.div_ceil(BAND_ROWS));
    let partial_sums = threads::map(0..n_tasks, work, |task| {
        let mut totals = vec![0.0; size];
        let mut sums = Aligned::<T>::zeros(size);
        let bands = (task * BAND_ROWS..size).step_by(n_tasks * BAND_ROWS);
        for first in bands.take_while(|_| !cancel::is_cancelled()) {
            let end = size.min(first + BAND_ROWS);
            let mirror = Mirror { coefficients: coefficients[first..].as_chunks().0, sums: &mut sums };
            let on_diagonal = (&panels[panels_before(first)..panels_before(end)], None);
            for (panels, mirror) in [on_diagonal, (&panels[panels_before(end)..], Some(mirror))] {
                let rows = samples.subset(&part.columns[first..end]);
                let output = Output::Product { out: &mut totals[first..end], expansion };
                MacroKernel { kernel, rows, columns: samples, panels, output, mirror }.run();
            }
            for (total, sum) in totals[end..].iter_mut().zip(&mut sums[end..]) {
                *total += std::mem::replace(sum, T::zero()).wide();
            }
        }
        totals
    });
    let mut totals = vec![0.0; size];
    partial_sums.iter().for_each(|sums| add_scaled(&mut totals, 1.0, sums));
    totals
}
