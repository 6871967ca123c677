//! The samples' variables, and the steps that the decomposition loop takes on them.

use super::block::Block;
use super::sample::ViolatingPair;
use crate::error::Result;
use crate::matrix::KernelMatrix;
use crate::numeric::simd::{Precision, Values};
use crate::solver::certificate::{Candidate, Certificate, Entry, Verdict};
use crate::solver::decomposition::{
    self, Assessment, BlockLimits, BlockOutcome, Decomposable, NextRound, typical_error,
};
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::linear::ssnal;
use crate::solver::monitor::Limits;
use crate::solver::problem::{CrammerSingerProblem, SampleBounds, Unit};
use crate::solver::shrinking::GradientRange;
use crate::solver::solution::SolverStats;
use crate::solver::status::{Failure, Status, Stop};
use crate::tuning::solver::{
    FEW_CRAMMER_SINGER_WEIGHTS, MOST_FEATURES_FOR_SSNAL, ROWS_PER_CRAMMER_SINGER_WEIGHT,
};

pub struct CrammerSingerSolution {
    /// Sample by sample, with an entry for each class.
    pub beta: Vec<f64>,
    pub objective: f64,
    pub duality_gap: f64,
    pub kkt_gap: f64,
    pub status: Status,
    pub stats: SolverStats,
}

pub fn solve(
    problem: &CrammerSingerProblem,
    matrix: &mut dyn KernelMatrix,
    limits: Limits<'_>,
) -> Result<CrammerSingerSolution, Failure> {
    let (start, iterations) = match matrix.features() {
        Some(features) if suits_ssnal(problem, features.n_features()) => {
            ssnal::initialise_crammer_singer(problem, features, limits)?
        }
        _ => (None, 0),
    };
    let mut qp = CrammerSingerQp::new(problem, matrix, start, limits);
    let ending = decomposition::solve(&mut qp, iterations, limits)?;
    limits.monitor.finish_one();
    let largest_gap = || qp.rows().map(|row| qp.violating_pair(row).gap).fold(0.0, f64::max);
    Ok(CrammerSingerSolution {
        objective: qp.objective(),
        duality_gap: qp.duality_gap(),
        kkt_gap: ending.kkt_gap.unwrap_or_else(largest_gap),
        status: ending.status,
        stats: ending.stats,
        beta: qp.sums.coefficients,
    })
}

/// For a linear kernel, SSNAL pays where the weights are few, or few beside the samples.
fn suits_ssnal(problem: &CrammerSingerProblem, n_features: usize) -> bool {
    let most_weights =
        (problem.samples.len() / ROWS_PER_CRAMMER_SINGER_WEIGHT).max(FEW_CRAMMER_SINGER_WEIGHTS);
    n_features <= MOST_FEATURES_FOR_SSNAL && n_features * problem.n_classes <= most_weights
}

struct CrammerSingerQp<'a> {
    problem: &'a CrammerSingerProblem,
    tol: f64,
    /// Each sample has a row, whose coefficients are its variables.
    sums: KernelSums<'a>,
    /// That of a kernel value, in roundoffs.
    typical_error: f64,
    /// The samples that are not shrunk, ascending.
    active: Vec<ActiveSample>,
    /// The last one.
    working_set: Vec<u32>,
    newton_credit: f64,
}

/// A sample as it was last assessed.
#[derive(Clone, Copy, Default)]
struct ActiveSample {
    row: u32,
    gap: f64,
    is_shrinkable: bool,
}

impl<'a> CrammerSingerQp<'a> {
    fn new(
        problem: &'a CrammerSingerProblem,
        matrix: &'a mut dyn KernelMatrix,
        start: Option<Vec<f64>>,
        limits: Limits<'a>,
    ) -> Self {
        let sums = KernelSums::new(matrix, limits.monitor, problem.samples.clone(), problem.n_classes);
        let mut qp = Self {
            problem,
            tol: limits.tol,
            typical_error: typical_error(sums.rounding.iter().map(|row| row.error).collect()),
            sums,
            active: Vec::new(),
            working_set: Vec::new(),
            newton_credit: 0.0,
        };
        qp.unshrink();
        if let Some(mut start) = start {
            for (row, beta) in (0..).zip(start.chunks_exact_mut(problem.n_classes)) {
                qp.bounds(row).restore_sum(beta);
            }
            qp.sums.coefficients = start;
        }
        qp
    }

    fn rows(&self) -> std::ops::Range<u32> {
        0..self.problem.samples.len() as u32
    }

