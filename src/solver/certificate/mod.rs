//! The one judge of `converged`, for every solver and task.
//!
//! It takes the variables as the model will hold them, and the solver's kernel sums with their error bounds.
//!
//! 1. The variables must be within their bounds, and each group must have its sum.
//! 2. The rows that could hold an extreme gradient are computed again from those variables, in float64 or, where
//!    that is too coarse, in double-double arithmetic. So are a few others, at random.
//! 3. Each fresh sum must be within the old one's bound. If one is not, no bound is believed, and every row is
//!    computed again.
//! 4. The KKT gap, with every gradient at the worse end of its bound, must be at most the tolerance.

mod extremes;
mod recomputation;

use extremes::GroupExtremes;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use recomputation::Recomputation;

use super::kernel_sums::KernelSums;
use super::problem::{GroupSum, Unit};
use crate::error::Result;
use crate::numeric::simd::Precision;

/// The relative error that the reported objective may have.
const OBJECTIVE_ERROR: f64 = 1e-5;
/// The rows that are computed again only to test their bounds. With a strip of six, fewer would cost no less.
const PROBES: usize = 6;
/// Rounding errors that all fall one way, as in a row of equal values, can exceed a float32 bound by up to this
/// factor. More than that is the device's fault.
const MOST_FROM_ROUNDING: f64 = 32.0;

/// A variable as the model will hold it. Its gradient is its kernel sum plus `linear`.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub output: u32,
    pub group: u32,
    pub linear: f64,
    pub lower: f64,
    pub upper: f64,
    pub value: f64,
}

/// A solver's answer.
pub struct Candidate<'a, I> {
    pub entries: I,
    /// What each group must add up to.
    pub group_sums: &'a [f64],
    pub unit: Unit,
    /// The model will hold each coefficient times a factor, which rounds it once more.
    pub is_rescaled: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub is_feasible: bool,
    /// The KKT gap as computed, and the most that it can be.
    pub gap: f64,
    pub gap_bound: f64,
    /// `tol` in the problem's unit.
    pub tolerance: f64,
}

impl Verdict {
    pub fn is_optimal(&self) -> bool {
        self.is_feasible && self.gap_bound <= self.tolerance
    }
}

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

    /// Judges a candidate, and leaves the sums that it computed in `sums`, all of whose rows must be up to date.
    /// Later updates are in float64. `None` if time ran out.
    pub fn judge(
        &mut self,
        candidate: &Candidate<'_, impl Iterator<Item = Entry> + Clone>,
        sums: &mut KernelSums<'_>,
    ) -> Result<Option<Verdict>> {
        sums.precision = Precision::Double;
        sums.charge_pending();
        self.candidates_judged += 1;
        let mut support = Vec::new();
        let mut is_within_bounds = true;
        candidate.entries.clone().for_each(|entry| {
            is_within_bounds &= (entry.lower <= entry.value) & (entry.value <= entry.upper);
            if entry.value != 0.0 {
                support.push(entry);
            }
        });
        let is_feasible = is_within_bounds && meets_sums(&support, candidate.group_sums);

        let recomputation = Recomputation::new(&support, sums);
        // The sums follow the solver's own coefficients, which may be a rounding away from the candidate's.
        sums.widen_bounds(recomputation.mass_of_difference);
        let rescaling = Precision::Double.roundoff() * f64::from(candidate.is_rescaled) * recomputation.mass;

        let entries = || candidate.entries.clone();
        let n_groups = candidate.group_sums.len();
        let extremes = GroupExtremes::of(n_groups, entries(), sums, rescaling);
        let tolerance = extremes.tolerance(self.tol, candidate.unit);
        let contenders = extremes.contenders(entries(), sums, rescaling);
        let mut rows: Vec<u32> = contenders.iter().map(|entry| entry.row).collect();
        rows.extend(rows_for_objective(&support, sums));
        rows.retain(|&row| recomputation.would_improve(row, tolerance, sums));
        rows.extend(self.probes(sums));
        let Some(excess) = recomputation.run(rows, tolerance, sums)? else { return Ok(None) };

        let extremes = if excess <= 1.0 {
            // True gradients lie within the old bounds, so only the contenders can be extreme.
            GroupExtremes::of(n_groups, contenders.into_iter(), sums, rescaling)
        } else {
            self.found_bound_broken = true;
            if excess > MOST_FROM_ROUNDING {
                sums.matrix.distrust_device()?;
            }
            if recomputation.run(sums.all_rows(), tolerance, sums)?.is_none() {
                return Ok(None);
            }
            GroupExtremes::of(n_groups, entries(), sums, rescaling)
        };
        let gap = extremes.gap();
        let tolerance = extremes.tolerance(self.tol, candidate.unit);
        let mut gap_bound = extremes.gap_bound();
        if gap <= tolerance && gap_bound > tolerance {
            gap_bound = GroupExtremes::gap_bound_of_pairs(n_groups, entries(), sums, rescaling);
        }
        sums.widen_bounds(recomputation.mass_of_difference);
        Ok(Some(Verdict { is_feasible, gap, gap_bound, tolerance }))
    }

    /// A random row from each stretch of rows. On a GPU, no stretch is longer than a task.
    fn probes(&self, sums: &KernelSums<'_>) -> Vec<u32> {
        let n_rows = sums.samples.len();
        let stretch = n_rows.div_ceil(PROBES).min(sums.matrix.rows_per_task().unwrap_or(usize::MAX));
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.candidates_judged);
        let probe = |first: usize| random.random_range(first..n_rows.min(first + stretch)) as u32;
        (0..n_rows).step_by(stretch).map(probe).collect()
    }
}

fn meets_sums(support: &[Entry], group_sums: &[f64]) -> bool {
    let mut groups: Vec<GroupSum> = group_sums.iter().map(|&sum| GroupSum::new(sum)).collect();
    support.iter().for_each(|entry| groups[entry.group as usize].add(entry.value));
    // Twice what a solver allows itself, which leaves room for the rounding of merged variables.
    groups.iter().all(|group| group.missing().abs() <= 2.0 * group.negligible())
}

/// The support vectors, if float32's errors in their sums would spoil the objective, and otherwise none.
fn rows_for_objective(support: &[Entry], sums: &KernelSums<'_>) -> Vec<u32> {
    let mut objective = 0.0;
    let mut squared_length = 0.0;
    let mut squared_error = 0.0;
    for entry in support {
        let rounding = sums.rounding[entry.row as usize];
        objective += entry.value * (sums.sum(entry.row, entry.output) / 2.0 + entry.linear);
        squared_length += (entry.value * rounding.scale).powi(2);
        squared_error += (entry.value * rounding.error).powi(2);
    }
    let error = Precision::Single.roundoff() * squared_length.sqrt() * squared_error.sqrt() / 2.0;
    if error > OBJECTIVE_ERROR * objective.abs() {
        support.iter().map(|entry| entry.row).collect()
    } else {
        Vec::new()
    }
}
