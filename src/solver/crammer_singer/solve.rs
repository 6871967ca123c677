//! The loop for Crammer and Singer's problem.

use crate::matrix::KernelMatrix;
use crate::numeric::simd::Precision;
use crate::solver::certificate::{Candidate, Certificate, Entry, Verdict};
use crate::solver::decomposition::{Assessment, Refinement, typical_error};
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::linear::ssnal;
use crate::solver::monitor::Limits;
use crate::solver::problem::{CrammerSingerProblem, Unit};
use crate::solver::solution::SolverStats;
use crate::solver::status::{Failure, Status, Stop};
use crate::tuning::solver::MOST_FEATURES_FOR_SSNAL as WIDE;
use crate::tuning::solver::{FEW_CRAMMER_SINGER_WEIGHTS, ROWS_PER_CRAMMER_SINGER_WEIGHT};

/// The samples of a block. Half may be kept from the last one.
const BLOCK: usize = 384;
/// After this many passes over all samples without a better gap or this share off the objective, it has stalled.
const PATIENCE: u32 = 20;
const LEAST_GAIN: f64 = 1e-7;

pub struct CrammerSingerSolution {
    /// Sample by sample.
    pub values: Vec<f64>,
    pub objective: f64,
    pub duality_gap: f64,
    pub kkt_gap: f64,
    pub status: Status,
    pub stats: SolverStats,
}

/// Alternates between rounds on the samples near a margin, and bringing the others up to date.
pub fn solve(
    problem: &CrammerSingerProblem,
    matrix: &mut dyn KernelMatrix,
    limits: Limits<'_>,
) -> Result<CrammerSingerSolution, Failure> {
    // For a linear kernel, SSNAL pays where the weights are few, or few beside the samples.
    let most_weights =
        (problem.samples.len() / ROWS_PER_CRAMMER_SINGER_WEIGHT).max(FEW_CRAMMER_SINGER_WEIGHTS);
    let pays = |width: usize| width <= WIDE && width * problem.n_classes <= most_weights;
    let (start, iterations) = match matrix.features().filter(|features| pays(features.n_features())) {
        Some(features) => ssnal::initialise_crammer_singer(problem, features, limits)?,
        None => (None, 0),
    };
    let mut run = Run {
        problem,
        limits,
        sums: KernelSums::new(matrix, limits.monitor, problem.samples.clone(), problem.n_classes),
        certificate: Certificate::new(limits.tol),
        newton_credit: 0.0,
        unsolved_blocks: 0,
        stats: SolverStats { iterations, ..SolverStats::default() },
    };
    if let Some(start) = start {
        run.sums.coefficients = start;
        (0..problem.samples.len()).for_each(|at| run.restore_sum(at));
    }
    let mut go = || {
        run.sums.compute_active()?;
        if run.objectives().0 > 0.0 {
            // The head start was cut short at a point that is worse than zero.
            run.sums.coefficients.fill(0.0);
            run.sums.compute_active()?;
        }
        run.descend()
    };
    let ending = match go() {
        Ok(ending) => Some(ending),
        Err(Stop::TimeLimit) => None,
        Err(Stop::Failed(failure)) => return Err(failure),
    };
    limits.monitor.finish_one();
    let (status, kkt_gap) = ending.unwrap_or_else(|| (Status::TimeLimit, run.gap()));
    let (objective, duality_gap) = run.objectives();
    let stats = SolverStats { found_bound_broken: run.certificate.found_bound_broken, ..run.stats };
    Ok(CrammerSingerSolution {
        values: run.sums.coefficients,
        objective,
        duality_gap,
        kkt_gap,
        status,
        stats,
    })
}

pub struct Run<'a> {
    pub problem: &'a CrammerSingerProblem,
    pub limits: Limits<'a>,
    /// Its coefficients are the variables.
    pub sums: KernelSums<'a>,
    pub certificate: Certificate,
    /// The cycles that pair steps have spent, less those of Newton steps.
    pub newton_credit: f64,
    /// The blocks that ran out of sweeps before they reached their goal.
    pub unsolved_blocks: u32,
    pub stats: SolverStats,
}

