//! The certificate's four steps.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::candidate::{Candidate, Entry, Verdict};
use super::extremes::GroupExtremes;
use super::recomputation::Recomputation;
use crate::numeric::simd::Precision;
use crate::solver::feasibility::GroupSum;
use crate::solver::kernel_sums::KernelSums;
use crate::solver::status::Stop;

/// The relative error that the reported objective may have.
const OBJECTIVE_ERROR: f64 = 1e-5;
/// The rows that are computed again only to test their bounds. The CPU computes six at a time, so fewer would cost no less.
const PROBES: usize = 6;
/// Rounding errors that all fall one way, as in a row of equal values, can exceed a float32 bound by up to this
/// factor. More than that is the device's fault.
const MOST_FROM_ROUNDING: f64 = 32.0;

/// The certificate of one problem, which may judge several candidates as the solver goes on.
pub struct Certificate {
    tol: f64,
    candidates_judged: u64,
    /// Whether a kernel sum was found outside its error bound.
    pub found_bound_broken: bool,
}

impl Certificate {
    pub fn new(tol: f64) -> Self {
        Self { tol, candidates_judged: 0, found_bound_broken: false }
    }

    /// Judges a candidate, and leaves the kernel sums that it computed in `sums`. No row may be shrunk.
    pub fn judge(
        &mut self,
        candidate: &Candidate<'_, impl Iterator<Item = Entry> + Clone>,
        sums: &mut KernelSums<'_>,
    ) -> Result<Verdict, Stop> {
        self.candidates_judged += 1;
        let entries = || candidate.entries.clone();
        let n_groups = candidate.group_sums.len();

        // Step 1: feasibility.
        let (support, is_within_bounds) = support_and_bounds(entries());
        let is_feasible = is_within_bounds && meets_sums(&support, candidate.group_sums);

        // The sums follow the solver's own coefficients, which may be a rounding away from the candidate's.
        let recomputation = Recomputation::new(&support, sums);
        sums.charge_pending();
        sums.widen_bounds(recomputation.mass_of_difference);
        let rescaling =
            if candidate.is_rescaled { Precision::Double.roundoff() * recomputation.mass } else { 0.0 };

        // Step 2: fresh sums for the rows that could hold an extreme.
        let old_extremes = GroupExtremes::of(n_groups, entries(), sums, rescaling);
        let old_tolerance = old_extremes.tolerance(self.tol, candidate.unit);
        let contenders = old_extremes.contenders(entries(), sums, rescaling);
        let mut rows: Vec<u32> = contenders.iter().map(|entry| entry.row).collect();
        rows.extend(rows_for_objective(&support, sums));
        rows.retain(|&row| recomputation.would_improve(row, old_tolerance, sums));
        rows.extend(self.probes(sums));
        let error_over_bound = recomputation.recompute(rows, old_tolerance, sums)?;

        // Step 3: the fresh sums test the old bounds.
        let extremes = if error_over_bound <= 1.0 {
            // True gradients lie within the old bounds, so only the contenders can be extreme.
            GroupExtremes::of(n_groups, contenders.into_iter(), sums, rescaling)
        } else {
            self.found_bound_broken = true;
            if error_over_bound > MOST_FROM_ROUNDING {
                sums.matrix.distrust_device()?;
            }
            recomputation.recompute(sums.all_rows(), old_tolerance, sums)?;
            GroupExtremes::of(n_groups, entries(), sums, rescaling)
        };

        // Step 4: the gap, and the most that it can be.
        let gap = extremes.gap();
        let tolerance = extremes.tolerance(self.tol, candidate.unit);
        let mut gap_bound = extremes.gap_bound();
        if gap <= tolerance && gap_bound > tolerance {
            gap_bound = GroupExtremes::gap_bound_of_pairs(n_groups, entries(), sums, rescaling);
        }
        // The fresh sums are the candidate's, and the solver goes on from its own coefficients.
        sums.widen_bounds(recomputation.mass_of_difference);
        Ok(Verdict { is_feasible, gap, gap_bound, tolerance })
    }

    /// A random row from each stretch of rows. On a GPU, no stretch is longer than a task.
    fn probes(&self, sums: &KernelSums<'_>) -> Vec<u32> {
        let n_rows = sums.n_rows();
        let stretch = n_rows.div_ceil(PROBES).min(sums.matrix.rows_per_task().unwrap_or(usize::MAX));
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.candidates_judged);
        let probe = |first: usize| random.random_range(first..n_rows.min(first + stretch)) as u32;
        (0..n_rows).step_by(stretch).map(probe).collect()
    }
}

/// The entries that are not zero, and whether all entries are within their bounds.
fn support_and_bounds(entries: impl Iterator<Item = Entry>) -> (Vec<Entry>, bool) {
    let mut support = Vec::new();
    let mut is_within_bounds = true;
    entries.for_each(|entry| {
        is_within_bounds &= (entry.lower <= entry.beta) & (entry.beta <= entry.upper);
        if entry.beta != 0.0 {
            support.push(entry);
        }
    });
    (support, is_within_bounds)
}

fn meets_sums(support: &[Entry], group_sums: &[f64]) -> bool {
    let mut groups: Vec<GroupSum> = group_sums.iter().map(|&sum| GroupSum::new(sum)).collect();
    support.iter().for_each(|entry| groups[entry.group as usize].add(entry.beta));
    // Twice what a solver allows itself, which leaves room for the rounding of merged variables.
    groups.iter().all(|group| group.shortfall().abs() <= 2.0 * group.tolerance())
}

/// The support vectors, if float32's errors in their sums would spoil the objective, and otherwise none.
///
/// With independent errors `u errorᵢ scaleⱼ` in the kernel values, that of `½ βᵀKβ` is `½ u ‖β error‖ ‖β scale‖`.
fn rows_for_objective(support: &[Entry], sums: &KernelSums<'_>) -> Vec<u32> {
    let mut objective = 0.0;
    let mut squared_length = 0.0;
    let mut squared_error = 0.0;
    for entry in support {
        let rounding = sums.rounding[entry.row as usize];
        objective += entry.beta * (sums.sum(entry.row, entry.output as usize) / 2.0 + entry.linear);
        squared_length += (entry.beta * rounding.scale).powi(2);
        squared_error += (entry.beta * rounding.error).powi(2);
    }
    let error = Precision::Single.roundoff() * squared_length.sqrt() * squared_error.sqrt() / 2.0;
    if error > OBJECTIVE_ERROR * objective.abs() {
        support.iter().map(|entry| entry.row).collect()
    } else {
        Vec::new()
    }
}
