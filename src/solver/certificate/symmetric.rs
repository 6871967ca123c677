//! The certificate's float64 product. Most of its rows are free variables, which are its columns too, so it
//! computes each value among those once.

use std::ops::Range;

use crate::error::Error;
use crate::matrix::{KernelRows, LONGEST_DOUBLE_SUM};
use crate::numeric::double_double::CompensatedSum;
use crate::numeric::simd::{Precision, Values, sum_over, vectorised};
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::status::Stop;
use crate::solver::timeline::Stage;
use crate::threads;
use crate::tuning::solver::{LEAST_ROWS_TO_MIRROR, MIRRORED_TILE_ROWS, NARROWEST_MIRRORED_BAND};

/// The sums of these terms at these rows. Both ascend.
pub fn double_product(sums: &mut KernelSums<'_>, rows: &[u32], terms: &[Term]) -> Result<Vec<f64>, Stop> {
    let can_mirror = sums.matrix.features().is_none() && sums.matrix.at_columns(&[]).is_some();
    if rows.len() < LEAST_ROWS_TO_MIRROR || !can_mirror {
        return sums.double_product(&sums.samples_of(rows), terms);
    }
    // A row's second term, if it has one, goes with the others.
    let mut shared_terms: Vec<Term> = Vec::new();
    let mut other_terms = Vec::new();
    for &(row, coefficient) in terms {
        let is_first = shared_terms.last().is_none_or(|&(last, _)| last != row);
        let is_shared = is_first && rows.binary_search(&row).is_ok();
        if is_shared { &mut shared_terms } else { &mut other_terms }.push((row, coefficient));
    }
    let position_in_shared = |row: &u32| shared_terms.binary_search_by_key(row, |&(row, _)| row).ok();
    let other_rows: Vec<u32> = rows.iter().copied().filter(|row| position_in_shared(row).is_none()).collect();

    let among_shared = symmetric_product(sums, &shared_terms)?;
    let mut at_other_rows = sums.double_product(&sums.samples_of(&other_rows), &shared_terms)?.into_iter();
    let of_other_terms = sums.double_product(&sums.samples_of(rows), &other_terms)?;
    let total = |(row, of_other_terms): (&u32, f64)| match position_in_shared(row) {
        Some(position) => among_shared[position] + of_other_terms,
        None => at_other_rows.next().expect("each other row has a sum") + of_other_terms,
    };
    Ok(rows.iter().zip(of_other_terms).map(total).collect())
}

/// The sums of these terms at their own rows, from the tiles on and above the diagonal.
fn symmetric_product(sums: &mut KernelSums<'_>, terms: &[Term]) -> Result<Vec<f64>, Stop> {
    let start = sums.timeline.mark();
    let (samples, coefficients) = sums.split_terms(terms);
    let size = terms.len();
    // Wide samples need more columns to repay fetching the rows. A wide band computes more values twice.
    let max_width = (sums.matrix.cost() as usize).clamp(2 * NARROWEST_MIRRORED_BAND, LONGEST_DOUBLE_SUM);
    let width =
        (size / 8).min(max_width).next_multiple_of(NARROWEST_MIRRORED_BAND).max(NARROWEST_MIRRORED_BAND);
    let mut totals = vec![CompensatedSum::default(); size];
    for first_column in (0..size).step_by(width) {
        sums.check_in()?;
        let columns = first_column..size.min(first_column + width);
        let matrix = sums.matrix.at_columns(&samples[columns.clone()]).expect("the matrix gives rows");
        let band = Band {
            matrix: &*matrix,
            samples: &samples,
            coefficients: &coefficients,
            columns: columns.clone(),
        };
        let tasks =
            totals[..columns.end].chunks_mut(LONGEST_DOUBLE_SUM).zip((0..).step_by(LONGEST_DOUBLE_SUM));
        let work = sums.work(columns.end, columns.len(), Precision::Double).multiply_adds;
        for column_sums in
            threads::map(tasks, work, |(totals, first_row)| band.add_to_rows(first_row, totals))
        {
            totals[columns.clone()].iter_mut().zip(column_sums?).for_each(|(total, sum)| total.add(sum));
        }
    }
    let work = sums.work(size, size / 2, Precision::Double);
    sums.timeline.share_stage(Stage::Product, start, work);
    Ok(totals.into_iter().map(|total| total.total().high).collect())
}

/// Some neighbouring columns of a symmetric matrix.
struct Band<'a> {
    matrix: &'a dyn KernelRows,
    samples: &'a [u32],
    coefficients: &'a [f64],
    columns: Range<usize>,
}

impl Band<'_> {
    /// Adds the band's terms to the totals of the rows from `first_row` on. Returns what those rows add to the band's own,
    /// if they lie above it.
    fn add_to_rows(&self, first_row: usize, totals: &mut [CompensatedSum]) -> Result<Vec<f64>, Error> {
        let width = self.columns.len();
        let mut tile = vec![0.0; MIRRORED_TILE_ROWS.min(totals.len()) * width];
        let mut column_sums = vec![0.0; width];
        for (totals, first_row) in
            totals.chunks_mut(MIRRORED_TILE_ROWS).zip((first_row..).step_by(MIRRORED_TILE_ROWS))
        {
            self.matrix.write(
                &self.samples[first_row..][..totals.len()],
                Values::Double(&mut tile),
                width,
            )?;
            vectorised(
                #[inline(always)]
                || {
                    for ((row, total), values) in (first_row..).zip(totals).zip(tile.chunks_exact(width)) {
                        total.add(sum_over(&self.coefficients[self.columns.clone()], values, |a, b| a * b));
                        if row < self.columns.start {
                            let coefficient = self.coefficients[row];
                            column_sums
                                .iter_mut()
                                .zip(values)
                                .for_each(|(sum, value)| *sum += coefficient * value);
                        }
                    }
                },
            );
        }
        Ok(column_sums)
    }
}
