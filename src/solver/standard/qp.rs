//! The steps of the decomposition loop, for the standard QP.

use super::active_variables::ActiveSet;
use super::block::Block;
use super::block_solver;
use super::neighbourhood::Neighbourhoods;
use super::small_problem;
use super::variables::Variables;
use super::working_set::WorkingSet;
use crate::matrix::KernelMatrix;
use crate::numeric::simd::{Aligned, Precision, Real};
use crate::solver::certificate::{Candidate, Certificate, Entry, Verdict};
use crate::solver::decomposition::{self, Assessment, BlockLimits, BlockOutcome, Decomposable, NextRound};
use crate::solver::duplicates::MergedProblem;
use crate::solver::feasibility::{cancel_pairs, is_feasible, nearest_feasible};
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::monitor::Limits;
use crate::solver::optimality::{Optimality, THINNEST_MARGIN};
use crate::solver::problem::{Unit, Variable};
use crate::solver::solution::{Solution, SolverStats, Start};
use crate::solver::status::{Failure, Stop};

/// The steps for each variable after which nu-SVC may give up its search for a margin. LIBSVM takes 2 to 15 in all.
const LONG_SEARCH: u64 = 15;
/// A variable without a bound has diverged once its rounding alone moves its gradient by this much.
const DIVERGENT_NOISE: f64 = 1e-2;

pub struct StandardQp<'a> {
    merged: &'a MergedProblem<'a>,
    limits: Limits<'a>,
    variables: Variables<'a>,
    active: ActiveSet,
    working_set: WorkingSet,
    neighbourhoods: Neighbourhoods,
    /// Memory for a block's kernel matrix, in either precision.
    block_buffer: Aligned<f64>,
    start_iterations: u64,
    stalls_without_tube: bool,
}

impl<'a> StandardQp<'a> {
    pub fn new(
        merged: &'a MergedProblem<'a>,
        matrix: &'a mut dyn KernelMatrix,
        start: Start,
        limits: Limits<'a>,
    ) -> Self {
        let definitions = &merged.problem.variables;
        let mut variables = Variables::new(definitions, matrix, start.point, limits.monitor);
        if start.needs_float64 {
            variables.sums.precision = Precision::Double;
        }
        Self {
            merged,
            limits,
            variables,
            active: ActiveSet::all(definitions.len()),
            working_set: WorkingSet::new(definitions.len()),
            neighbourhoods: Neighbourhoods::default(),
            block_buffer: Aligned::default(),
            start_iterations: start.iterations,
            stalls_without_tube: false,
        }
    }

    /// Makes the solve stall as soon as the certificate rejects a nu-SVR whose tube has no width.
    pub fn stalling_without_tube(self) -> Self {
        Self { stalls_without_tube: true, ..self }
    }

    pub fn solve(mut self) -> Result<Solution, Failure> {
        let start_iterations = self.start_iterations;
        let limits = self.limits;
        let ending = decomposition::solve(&mut self, start_iterations, limits)?;
        let mut point = self.variables.into_point();
        if ending.kkt_gap.is_none() {
            // Some kernel sums are out of date, so a fit that starts from here must compute them all.
            point.error_bounds.fill(f64::INFINITY);
        }
        let optimality = Optimality::of(&self.merged.problem.variables, &point.beta, &point.kernel_sums);
        Ok(Solution {
            point: self.merged.split_point(point),
            optimality,
            status: ending.status,
            kkt_gap: ending.kkt_gap.unwrap_or(optimality.extremes.gap()),
            stats: SolverStats { shards: self.active.max_shards, ..ending.stats },
        })
    }

    /// Mends the bounds and sums of a start, or the rounding that steps have left in the sums. No row may be shrunk.
    fn make_feasible(&mut self) -> Result<(), Stop> {
        let problem = &self.merged.problem;
        let variables = &mut self.variables;
        if is_feasible(problem, &variables.beta) {
            return Ok(());
        }
        let feasible = nearest_feasible(problem, &variables.beta, |at| variables.gradient(at as u32));
        let changes = variables.assign((0..).zip(feasible));
        variables.sums.update(0, &changes)
    }

