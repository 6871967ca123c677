//! The rows that shrinking has taken out of the updates, and how they come back.
//!
//! A wrong guess costs time, never the answer: every row is back before the certificate is asked.

use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::status::Stop;
use crate::tuning::solver::{
    CACHE_READ_COST, USUAL_CACHED_VALUES, USUAL_WORKING_SET, WORTH_RELOADING_DEVICES,
};

/// Shrunk rows come back once the gap has fallen to this share of what it was when the first of them left, so that
/// the solution of a wrong guess is not polished.
const GAP_SHARE_FOR_RETURN: f64 = 0.005;

#[derive(Default)]
pub struct ShrunkRows {
    batches: Vec<Batch>,
    /// The gap when the first batch left.
    first_gap: f64,
    /// The terms of the updates since the active rows last changed.
    terms_since_change: usize,
}

/// Rows that left together. Their kernel sums lack every change of a coefficient since then.
struct Batch {
    rows: Vec<u32>,
    /// For each output, the coefficients that the rows that stayed had then. No other can have changed.
    coefficients: Vec<Vec<Term>>,
}

impl ShrunkRows {
    pub fn record_update(&mut self, n_terms: usize) {
        self.terms_since_change += n_terms;
    }

    /// `is_finished` says that the active members need no more rounds.
    pub fn should_return(&self, gap: f64, is_finished: bool) -> bool {
        !self.batches.is_empty() && (is_finished || gap < GAP_SHARE_FOR_RETURN * self.first_gap)
    }

    /// Whether it pays to take `n_leaving` of the `n_active` members out.
    pub fn is_worth_shrinking(&self, sums: &KernelSums<'_>, n_active: usize, n_leaving: usize) -> bool {
        if sums.is_on_devices {
            // It empties the queue of updates, and moves every active gradient twice.
            let saved_work = (n_leaving * USUAL_WORKING_SET.start()) as f64 * sums.matrix.cost();
            return 2 * n_leaving > n_active && saved_work > WORTH_RELOADING_DEVICES;
        }
        if !sums.matrix.caches_columns() {
            // Each batch stores the coefficients of the rows that stay, so small ones wait.
            return 8 * n_leaving > n_active;
        }
        // A change of rows empties the cache, and the rows that left must compute its columns again to come back.
        // So wait until updating those rows has cost as much, or until the columns are too many to cache.
        let rows = sums.active_rows();
        let n_support = rows.iter().filter(|&&row| sums.is_support_vector(row)).count();
        let n_cached_values = n_support * rows.len();
        let wasted_so_far = CACHE_READ_COST * (self.terms_since_change * n_leaving) as f64;
        let cost_of_refill = n_cached_values as f64 * sums.matrix.cost();
        4 * n_leaving > n_active && (wasted_so_far > cost_of_refill || n_cached_values > USUAL_CACHED_VALUES)
    }

    /// Takes every active row out of the updates but those that are `staying`, which ascend.
    pub fn keep_only(&mut self, staying: Vec<u32>, sums: &mut KernelSums<'_>, gap: f64) {
        if self.batches.is_empty() {
            self.first_gap = gap;
        }
        self.batches.push(Batch {
            rows: difference(sums.active_rows(), &staying),
            coefficients: (0..sums.n_outputs).map(|output| sums.coefficients_of(&staying, output)).collect(),
        });
        sums.set_active(staying);
        self.terms_since_change = 0;
    }

    /// Brings every row up to date, with one product for each batch over the coefficients that have changed since.
    pub fn bring_back(self, sums: &mut KernelSums<'_>) -> Result<(), Stop> {
        for batch in self.batches {
            sums.monitor.check_time(true)?;
            sums.set_active(batch.rows);
            for (output, coefficients) in batch.coefficients.into_iter().enumerate() {
                sums.catch_up(output, coefficients)?;
            }
        }
        sums.set_active(sums.all_rows());
        Ok(())
    }
}

/// The rows of `all` that are not in `some`. Both ascend, and `some` is part of `all`.
fn difference(all: &[u32], some: &[u32]) -> Vec<u32> {
    // Every row is written, and only the count decides whether it is kept. A branch here could not be predicted.
    let mut others = vec![0; all.len()];
    let mut n_others = 0;
    let mut n_matched = 0;
    for &row in all {
        let is_in_some = some.get(n_matched) == Some(&row);
        others[n_others] = row;
        n_matched += usize::from(is_in_some);
        n_others += usize::from(!is_in_some);
    }
    others.truncate(n_others);
    others
}