    #[inline(always)]
    fn bounds(&self, row: u32) -> SampleBounds {
        self.problem.sample_bounds(row as usize)
    }

    #[inline(always)]
    fn beta(&self, row: u32) -> &[f64] {
        &self.sums.coefficients[row as usize * self.problem.n_classes..][..self.problem.n_classes]
    }

    #[inline(always)]
    fn gradient(&self, row: u32, class: usize) -> f64 {
        self.sums.sum(row, class) - f64::from(class == self.problem.classes[row as usize])
    }

    fn violating_pair(&self, row: u32) -> ViolatingPair {
        self.bounds(row).violating_pair(self.beta(row), |class| self.gradient(row, class))
    }

    /// Whether only one of a sample's variables is below its bound, and its gradient leads the others by over `gap`.
    fn is_shrinkable(&self, row: u32, gap: f64) -> bool {
        let leader = self.violating_pair(row).up;
        let range = GradientRange::around(self.gradient(row, leader), gap);
        let shrinks = |(class, &beta): (usize, &f64)| {
            let upper = self.bounds(row).upper(class);
            class == leader || range.shrinks(beta, f64::NEG_INFINITY, upper, self.gradient(row, class))
        };
        self.beta(row).iter().enumerate().all(shrinks) && !self.bounds(row).is_free(self.beta(row))
    }

    fn beta_dot_gradient(&self, row: u32) -> f64 {
        self.beta(row).iter().enumerate().map(|(class, beta)| beta * self.gradient(row, class)).sum()
    }

    fn duality_gap(&self) -> f64 {
        let of_sample = |row: u32| {
            let bounds = self.bounds(row);
            let hinge_loss =
                self.gradient(row, self.violating_pair(row).down) - self.gradient(row, bounds.own_class);
            self.beta_dot_gradient(row) + bounds.own_upper * hinge_loss
        };
        self.rows().map(of_sample).sum()
    }

    fn block(&mut self, rows: &[u32]) -> Result<Block> {
        let size = rows.len();
        let samples = self.sums.samples_of(rows);
        let precision = self.sums.block_precision(rows.iter().copied());
        let kernel = if precision == Precision::Single {
            let mut values = vec![0.0; size * size];
            self.sums.block(&samples, Values::Single(&mut values), size)?;
            values.into_iter().map(f64::from).collect()
        } else {
            let mut values = vec![0.0; size * size];
            self.sums.block(&samples, Values::Double(&mut values), size)?;
            values
        };
        let n_classes = self.problem.n_classes;
        Ok(Block {
            bounds: rows.iter().map(|&row| self.bounds(row)).collect(),
            n_classes,
            beta: rows.iter().flat_map(|&row| self.beta(row)).copied().collect(),
            gradient: (0..n_classes * size).map(|at| self.gradient(rows[at % size], at / size)).collect(),
            kernel,
            precision,
        })
    }
}