    /// The gap at which to stop. Nu-SVC's is `tol` times its margin. But where a long search has shown no margin, and
    /// `|w|²` says that any would be too thin to use, it is plain `tol`, as in LIBSVM. The fit then stalls.
    fn tolerance(&self, objective: f64, iterations: u64) -> f64 {
        let problem = &self.merged.problem;
        let extremes = &self.active.extremes;
        let is_long = iterations > LONG_SEARCH * problem.variables.len() as u64;
        // At the optimum, |w|² = νWρ - Σξ, so objective / (νW / 2) is a lower bound on the margin ρ, and near it.
        let has_no_margin = matches!(problem.unit, Unit::Margin)
            && extremes.margin() < extremes.gap().max(THINNEST_MARGIN)
            && objective / problem.group_sums[0] < THINNEST_MARGIN;
        if is_long && has_no_margin {
            self.limits.tol
        } else {
            extremes.tolerance(self.limits.tol, problem.unit)
        }
    }

    /// In an unbounded problem, variables grow until no gradient has a digit left.
    fn has_diverged(&self) -> bool {
        self.working_set.members().iter().any(|&at| {
            let rounding = self.variables.rounding(at);
            let noise = self.variables.beta[at as usize]
                * rounding.scale
                * rounding.error
                * Precision::Double.roundoff();
            self.variables.definitions[at as usize].upper.is_infinite() && noise > DIVERGENT_NOISE
        })
    }

    /// The original variables as the model will hold them, and whether their two groups have become one.
    fn returned_beta(&self) -> (Vec<f64>, bool) {
        let mut beta = self.merged.split_beta(&self.variables.beta);
        let is_one_group = cancel_pairs(self.merged.original, &mut beta);
        (beta, is_one_group)
    }

    fn solve_block_in<T: Real>(
        &mut self,
        working_set: &[u32],
        limits: BlockLimits,
    ) -> Result<BlockOutcome, Stop> {
        let variables = &mut self.variables;
        let size = working_set.len();
        let definitions: Vec<Variable> =
            working_set.iter().map(|&at| variables.definitions[at as usize]).collect();
        let old_beta: Vec<f64> = working_set.iter().map(|&at| variables.beta[at as usize]).collect();
        // Only differences within a group matter. Without its midpoint, a gradient loses fewer digits in float32.
        let midpoints = [0, 1].map(|group| self.active.extremes.midpoint(group));
        let centred = |(&at, variable): (&u32, &Variable)| {
            T::of(variables.gradient(at) - midpoints[usize::from(variable.group)])
        };
        let old_gradient = Aligned::collect(working_set.iter().zip(&definitions).map(centred), T::zero());

        let samples: Vec<u32> = definitions.iter().map(|variable| variable.sample).collect();
        let stride = old_gradient.len();
        let kernel = self.block_buffer.lend::<T>(size * stride);
        variables.sums.block(&samples, T::values(kernel), stride)?;
        for row in kernel.chunks_exact_mut(stride) {
            row[size..].fill(T::zero());
        }

        let kernel = &*kernel;
        let (block, steps) = self.active.meanwhile(variables, || {
            let mut block = Block::new(&definitions, old_beta.clone(), old_gradient.clone());
            block.add_rows(0..size, kernel);
            let steps = block_solver::solve(&mut block, limits);
            (block, steps)
        })?;
        // A quadratic changes by the step times the mean of the gradients at its two ends.
        let decrease_of = |at: usize| {
            (old_beta[at] - block.beta[at]) * (old_gradient[at] + block.gradient[at]).wide() / 2.0
        };
        let decrease = (0..size).map(decrease_of).sum();
        let n_newton_members = if steps.newton > 0 { block.free_variables().len() } else { 0 };
        let changes = variables.assign(working_set.iter().copied().zip(block.beta));
        Ok(BlockOutcome {
            n_moved: changes.len(),
            changes: vec![changes],
            decrease,
            steps: steps.smo,
            ran_out_of_steps: steps.smo == limits.steps,
            n_newton_members,
        })
    }
}

