//! The kernel sums `Kβ` that a solver keeps up to date, each with a bound on its rounding error.
//!
//! The *mass* of some coefficients is `Σⱼ |βⱼ| scaleⱼ`. With `u` the roundoff and [`Rounding`]'s other terms, a product
//! of `m` coefficients adds at most this to the error of row `i`:
//!
//! ```text
//! float32:        2 u errorᵢ × mass
//! float64:          u (worst_errorᵢ + min(m, 512) scaleᵢ) × mass
//! double-double:    u (worst_errorᵢ + m scaleᵢ) × mass
//! ```
//!
//! A longer float64 product goes in slices, which a few more additions join. The linear kernel's products are not sliced.

use super::monitor::Monitor;
use super::status::Stop;
use super::timeline::{Stage, Timeline, Work};
use crate::error::Result;
use crate::matrix::{KernelMatrix, LARGEST_SINGLE_SCALE, LONGEST_DOUBLE_SUM, Rounding};
use crate::numeric::double_double::{self, CompensatedSum};
use crate::numeric::simd::{Precision, Values};
use crate::tuning::cpu::DOUBLE_FACTOR;
use crate::tuning::solver::DOUBLE_DOUBLE_COST;

/// A float32 bound takes every term's error to be this many times the typical one, and all to have one sign.
/// That is no worst case, so the certificate tests it.
const SINGLE_SAFETY: f64 = 2.0;

/// A row, and its coefficient or a change of that.
pub type Term = (u32, f64);

/// A *row* is one of the problem's distinct samples, numbered from zero. It has a coefficient and a kernel sum for
/// each *output*: one in the standard QP, and one for each class in Crammer and Singer's.
pub struct KernelSums<'a> {
    pub matrix: &'a mut dyn KernelMatrix,
    pub monitor: &'a Monitor,
    pub timeline: Timeline,
    /// The precision of the updates.
    pub precision: Precision,
    pub n_outputs: usize,

    /// Each row's sample, by which the matrix knows it.
    samples: Vec<u32>,
    pub rounding: Vec<Rounding>,
    /// These two go row by row, with an entry for each output.
    pub coefficients: Vec<f64>,
    pub sums: Vec<f64>,
    /// For each row, a bound on the error of any of its sums. The active rows' bounds are complete only after
    /// [`Self::charge_pending`].
    pub bounds: Vec<f64>,

    /// The rows that updates reach, ascending, and their samples.
    active_rows: Vec<u32>,
    active_samples: Vec<u32>,
    pending: PendingError,

    /// The KKT gap to report while a long product is under way.
    pub last_gap: f64,
    /// Whether a round has been taken. See [`Monitor::is_out_of_time`].
    pub has_usable_point: bool,
    /// Whether the matrix's own shards took the active rows when they were last offered them.
    pub is_on_devices: bool,
}

/// The updates since the active rows last changed, whose errors those rows' bounds do not hold yet. Adding them up
/// here spares each round a pass over the bounds.
#[derive(Default)]
struct PendingError {
    /// The total mass of the updates in each precision.
    single_mass: f64,
    double_mass: f64,
    /// `Σ mass × additions` over the float64 updates.
    mass_times_additions: f64,
    n_updates: f64,
}

impl<'a> KernelSums<'a> {
    /// Every coefficient starts at zero, and every row active.
    pub fn new(
        matrix: &'a mut dyn KernelMatrix,
        monitor: &'a Monitor,
        samples: Vec<u32>,
        n_outputs: usize,
    ) -> Self {
        let n_rows = samples.len();
        Self {
            precision: matrix.lowest_safe_precision(),
            rounding: samples.iter().map(|&sample| matrix.rounding(sample)).collect(),
            matrix,
            monitor,
            timeline: Timeline::new(),
            n_outputs,
            coefficients: vec![0.0; n_rows * n_outputs],
            sums: vec![0.0; n_rows * n_outputs],
            bounds: vec![0.0; n_rows],
            active_rows: (0..n_rows as u32).collect(),
            active_samples: samples.clone(),
            samples,
            pending: PendingError::default(),
            last_gap: f64::INFINITY,
            has_usable_point: false,
            is_on_devices: false,
        }
    }

    pub fn n_rows(&self) -> usize {
        self.samples.len()
    }