impl Run<'_> {
    /// The status and the KKT gap at the end, or `None` if time ran out.
    fn descend(&mut self) -> Result<(Status, f64), Stop> {
        let tol = self.limits.tol;
        let mut refinement = Refinement::new();
        let mut best_gap = f64::INFINITY;
        let mut best_objective = f64::INFINITY;
        let mut idle_passes = 0;
        loop {
            let gap = self.gap();
            let noise = self.noise();
            let (objective, _) = self.objectives();
            if !(gap + noise + objective).is_finite() {
                return Err(Failure::Overflow.into());
            }
            // Where C is large the gap wanders, while the objective still falls.
            let has_improved = gap < best_gap || best_objective - objective > LEAST_GAIN * objective.abs();
            idle_passes = if has_improved { 0 } else { idle_passes + 1 };
            best_gap = best_gap.min(gap);
            best_objective = best_objective.min(objective);

            let assessment = Assessment { gap, tolerance: tol, noise };
            let goal = refinement.goal(&assessment, self.sums.precision);
            let steps_left = self.limits.max_iterations.saturating_sub(self.stats.iterations);
            let is_stuck = idle_passes > PATIENCE || self.is_too_flat();
            if gap > goal && steps_left > 0 && !is_stuck {
                self.take_pass(gap, (0.03 * gap).max(0.7 * goal))?;
                continue;
            }
            let was_stuck_in_float64 = is_stuck && self.sums.precision == Precision::Double;
            self.sums.precision = Precision::Double;
            let verdict = self.certify()?;
            if verdict.is_optimal() {
                return Ok((Status::Converged, verdict.gap));
            } else if steps_left == 0 {
                return Ok((Status::IterationLimit, verdict.gap));
            } else if refinement.is_exhausted(&verdict, &assessment, was_stuck_in_float64) {
                return Ok((Status::Stalled, verdict.gap));
            }
            best_gap = f64::INFINITY;
        }
    }

    /// Float32 blurs small curvatures, so that Newton steps along a flat direction stay short.
    fn is_too_flat(&self) -> bool {
        self.sums.precision == Precision::Single && self.unsolved_blocks >= 4
    }

    /// `None` if time ran out.
    fn certify(&mut self) -> Result<Verdict, Stop> {
        let problem = self.problem;
        let values = self.sums.coefficients.clone();
        let entries = values.chunks_exact(problem.n_classes).enumerate().flat_map(|(at, values)| {
            values.iter().enumerate().map(move |(class, &value)| {
                let is_own = class == problem.classes[at];
                Entry {
                    row: at as u32,
                    output: class as u32,
                    group: at as u32,
                    linear: -f64::from(is_own),
                    lower: f64::NEG_INFINITY,
                    upper: if is_own { problem.bounds[at] } else { 0.0 },
                    beta: value,
                }
            })
        });
        let group_sums = &vec![0.0; problem.samples.len()];
        let candidate = Candidate { entries, group_sums, unit: Unit::Fixed(1.0), is_rescaled: false };
        self.certificate.judge(&candidate, &mut self.sums)
    }

    pub fn values(&self, at: usize) -> &[f64] {
        &self.sums.coefficients[at * self.problem.n_classes..][..self.problem.n_classes]
    }

    #[inline(always)]
    pub fn gradient(&self, at: usize, class: usize) -> f64 {
        self.sums.sum(at as u32, class) - f64::from(class == self.problem.classes[at])
    }

    /// Makes a sample's variables add up to zero again. Its own class takes up the difference unless it is at its
    /// bound, and then the others are scaled to match it.
    pub fn restore_sum(&mut self, at: usize) {
        let own = self.problem.classes[at];
        let bound = self.problem.bounds[at];
        let values = &mut self.sums.coefficients[at * self.problem.n_classes..][..self.problem.n_classes];
        let was_at_bound = std::mem::take(&mut values[own]) >= bound;
        let total = |values: &[f64]| values.iter().fold(0.0, |total, value| total - value);
        let others = total(values);
        if others < bound * if was_at_bound { 1.0 - 1e-9 } else { 1.0 } {
            values[own] = others;
            return;
        }
        if (others - bound).abs() > 1e-14 * bound {
            values.iter_mut().for_each(|value| *value *= bound / others);
        }
        // The largest takes up the rounding. So two classes' values are exactly opposite, as their one machine needs.
        let largest = (0..values.len()).min_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(own);
        values[largest] = 0.0;
        values[largest] = total(values) - bound;
        values[own] = bound;
    }

    pub fn upper(&self, at: usize, class: usize) -> f64 {
        if class == self.problem.classes[at] { self.problem.bounds[at] } else { 0.0 }
    }

    fn pair(&self, at: usize) -> (usize, usize, f64) {
        self.pair_by(at, |class| self.gradient(at, class))
    }

    /// A sample's best class to raise, its best to lower, and the gap between their slopes.
    #[inline(always)]
    pub fn pair_by(&self, at: usize, slope: impl Fn(usize) -> f64) -> (usize, usize, f64) {
        let (mut rise, mut fall) = ((0, f64::INFINITY), (0, f64::NEG_INFINITY));
        for (class, &value) in self.values(at).iter().enumerate() {
            let slope = slope(class);
            rise = if slope < rise.1 && value < self.upper(at, class) { (class, slope) } else { rise };
            fall = if slope > fall.1 { (class, slope) } else { fall };
        }
        (rise.0, fall.0, fall.1 - rise.1)
    }

    fn gap(&self) -> f64 {
        (0..self.problem.samples.len()).map(|at| self.pair(at).2).fold(0.0, f64::max)
    }

    /// Whether several of a sample's variables are below their bounds, so that they can move both ways.
    fn is_free(&self, at: usize) -> bool {
        self.values(at).iter().enumerate().filter(|&(class, &value)| value < self.upper(at, class)).count()
            > 1
    }

    /// Whether a sample is a support vector, or another class comes within `reach` of its margin.
    fn is_near(&self, at: usize, reach: f64) -> bool {
        let own = self.problem.classes[at];
        let is_rival =
            |class: usize| class != own && self.gradient(at, class) >= self.gradient(at, own) - reach;
        self.values(at)[own] != 0.0 || (0..self.problem.n_classes).any(is_rival)
    }

    /// The objective, and the duality gap.
    fn objectives(&self) -> (f64, f64) {
        let mut objective = 0.0;
        let mut duality_gap = 0.0;
        for (at, &own) in self.problem.classes.iter().enumerate() {
            let values = self.values(at);
            let inner: f64 =
                values.iter().enumerate().map(|(class, value)| value * self.gradient(at, class)).sum();
            let hinge_loss = self.gradient(at, self.pair(at).1) - self.gradient(at, own);
            objective += (inner - values[own]) / 2.0;
            duality_gap += inner + self.problem.bounds[at] * hinge_loss;
        }
        (objective, duality_gap)
    }

    /// The rounding error of a typical gradient, in roundoffs.
    fn noise(&self) -> f64 {
        let rows = self.sums.rounding.iter().zip(&self.problem.classes).enumerate();
        let squared_length: f64 =
            rows.map(|(at, (row, &own))| (row.scale * self.values(at)[own]).powi(2)).sum();
        squared_length.sqrt() * typical_error(self.sums.rounding.iter().map(|row| row.error).collect())
    }

    /// Solves the problem of the samples within `gap` of a margin to `goal`, then updates the others' sums.
    /// Returns false if time ran out.
    fn take_pass(&mut self, gap: f64, goal: f64) -> Result<(), Stop> {
        let (near, far): (Vec<u32>, Vec<u32>) =
            self.sums.all_rows().into_iter().partition(|&at| self.is_near(at as usize, gap));
        let active: Vec<usize> = near.iter().map(|&at| at as usize).collect();
        let before = self.values_of(&active);
        self.sums.set_active(near);
        self.sums.announce_active_rows();
        self.take_rounds(&active, goal)?;
        self.sums.set_active(far);
        self.update_sums(&active, &before)
    }

    fn values_of(&self, samples: &[usize]) -> Vec<f64> {
        samples.iter().flat_map(|&at| self.values(at)).copied().collect()
    }

    /// Updates the active rows' sums for how the values of `members` have changed. Returns false if time ran out.
    fn update_sums(&mut self, members: &[usize], before: &[f64]) -> Result<(), Stop> {
        for class in 0..self.problem.n_classes {
            let changes: Vec<Term> = members
                .iter()
                .zip(before.chunks_exact(self.problem.n_classes))
                .map(|(&at, before)| (at as u32, self.values(at)[class] - before[class]))
                .filter(|&(_, change)| change != 0.0)
                .collect();
            self.limits.monitor.report(0, self.sums.last_gap)?;
            self.limits.monitor.check_time(true)?;
            self.sums.update(class, &changes)?;
        }
        Ok(())
    }

    /// Takes rounds among the active samples until their gap is at most `goal`. Returns false if time ran out.
    fn take_rounds(&mut self, active: &[usize], goal: f64) -> Result<(), Stop> {
        // Ties, which at the start are all, then fall evenly over sorted data.
        let scrambled = |at: usize| at.wrapping_mul(0x9E37_79B1).reverse_bits();
        let mut members = Vec::new();
        for _ in 0..20 + 20 * active.len() / BLOCK {
            let mut ranked: Vec<(f64, usize)> =
                active.iter().map(|&at| (self.pair(at).2, at)).filter(|&(gap, _)| gap > 0.1 * goal).collect();
            ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(scrambled(a.1).cmp(&scrambled(b.1))));
            let gap = ranked.first().map_or(0.0, |worst| worst.0);
            if gap <= goal || self.stats.iterations >= self.limits.max_iterations || self.is_too_flat() {
                break;
            }
            self.sums.last_gap = gap;
            if active.len() <= BLOCK {
                members = active.to_vec();
            } else {
                members.retain(|&at| self.is_free(at));
                members.truncate(BLOCK / 2);
                let fresh = ranked.iter().map(|&(_, at)| at).filter(|at| !members.contains(at));
                members = fresh.take(BLOCK - members.len()).chain(members.iter().copied()).collect();
            }
            let before = self.values_of(&members);
            self.solve_block(&members, (0.1 * gap).max(0.7 * goal), gap)?;
            self.sums.has_usable_point = true;
            self.update_sums(&members, &before)?;
        }
        Ok(())
    }
}
