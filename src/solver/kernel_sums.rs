//! The kernel sums `Kβ` that a solver keeps up to date, each with a bound on its rounding error.
//!
//! The *mass* of some coefficients is `Σⱼ |βⱼ| scaleⱼ`. The error that a product adds to a row's sum is
//! proportional to the mass of its coefficients.

use super::Monitor;
use crate::error::Result;
use crate::matrix::{KernelMatrix, LARGEST_SINGLE_SCALE, Rounding};
use crate::numeric::double_double::{self, CompensatedSum};
use crate::numeric::simd::Precision;

/// The multiply-adds between two looks at the clock: a fifth of a second on one slow core.
const WORK_BETWEEN_CHECKS: f64 = 8e9;
/// A float32 bound takes every term's error to be this many times the typical one, and all to have one sign.
/// That is no worst case, so the certificate tests it.
const SINGLE_SAFETY: f64 = 2.0;
/// A sum of `m` terms in any order is off by at most `m` roundoffs of their sizes. So a float64 product goes in
/// slices of this many terms, whose sums are added with compensation.
const DOUBLE_SLICE: usize = 512;
/// The price of a double-double kernel value, over that of a float32 one.
const PRECISE_COST: f64 = 200.0;

/// A row, and its coefficient or a change of that.
pub type Term = (u32, f64);

/// Some rows, ascending, and their samples.
#[derive(Default)]
pub struct Rows {
    pub rows: Vec<u32>,
    pub samples: Vec<u32>,
}

/// Tables go row by row, with an entry for each output: one, or in Crammer and Singer's problem one for each class.
pub struct KernelSums<'a> {
    pub matrix: &'a mut dyn KernelMatrix,
    pub monitor: &'a Monitor,
    /// That of the updates.
    pub precision: Precision,
    /// Each row's sample and its rounding.
    pub samples: Vec<u32>,
    pub rounding: Vec<Rounding>,
    pub n_outputs: usize,
    pub coefficients: Vec<f64>,
    pub sums: Vec<f64>,
    /// For each row, a bound on the error of any of its sums. The active rows' are complete only after
    /// [`Self::charge_pending`].
    pub bounds: Vec<f64>,
    /// The rows that updates reach.
    active: Rows,
    pending: PendingError,
    /// The last gap seen, for progress reports.
    pub gap: f64,
    /// Whether anything has been solved, so that the time limit applies in full.
    pub has_started: bool,
}

/// What the updates since the last change of the active rows have to add to those rows' bounds.
#[derive(Default)]
struct PendingError {
    single_mass: f64,
    double_mass: f64,
    /// Each float64 product's mass times the most additions that one of its terms went through.
    summed_mass: f64,
    updates: f64,
}