    pub fn all_rows(&self) -> Vec<u32> {
        (0..self.n_rows() as u32).collect()
    }

    pub fn samples_of(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.samples[row as usize]).collect()
    }

    #[inline(always)]
    pub fn coefficient(&self, row: u32, output: usize) -> f64 {
        self.coefficients[row as usize * self.n_outputs + output]
    }

    #[inline(always)]
    pub fn sum(&self, row: u32, output: usize) -> f64 {
        self.sums[row as usize * self.n_outputs + output]
    }

    pub fn is_support_vector(&self, row: u32) -> bool {
        (0..self.n_outputs).any(|output| self.coefficient(row, output) != 0.0)
    }

    pub fn active_rows(&self) -> &[u32] {
        &self.active_rows
    }

    pub fn active_samples(&self) -> &[u32] {
        &self.active_samples
    }

    /// These rows' coefficients in one output.
    pub fn coefficients_of(&self, rows: &[u32], output: usize) -> Vec<Term> {
        rows.iter().map(|&row| (row, self.coefficient(row, output))).collect()
    }

    /// From now on updates reach only these rows, which ascend. The caller must later bring the others up to date.
    pub fn set_active(&mut self, rows: Vec<u32>) {
        self.charge_pending();
        self.active_samples = self.samples_of(&rows);
        self.active_rows = rows;
    }

    /// Tells the matrix that many products will be over the active rows.
    pub fn announce_active_rows(&mut self) {
        self.matrix.set_active_rows(&self.active_samples);
    }

    /// The precision for the kernel matrix of these rows.
    pub fn block_precision(&self, mut rows: impl Iterator<Item = u32>) -> Precision {
        let would_overflow = rows.any(|row| self.rounding[row as usize].scale > LARGEST_SINGLE_SCALE);
        if would_overflow { Precision::Double } else { self.precision }
    }

    pub fn check_time(&self) -> Result<(), Stop> {
        self.monitor.check_time(self.has_usable_point)
    }

    /// Computes the active rows' sums from nothing, in the precision of the updates.
    pub fn compute_active(&mut self) -> Result<(), Stop> {
        self.pending = PendingError::default();
        for &row in &self.active_rows {
            self.sums[row as usize * self.n_outputs..][..self.n_outputs].fill(0.0);
            self.bounds[row as usize] = 0.0;
        }
        for output in 0..self.n_outputs {
            let coefficients = (0..self.n_rows() as u32).map(|row| (row, self.coefficient(row, output)));
            let terms: Vec<Term> = coefficients.filter(|&(_, coefficient)| coefficient != 0.0).collect();
            self.update(output, &terms)?;
        }
        Ok(())
    }

    /// `sums += K Δβ` for one output of the active rows, where `changes` were made to that output's coefficients.
    /// If time runs out, nothing is added.
    pub fn update(&mut self, output: usize, changes: &[Term]) -> Result<(), Stop> {
        if changes.is_empty() || self.active_rows.is_empty() {
            return Ok(());
        }
        let effects = self.active_product(changes, Stage::Product)?;
        self.add_effects(output, &effects);
        self.record_update(changes, self.longest_sum(changes.len()));
        Ok(())
    }

    /// Adds to one output of each active row. [`Self::record_update`] must follow.
    pub fn add_effects(&mut self, output: usize, effects: &[f64]) {
        for (&row, effect) in self.active_rows.iter().zip(effects) {
            self.sums[row as usize * self.n_outputs + output] += effect;
        }
    }

    /// Updates one output of the active rows by how far these coefficients have changed since.
    pub fn catch_up(&mut self, output: usize, earlier: Vec<Term>) -> Result<(), Stop> {
        let change = |(row, then): Term| (row, self.coefficient(row, output) - then);
        let changes: Vec<Term> =
            earlier.into_iter().map(change).filter(|&(_, change)| change != 0.0).collect();
        self.update(output, &changes)
    }

    /// Sets the active rows' sums, where there is one output, to those that shards started from plus what they added.
    pub fn set_active_sums(&mut self, loaded: &[f64], increments: &[f64]) {
        for (&row, (loaded, increment)) in self.active_rows.iter().zip(loaded.iter().zip(increments)) {
            self.sums[row as usize] = loaded + increment;
        }
        self.pending.n_updates += 1.0;
    }

    /// Counts the rounding of an update to the active rows, whose product adds up `longest_sum` terms at a time.
    pub fn record_update(&mut self, changes: &[Term], longest_sum: usize) {
        if changes.is_empty() {
            return;
        }
        let mass = self.mass(changes);
        match self.precision {
            Precision::Single => self.pending.single_mass += mass,
            Precision::Double => {
                self.pending.double_mass += mass;
                self.pending.mass_times_additions += mass * roundings(longest_sum);
            }
        }
        self.pending.n_updates += 1.0;
    }

    /// Writes the kernel matrix of these samples, with rows `stride` apart.
    pub fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        let start = self.timeline.mark();
        let work = self.work(samples.len(), samples.len(), out.precision());
        self.matrix.block(samples, out, stride)?;
        self.timeline.share_stage(Stage::Block, start, work);
        Ok(())
    }

    /// The effects of these changes on a working set's rows. It is empty if there are no changes.
    pub fn small_product(&mut self, rows: &[u32], changes: &[Term]) -> Result<Vec<f64>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let start = self.timeline.mark();
        let samples = self.samples_of(rows);
        let (columns, coefficients) = self.split_terms(changes);
        let effects = self.matrix.small_product(&samples, &columns, &coefficients, self.precision)?;
        self.timeline.share_stage(Stage::Block, start, self.work(rows.len(), changes.len(), self.precision));
        Ok(effects)
    }

    /// The effects of these changes on the active rows. It is empty if there are no changes.
    pub fn active_product(&mut self, changes: &[Term], stage: Stage) -> Result<Vec<f64>, Stop> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let start = self.timeline.mark();
        let samples = std::mem::take(&mut self.active_samples);
        let effects = self.sliced_product(&samples, changes, self.precision);
        self.timeline.share_stage(stage, start, self.work(samples.len(), changes.len(), self.precision));
        self.active_samples = samples;
        effects
    }

    /// The sums of these terms at these samples, in float64.
    pub fn double_product(&mut self, samples: &[u32], terms: &[Term]) -> Result<Vec<f64>, Stop> {
        let start = self.timeline.mark();
        let sums = self.sliced_product(samples, terms, Precision::Double);
        self.timeline.share_stage(
            Stage::Product,
            start,
            self.work(samples.len(), terms.len(), Precision::Double),
        );
        sums
    }

    /// A long product goes in slices of its terms, so that the time limit and cancellation act within it.
    fn sliced_product(
        &mut self,
        samples: &[u32],
        terms: &[Term],
        precision: Precision,
    ) -> Result<Vec<f64>, Stop> {
        let (columns, coefficients) = self.split_terms(terms);
        let affordable =
            self.matrix.work_between_time_checks() / (samples.len().max(1) as f64 * self.matrix.cost());
        let affordable = (affordable as usize).max(64).next_multiple_of(64);
        let slice = match precision {
            _ if self.is_linear() => usize::MAX,
            Precision::Single => affordable,
            Precision::Double => affordable.min(self.matrix.terms_per_double_product()),
        };
        if terms.len() <= slice {
            return Ok(self.matrix.product(samples, &columns, &coefficients, precision)?);
        }
        let mut totals = vec![CompensatedSum::default(); samples.len()];
        for (columns, coefficients) in columns.chunks(slice).zip(coefficients.chunks(slice)) {
            self.check_in()?;
            let sums = self.matrix.product(samples, columns, coefficients, precision)?;
            totals.iter_mut().zip(sums).for_each(|(total, sum)| total.add(sum));
        }
        Ok(totals.into_iter().map(|total| total.total().high).collect())
    }

    /// The same in double-double arithmetic. Its slices are of the samples, so that no partial sum is rounded.
    pub fn precise_product(&mut self, samples: &[u32], terms: &[Term]) -> Result<Vec<f64>, Stop> {
        let (columns, coefficients) = self.split_terms(terms);
        let cost_of_sample = DOUBLE_DOUBLE_COST * terms.len().max(1) as f64 * self.matrix.cost();
        let affordable = (self.matrix.work_between_time_checks() / cost_of_sample) as usize;
        let slice = if self.is_linear() { usize::MAX } else { affordable.max(16) };
        let start = self.timeline.mark();
        let mut sums = Vec::with_capacity(samples.len());
        for samples in samples.chunks(slice) {
            self.check_in()?;
            sums.extend(self.matrix.precise_product(samples, &columns, &coefficients)?);
        }
        self.timeline.share_stage(
            Stage::Block,
            start,
            Work { n_rows: samples.len(), multiply_adds: cost_of_sample * samples.len() as f64 },
        );
        Ok(sums)
    }

    pub fn mass(&self, terms: &[Term]) -> f64 {
        terms.iter().map(|&(row, coefficient)| coefficient.abs() * self.rounding[row as usize].scale).sum()
    }

    /// The error bound of a row's [`Self::double_product`], with so many terms of this mass.
    pub fn double_bound(&self, row: u32, n_terms: usize, mass: f64) -> f64 {
        double_bound(self.rounding[row as usize], self.longest_sum(n_terms), mass)
    }

    /// The same for [`Self::precise_product`], before its result is rounded to float64.
    pub fn precise_bound(&self, row: u32, n_terms: usize, mass: f64) -> f64 {
        let Rounding { worst_error, scale, .. } = self.rounding[row as usize];
        double_double::ROUNDOFF * (worst_error + n_terms as f64 * scale) * mass
    }

    /// Widens every bound to cover a change of the coefficients, of this mass, that no update will follow.
    pub fn widen_bounds(&mut self, mass: f64) {
        if mass > 0.0 {
            for (bound, rounding) in self.bounds.iter_mut().zip(&self.rounding) {
                *bound += rounding.scale * mass;
            }
        }
    }

    /// Adds the errors of the latest updates to the active rows' bounds.
    pub fn charge_pending(&mut self) {
        let PendingError { single_mass, double_mass, mass_times_additions, n_updates } =
            std::mem::take(&mut self.pending);
        if n_updates == 0.0 {
            return;
        }
        let single_factor = SINGLE_SAFETY * Precision::Single.roundoff() * single_mass;
        for &row in &self.active_rows {
            let Rounding { error, worst_error, scale } = self.rounding[row as usize];
            let present_size = match self.n_outputs {
                1 => self.sums[row as usize].abs(),
                width => self.sums[row as usize * width..][..width].iter().map(|sum| sum.abs()).sum(),
            };
            // Each `+=` rounded the sum, which was then no farther from its present value than all updates move it.
            let largest_size = present_size + scale * (single_mass + double_mass);
            let double_roundoffs =
                worst_error * double_mass + scale * mass_times_additions + n_updates * largest_size;
            self.bounds[row as usize] +=
                error * single_factor + Precision::Double.roundoff() * double_roundoffs;
        }
    }

    /// The linear kernel's products go through the weight vector, so each slice would cost a pass over the rows.
    fn is_linear(&self) -> bool {
        self.matrix.features().is_some()
    }

    /// The most terms that a float64 product of so many adds up without compensation.
    pub fn longest_sum(&self, n_terms: usize) -> usize {
        if self.is_linear() { n_terms } else { n_terms.min(LONGEST_DOUBLE_SUM) }
    }

    /// The terms' samples, and their coefficients.
    pub fn split_terms(&self, terms: &[Term]) -> (Vec<u32>, Vec<f64>) {
        terms.iter().map(|&(row, coefficient)| (self.samples[row as usize], coefficient)).unzip()
    }

    pub fn work(&self, n_rows: usize, n_columns: usize, precision: Precision) -> Work {
        let factor = if precision == Precision::Double { DOUBLE_FACTOR } else { 1.0 };
        Work { n_rows, multiply_adds: factor * n_rows as f64 * n_columns as f64 * self.matrix.cost() }
    }

    /// Gives cancellation and the time limit a chance to act.
    pub fn check_in(&self) -> Result<(), Stop> {
        self.monitor.report(0, self.last_gap)?;
        self.check_time()
    }
}

/// The error bound of a row's float64 sum, with terms of this mass that are added up `longest_sum` at a time.
pub fn double_bound(row: Rounding, longest_sum: usize, mass: f64) -> f64 {
    Precision::Double.roundoff() * (row.worst_error + roundings(longest_sum) * row.scale) * mass
}

/// The most roundings of a term in a sum of so many. The 4 covers its coefficient and its multiplication.
fn roundings(n_terms: usize) -> f64 {
    n_terms as f64 + 4.0
}
