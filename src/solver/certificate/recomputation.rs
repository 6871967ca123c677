//! Computes kernel sums again from a candidate's own coefficients, and compares them with the old ones.

use super::candidate::Entry;
use super::symmetric;
use crate::numeric::double_double::{CompensatedSum, DoubleDouble};
use crate::numeric::simd::Precision;
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::status::Stop;

/// A bound below this share of the tolerance is not worth improving.
const NEGLIGIBLE: f64 = 1e-4;
/// A row whose float64 bound is above this share of the tolerance is computed in double-double.
const COARSEST_DOUBLE: f64 = 0.1;

pub struct Recomputation {
    /// For each output, the non-zero coefficients. A row whose variables add up to no float64 has two terms.
    terms: Vec<Vec<Term>>,
    /// The most terms, and the greatest mass, that any output has. [`KernelSums`] defines the mass.
    n_terms: usize,
    pub mass: f64,
    /// The mass of the difference between these coefficients and the solver's.
    pub mass_of_difference: f64,
}

impl Recomputation {
    /// `support` holds the entries that are not zero.
    pub fn new(support: &[Entry], sums: &KernelSums<'_>) -> Self {
        let place = |entry: &Entry| entry.row as usize * sums.n_outputs + entry.output as usize;
        let mut values: Vec<(usize, f64)> = support.iter().map(|entry| (place(entry), entry.beta)).collect();
        values.sort_by_key(|&(place, _)| place);

        let mut terms = vec![Vec::new(); sums.n_outputs];
        let mut differences = sums.coefficients.clone();
        for shared in values.chunk_by(|a, b| a.0 == b.0) {
            let place = shared[0].0;
            let mut total = CompensatedSum::default();
            shared.iter().for_each(|&(_, value)| total.add(value));
            let DoubleDouble { high, low } = total.total();
            let parts = [high, low].into_iter().filter(|&part| part != 0.0);
            terms[place % sums.n_outputs].extend(parts.map(|part| ((place / sums.n_outputs) as u32, part)));
            differences[place] = (high - differences[place]).abs() + low.abs();
        }
        let differing = differences.iter().enumerate().filter(|&(_, &difference)| difference != 0.0);
        let mass_of_difference = differing
            .map(|(place, difference)| difference.abs() * sums.rounding[place / sums.n_outputs].scale)
            .sum();
        Self {
            n_terms: terms.iter().map(Vec::len).max().unwrap_or(0),
            mass: terms.iter().map(|terms| sums.mass(terms)).fold(0.0, f64::max),
            terms,
            mass_of_difference,
        }
    }

    /// Whether computing a row again would narrow its bound enough to matter.
    pub fn would_improve(&self, row: u32, tolerance: f64, sums: &KernelSums<'_>) -> bool {
        let attainable = if self.needs_double_double(row, tolerance, sums) {
            sums.precise_bound(row, self.n_terms, self.mass)
        } else {
            sums.double_bound(row, self.n_terms, self.mass)
        };
        sums.bounds[row as usize] > (NEGLIGIBLE * tolerance).max(2.0 * attainable)
    }

    /// Replaces the sums and bounds of these rows. Returns the largest change of a sum, as a multiple of what its
    /// old and new bounds allow.
    pub fn recompute(
        &self,
        mut rows: Vec<u32>,
        tolerance: f64,
        sums: &mut KernelSums<'_>,
    ) -> Result<f64, Stop> {
        rows.sort_unstable();
        rows.dedup();
        let (precise, plain): (Vec<u32>, Vec<u32>) =
            rows.into_iter().partition(|&row| self.needs_double_double(row, tolerance, sums));
        let mut error_over_bound = 0.0f64;
        for (rows, is_precise) in [(plain, false), (precise, true)] {
            if rows.is_empty() {
                continue;
            }
            let samples = sums.samples_of(&rows);
            let mut fresh = Vec::new();
            for terms in &self.terms {
                let product = if is_precise {
                    sums.precise_product(&samples, terms)?
                } else {
                    symmetric::double_product(sums, &rows, terms)?
                };
                fresh.push(product);
            }
            for (at, &row) in rows.iter().enumerate() {
                let row_sums = fresh.iter().map(|product| product[at]);
                error_over_bound = error_over_bound.max(self.replace(row, row_sums, is_precise, sums));
            }
        }
        Ok(error_over_bound)
    }

    fn needs_double_double(&self, row: u32, tolerance: f64, sums: &KernelSums<'_>) -> bool {
        // Nu-SVC's tolerance is not positive if it has no margin, and no precision would give it one.
        tolerance > 0.0 && sums.double_bound(row, self.n_terms, self.mass) > COARSEST_DOUBLE * tolerance
    }

    /// Stores a row's fresh sums, and returns their largest change as a multiple of what the bounds allow.
    fn replace(
        &self,
        row: u32,
        fresh: impl Iterator<Item = f64> + Clone,
        is_precise: bool,
        sums: &mut KernelSums<'_>,
    ) -> f64 {
        let new_bound = if is_precise {
            let largest = fresh.clone().fold(0.0, |largest, sum| sum.abs().max(largest));
            sums.precise_bound(row, self.n_terms, self.mass) + Precision::Double.roundoff() * largest
        } else {
            sums.double_bound(row, self.n_terms, self.mass)
        };
        let old_bound = std::mem::replace(&mut sums.bounds[row as usize], new_bound);

        // The last term covers underflow, in a kernel value or in a coefficient.
        let allowed = old_bound + new_bound + 1e-20 * (1.0 + self.mass);
        let mut error_over_bound = 0.0f64;
        for (sum, fresh) in sums.sums[row as usize * sums.n_outputs..].iter_mut().zip(fresh) {
            let change = (fresh - std::mem::replace(sum, fresh)).abs();
            if allowed.is_finite() && fresh.is_finite() {
                error_over_bound =
                    if change.is_nan() { f64::INFINITY } else { error_over_bound.max(change / allowed) };
            }
        }
        error_over_bound
    }
}