impl<'a> Decomposable<'a> for StandardQp<'a> {
    fn sums(&mut self) -> &mut KernelSums<'a> {
        &mut self.variables.sums
    }

    fn prepare(&mut self) -> Result<u64, Stop> {
        self.variables.sums.announce_active_rows();
        let completion = self.variables.complete_sums(self.merged.n_removed());
        // Even with no time left, the point must be feasible to make a model.
        let repair = self.make_feasible();
        completion.and(repair)?;

        let max_iterations = self.limits.max_iterations.saturating_sub(self.start_iterations);
        let limits = Limits { max_iterations, ..self.limits };
        small_problem::solve(&mut self.variables, self.merged.problem.unit, limits)
    }

    fn objective(&self) -> f64 {
        self.variables.objective()
    }

    fn n_active(&self) -> usize {
        self.active.len()
    }

    fn assess(&mut self, objective: f64, iterations: u64, next: NextRound) -> Result<Assessment, Stop> {
        self.active.load(&mut self.variables, next)?;
        let gap = self.active.extremes.gap();
        let noise = match self.working_set.members() {
            [] => self.variables.noise(0..self.variables.beta.len() as u32),
            members => self.variables.noise(members.iter().copied()),
        };
        if self.has_diverged() {
            return Err(Failure::Unbounded.into());
        }
        if !(noise + gap + objective).is_finite() {
            let has_infinite_bounds = self.merged.problem.has_infinite_bounds();
            return Err(if has_infinite_bounds { Failure::Unbounded } else { Failure::Overflow }.into());
        }
        Ok(Assessment { gap, tolerance: self.tolerance(objective, iterations), noise })
    }

    fn n_shrinkable(&self) -> usize {
        self.active.n_shrinkable
    }

    fn shrink(&mut self) -> Result<Vec<u32>, Stop> {
        self.active.shrink(&mut self.variables)?;
        let mut rows: Vec<u32> = self.active.members.iter().map(|&at| self.variables.row(at)).collect();
        rows.dedup();
        Ok(rows)
    }

    fn unshrink(&mut self) {
        self.active.unshrink();
    }

    fn select(&mut self, size: usize) -> Result<Vec<u32>, Stop> {
        let Self { variables, active, working_set, .. } = self;
        let neighbours = self.neighbourhoods.find(variables, active, working_set.members(), size)?;
        Ok(working_set.select(variables, active, size, neighbours))
    }

    fn solve_block(&mut self, working_set: &[u32], limits: BlockLimits) -> Result<BlockOutcome, Stop> {
        let variables = &self.variables;
        let has_huge_gradient = working_set.iter().any(|&at| variables.has_huge_gradient(at));
        let precision = variables.sums.block_precision(working_set.iter().map(|&at| variables.row(at)));
        if has_huge_gradient || precision == Precision::Double {
            self.solve_block_in::<f64>(working_set, limits)
        } else {
            self.solve_block_in::<f32>(working_set, limits)
        }
    }

    fn update_gradient(
        &mut self,
        working_set: &[u32],
        changes: &[Vec<Term>],
        next: NextRound,
    ) -> Result<(), Stop> {
        self.active.update(&mut self.variables, working_set, &changes[0], next)
    }

    fn collect(&mut self) -> Result<(), Stop> {
        self.active.collect(&mut self.variables)
    }

    fn certify(&mut self, certificate: &mut Certificate) -> Result<Verdict, Stop> {
        self.make_feasible()?;
        self.variables.recompute_length();
        let problem = self.merged.original;
        let (beta, is_one_group) = self.returned_beta();
        let rows = &self.variables.rows;
        let entry = |(at, (variable, &beta)): (usize, (&Variable, &f64))| Entry {
            row: rows[self.merged.merged_index(at)],
            output: 0,
            group: if is_one_group { 0 } else { variable.group.into() },
            linear: variable.linear,
            lower: variable.lower,
            upper: variable.upper,
            beta,
        };
        let candidate = Candidate {
            entries: problem.variables.iter().zip(&beta).enumerate().map(entry),
            group_sums: if is_one_group { &[0.0; 2] } else { &problem.group_sums },
            unit: problem.unit,
            is_rescaled: problem.is_rescaled,
        };
        certificate.judge(&candidate, &mut self.variables.sums)
    }

    fn should_hand_over(&self) -> bool {
        if !self.stalls_without_tube {
            return false;
        }
        let (_, is_one_group) = self.returned_beta();
        is_one_group
    }
}