impl<'a> KernelSums<'a> {
    /// At zero, with every row active.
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
            active: Rows { rows: (0..n_rows as u32).collect(), samples: samples.clone() },
            samples,
            n_outputs,
            coefficients: vec![0.0; n_rows * n_outputs],
            sums: vec![0.0; n_rows * n_outputs],
            bounds: vec![0.0; n_rows],
            pending: PendingError::default(),
            gap: f64::INFINITY,
            has_started: false,
        }
    }

    /// The non-zero coefficients of one output.
    pub fn terms(&self, output: usize) -> Vec<Term> {
        let coefficients = self.coefficients.iter().skip(output).step_by(self.n_outputs).copied();
        (0..).zip(coefficients).filter(|&(_, coefficient)| coefficient != 0.0).collect()
    }

    /// Computes the active rows' sums from nothing, in the precision of the updates. Returns false if time ran out.
    pub fn compute_active(&mut self) -> Result<bool> {
        self.pending = PendingError::default();
        for &row in &self.active.rows {
            self.sums[row as usize * self.n_outputs..][..self.n_outputs].fill(0.0);
            self.bounds[row as usize] = 0.0;
        }
        for output in 0..self.n_outputs {
            if !self.update(output, &self.terms(output))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn all_rows(&self) -> Vec<u32> {
        (0..self.samples.len() as u32).collect()
    }

    pub fn active(&self) -> &Rows {
        &self.active
    }

    /// From now on updates reach only these rows, which ascend. The caller must later bring the others up to date.
    pub fn set_active(&mut self, rows: Vec<u32>) {
        self.charge_pending();
        self.active = Rows { samples: self.samples_of(&rows), rows };
    }

    /// Tells the matrix that many products will be over the active rows.
    pub fn announce_active_rows(&mut self) {
        self.matrix.set_active_rows(&self.active.samples);
    }

    /// The precision for the kernel matrix of these rows.
    pub fn block_precision(&self, mut rows: impl Iterator<Item = u32>) -> Precision {
        let would_overflow = rows.any(|row| self.rounding[row as usize].scale > LARGEST_SINGLE_SCALE);
        if would_overflow { Precision::Double } else { self.precision }
    }

    #[inline(always)]
    pub fn sum(&self, row: u32, output: u32) -> f64 {
        self.sums[row as usize * self.n_outputs + output as usize]
    }

    /// Widens every bound to cover a change of the coefficients, of this mass, that no update will follow.
    pub fn widen_bounds(&mut self, mass: f64) {
        if mass > 0.0 {
            for (bound, row) in self.bounds.iter_mut().zip(&self.rounding) {
                *bound += row.scale * mass;
            }
        }
    }

    pub fn mass(&self, terms: &[Term]) -> f64 {
        terms.iter().map(|&(row, coefficient)| coefficient.abs() * self.rounding[row as usize].scale).sum()
    }

    /// Adds the effect of changes that were made to one output's coefficients to the active rows' sums.
    /// Returns false, having added nothing, if time ran out.
    pub fn update(&mut self, output: usize, changes: &[Term]) -> Result<bool> {
        if changes.is_empty() || self.active.rows.is_empty() {
            return Ok(true);
        }
        let samples = std::mem::take(&mut self.active.samples);
        let effects = self.product(&samples, changes, self.precision);
        self.active.samples = samples;
        let Some(effects) = effects? else { return Ok(false) };
        for (&row, effect) in self.active.rows.iter().zip(effects) {
            self.sums[row as usize * self.n_outputs + output] += effect;
        }
        let mass = self.mass(changes);
        match self.precision {
            Precision::Single => self.pending.single_mass += mass,
            Precision::Double => {
                self.pending.double_mass += mass;
                self.pending.summed_mass += mass * self.additions(changes.len());
            }
        }
        self.pending.updates += 1.0;
        Ok(true)
    }

    /// The bound that [`Self::product`] has for a row in float64, with so many terms of this mass.
    pub fn double_bound(&self, row: u32, n_terms: usize, mass: f64) -> f64 {
        let Rounding { worst_error, scale, .. } = self.rounding[row as usize];
        Precision::Double.roundoff() * (worst_error + self.additions(n_terms) * scale) * mass
    }

    /// The same for [`Self::precise_product`], before its result is rounded.
    pub fn precise_bound(&self, row: u32, n_terms: usize, mass: f64) -> f64 {
        let Rounding { worst_error, scale, .. } = self.rounding[row as usize];
        double_double::ROUNDOFF * (worst_error + n_terms as f64 * scale) * mass
    }

    pub fn samples_of(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.samples[row as usize]).collect()
    }

    /// The sums of these terms at these samples, or `None` if time ran out. A long product goes in slices, so that
    /// limits and cancellation act within it.
    pub fn product(
        &mut self,
        samples: &[u32],
        terms: &[Term],
        precision: Precision,
    ) -> Result<Option<Vec<f64>>> {
        let (columns, coefficients) = self.columns(terms);
        let affordable = WORK_BETWEEN_CHECKS / (samples.len().max(1) as f64 * self.matrix.cost());
        let affordable = (affordable as usize).max(64).next_multiple_of(64);
        let slice = match precision {
            _ if self.matrix.features().is_some() => usize::MAX,
            Precision::Single => affordable,
            Precision::Double => affordable.min(DOUBLE_SLICE),
        };
        if terms.len() <= slice {
            return self.matrix.product(samples, &columns, &coefficients, precision).map(Some);
        }
        let mut totals = vec![CompensatedSum::default(); samples.len()];
        for (columns, coefficients) in columns.chunks(slice).zip(coefficients.chunks(slice)) {
            if self.is_out_of_time()? {
                return Ok(None);
            }
            let sums = self.matrix.product(samples, columns, coefficients, precision)?;
            totals.iter_mut().zip(sums).for_each(|(total, sum)| total.add(sum));
        }
        Ok(Some(totals.into_iter().map(|total| total.total().high).collect()))
    }

    /// The same in double-double arithmetic.
    pub fn precise_product(&mut self, samples: &[u32], terms: &[Term]) -> Result<Option<Vec<f64>>> {
        let (columns, coefficients) = self.columns(terms);
        let affordable =
            WORK_BETWEEN_CHECKS / (PRECISE_COST * terms.len().max(1) as f64 * self.matrix.cost());
        let slice = if self.matrix.features().is_some() { usize::MAX } else { (affordable as usize).max(16) };
        let mut sums = Vec::with_capacity(samples.len());
        for samples in samples.chunks(slice) {
            if self.is_out_of_time()? {
                return Ok(None);
            }
            sums.extend(self.matrix.precise_product(samples, &columns, &coefficients));
        }
        Ok(Some(sums))
    }

    fn columns(&self, terms: &[Term]) -> (Vec<u32>, Vec<f64>) {
        terms.iter().map(|&(row, coefficient)| (self.samples[row as usize], coefficient)).unzip()
    }

    fn is_out_of_time(&self) -> Result<bool> {
        self.monitor.report(0, self.gap)?;
        Ok(self.monitor.is_out_of_time(self.has_started))
    }

    /// The most roundings of a term in a float64 product. The 4 covers its coefficient and its multiplication.
    fn additions(&self, n_terms: usize) -> f64 {
        let longest_sum = if self.matrix.features().is_some() { n_terms } else { n_terms.min(DOUBLE_SLICE) };
        longest_sum as f64 + 4.0
    }

    /// Adds the errors of the latest updates to the bounds.
    pub fn charge_pending(&mut self) {
        let PendingError { single_mass, double_mass, summed_mass, updates } =
            std::mem::take(&mut self.pending);
        if updates == 0.0 {
            return;
        }
        let single = SINGLE_SAFETY * Precision::Single.roundoff() * single_mass;
        for &row in &self.active.rows {
            let Rounding { error, worst_error, scale } = self.rounding[row as usize];
            let present = match self.n_outputs {
                1 => self.sums[row as usize].abs(),
                width => self.sums[row as usize * width..][..width].iter().map(|sum| sum.abs()).sum(),
            };
            // Each update rounded the sum, which was then no farther from its present value than all updates move it.
            let largest = present + scale * (single_mass + double_mass);
            let roundoffs = worst_error * double_mass + scale * summed_mass + updates * largest;
            self.bounds[row as usize] += error * single + Precision::Double.roundoff() * roundoffs;
        }
    }
}