impl<'a> Decomposable<'a> for CrammerSingerQp<'a> {
    fn sums(&mut self) -> &mut KernelSums<'a> {
        &mut self.sums
    }

    fn prepare(&mut self) -> Result<u64, Stop> {
        self.sums.compute_active()?;
        if self.objective() > 0.0 {
            // SSNAL was cut short at a point that is worse than zero.
            self.sums.coefficients.fill(0.0);
            self.sums.compute_active()?;
        }
        Ok(0)
    }

    fn objective(&self) -> f64 {
        let of_sample =
            |row: u32| (self.beta_dot_gradient(row) - self.beta(row)[self.bounds(row).own_class]) / 2.0;
        self.rows().map(of_sample).sum()
    }

    fn n_active(&self) -> usize {
        self.active.len()
    }

    fn assess(&mut self, objective: f64, _iterations: u64, _next: NextRound) -> Result<Assessment, Stop> {
        let mut active = std::mem::take(&mut self.active);
        let mut gap = 0.0f64;
        for sample in &mut active {
            sample.gap = self.violating_pair(sample.row).gap;
            gap = gap.max(sample.gap);
        }
        for sample in &mut active {
            sample.is_shrinkable = sample.gap <= 0.0 && self.is_shrinkable(sample.row, gap);
        }
        self.active = active;

        let scaled_beta =
            |row: u32| self.sums.rounding[row as usize].scale * self.beta(row)[self.bounds(row).own_class];
        let squared_length: f64 = self.rows().map(|row| scaled_beta(row).powi(2)).sum();
        let noise = squared_length.sqrt() * self.typical_error;
        if !(gap + noise + objective).is_finite() {
            return Err(Failure::Overflow.into());
        }
        Ok(Assessment { gap, tolerance: self.tol, noise })
    }

    fn n_shrinkable(&self) -> usize {
        self.active.iter().filter(|sample| sample.is_shrinkable).count()
    }

    fn shrink(&mut self) -> Result<Vec<u32>, Stop> {
        self.active.retain(|sample| !sample.is_shrinkable);
        Ok(self.active.iter().map(|sample| sample.row).collect())
    }

    fn unshrink(&mut self) {
        self.active = self.rows().map(|row| ActiveSample { row, ..ActiveSample::default() }).collect();
    }

    /// Up to half are the last working set's free samples, and the rest are the worst violators.
    fn select(&mut self, size: usize) -> Result<Vec<u32>, Stop> {
        if size >= self.active.len() {
            self.working_set = self.active.iter().map(|sample| sample.row).collect();
            return Ok(self.working_set.clone());
        }
        let mut rows = std::mem::take(&mut self.working_set);
        rows.retain(|&row| self.bounds(row).is_free(self.beta(row)));
        rows.truncate(size / 2);

        let mut violators = self.active.clone();
        violators.retain(|sample| sample.gap > 0.0 && rows.binary_search(&sample.row).is_err());
        let n_wanted = size - rows.len();
        if violators.len() > n_wanted {
            // A hash breaks ties, which at the start are all, so that they fall evenly over sorted data.
            let hash = |sample: &ActiveSample| sample.row.wrapping_mul(0x9E37_79B1);
            violators
                .select_nth_unstable_by(n_wanted, |a, b| b.gap.total_cmp(&a.gap).then(hash(a).cmp(&hash(b))));
        }
        rows.extend(violators.iter().take(n_wanted).map(|sample| sample.row));
        rows.sort_unstable();
        self.working_set.clone_from(&rows);
        Ok(rows)
    }

    fn solve_block(&mut self, working_set: &[u32], limits: BlockLimits) -> Result<BlockOutcome, Stop> {
        let mut block = self.block(working_set)?;
        let steps = block.solve(limits, &mut self.newton_credit);

        let n_classes = self.problem.n_classes;
        let mut changes = vec![Vec::new(); n_classes];
        let mut decrease = 0.0;
        let mut n_moved = 0;
        let mut n_free = 0;
        for (member, &row) in working_set.iter().enumerate() {
            let new_beta = block.beta_of(member);
            for (class, (new, old)) in new_beta.iter().zip(self.beta(row)).enumerate() {
                if new != old {
                    changes[class].push((row, new - old));
                    // A quadratic changes by the step times the mean of the gradients at its two ends.
                    let new_gradient = block.gradient[class * working_set.len() + member];
                    decrease += (old - new) * (self.gradient(row, class) + new_gradient) / 2.0;
                }
            }
            n_moved += usize::from(new_beta != self.beta(row));
            n_free += usize::from(self.bounds(row).is_free(new_beta));
            self.sums.coefficients[row as usize * n_classes..][..n_classes].copy_from_slice(new_beta);
        }
        Ok(BlockOutcome {
            changes,
            decrease,
            steps: steps.pairs,
            ran_out_of_steps: !steps.reached_gap,
            n_moved,
            n_newton_members: if steps.newton > 0 { n_free } else { 0 },
        })
    }

    fn update_gradient(&mut self, _: &[u32], changes: &[Vec<Term>], _: NextRound) -> Result<(), Stop> {
        changes.iter().enumerate().try_for_each(|(class, changes)| self.sums.update(class, changes))
    }

    fn certify(&mut self, certificate: &mut Certificate) -> Result<Verdict, Stop> {
        let problem = self.problem;
        let beta = self.sums.coefficients.clone();
        let entries = beta.chunks_exact(problem.n_classes).enumerate().flat_map(|(row, beta)| {
            beta.iter().enumerate().map(move |(class, &beta)| Entry {
                row: row as u32,
                output: class as u32,
                group: row as u32,
                linear: -f64::from(class == problem.classes[row]),
                lower: f64::NEG_INFINITY,
                upper: problem.upper(row, class),
                beta,
            })
        });
        let group_sums = &vec![0.0; problem.samples.len()];
        let candidate = Candidate { entries, group_sums, unit: Unit::Fixed(1.0), is_rescaled: false };
        certificate.judge(&candidate, &mut self.sums)
    }
}
