//! Prepares the training data once, and solves each machine's problem on it.

use std::time::Instant;

use super::landmarks::Landmarks;
use super::subproblems::Subproblems;
use super::warm_start::FinalState;
use super::{assemble, crammer_singer, diagnosis, platt};
use crate::backend::{Compute, Device, TrainingSet};
use crate::data::{Samples, Scaler, Targets, checked_weights};
use crate::error::{Error, Result};
use crate::formulation::{DecisionOffsets, Example, side_weights};
use crate::kernel::Kernel;
use crate::matrix::KernelMatrix;
use crate::model::{Machine, Model};
use crate::params::{MultiClass, Params};
use crate::solver::{Monitor, Point, Problem, Solution, SolverStats, Status};
use crate::threads;

/// It serves any parameters that differ from its own only in `c`, `nu`, `epsilon` and the limits.
pub(crate) struct Trainer<'a> {
    pub set: TrainingSet<'a>,
    pub subproblems: Subproblems,
    pub scaler: Option<Scaler>,
    /// With gamma as a number.
    pub kernel: Kernel,
    pub approximation: Option<Landmarks>,
    /// What the user should know about the kernel on these samples.
    pub kernel_warning: Option<String>,
    first_copies: Vec<u32>,
    pub started: Instant,
}

/// One machine's solved problem.
pub(crate) struct Solved {
    pub problem: Problem,
    pub solution: Solution,
    pub offsets: DecisionOffsets,
}

/// A machine whose `vectors` are still training rows, and how its solve went.
#[derive(Default)]
pub(crate) struct Trained {
    pub machine: Machine,
    pub status: Status,
    pub kkt_gap: f64,
    pub duality_gap: f64,
    pub tube: Option<f64>,
    pub stats: SolverStats,
}

impl<'a> Trainer<'a> {
    pub fn new(
        params: &Params,
        samples: Samples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
        monitor: &Monitor,
    ) -> Result<Self> {
        params.check()?;
        check_size(&samples)?;
        let weights = checked_weights(weights, samples.n_rows())?;
        let subproblems = Subproblems::new(params, targets, weights.clone())?;
        subproblems.check(params)?;
        Self::for_subproblems(params, samples, subproblems, &weights, monitor)
    }

    /// The scaler and gamma are learnt from the rows that have `weights`.
    pub fn for_subproblems(
        params: &Params,
        samples: Samples<'a>,
        subproblems: Subproblems,
        weights: &[f64],
        monitor: &Monitor,
    ) -> Result<Self> {
        let started = Instant::now();
        check_size(&samples)?;
        threads::run(params.compute.threads, 100.0 * samples.non_zeros() as f64, || {
            let scaler = Scaler::fit(params.scale, &samples, weights)?;
            let samples =
                scaler.as_ref().map(|scaler| scaler.apply(&samples)).transpose()?.unwrap_or(samples);
            let kernel = params.kernel.resolve(&samples, Some(weights))?;
            let kernel_warning = diagnosis::nearly_identity(&kernel, &samples);
            let (set, approximation) = match params.n_landmarks {
                None => (TrainingSet::new(&kernel, samples, &params.compute)?, None),
                Some(count) => {
                    let (approximation, features) =
                        Landmarks::new(params, count, &kernel, &samples, &subproblems, monitor)?;
                    let on_cpu = Compute { device: Device::Cpu, ..params.compute.clone() };
                    (TrainingSet::new(&Kernel::Linear, features, &on_cpu)?, Some(approximation))
                }
            };
            Ok(Self {
                first_copies: set.first_copies(),
                set,
                subproblems,
                scaler,
                kernel,
                approximation,
                kernel_warning,
                started,
            })
        })
    }

    /// Starts each machine where `start` says. If it `remembers`, it returns each machine's solution too.
    pub fn fit_from(
        &self,
        params: &Params,
        monitor: &Monitor,
        remembers: bool,
        start: impl Fn(usize, &[Example]) -> Option<Point> + Sync,
    ) -> Result<(Model, Vec<FinalState>)> {
        if params.multi_class == MultiClass::CrammerSinger {
            return Ok((
                assemble(self, &self.subproblems, params, crammer_singer::train(self, params, monitor)?),
                Vec::new(),
            ));
        }
        let results = self.each_machine(params, params.probability, |machine, examples, matrix| {
            let solved =
                solve(params, &self.subproblems, examples, matrix, start(machine, examples), monitor)?;
            let mut trained = Trained::new(examples, solved.as_ref());
            if params.probability {
                platt::calibrate(
                    params,
                    &self.subproblems,
                    examples,
                    solved.as_ref(),
                    (&self.set, matrix),
                    monitor,
                    &mut trained,
                )?;
            }
            Ok((
                trained,
                solved
                    .filter(|_| remembers)
                    .map(|solved| FinalState::new(examples, solved))
                    .unwrap_or_default(),
            ))
        })?;
        let (trained, remains) = results.into_iter().unzip();
        Ok((assemble(self, &self.subproblems, params, trained), remains))
    }

    /// Runs a job for each machine on the pool, the largest first, with its cases and its share of the cache.
    pub fn each_machine<R: Send + Sync>(
        &self,
        params: &Params,
        is_reused: bool,
        job: impl Fn(usize, &[Example], &mut dyn KernelMatrix) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut order: Vec<usize> = (0..self.subproblems.n_machines()).collect();
        order.sort_by_cached_key(|&machine| std::cmp::Reverse(self.subproblems.size(machine)));
        let work = if params.solver == crate::Solver::Clarabel { f64::INFINITY } else { self.set.work() };
        let mut results = self.set.engine.run(work, || {
            let cache_bytes = params.cache_bytes / threads::available().min(order.len());
            threads::queue(order.len(), |turn| {
                let (machine, mut matrix) = (order[turn], self.set.matrix(cache_bytes, is_reused));
                match (
                    job(machine, &self.subproblems.examples(machine, &self.first_copies), &mut *matrix),
                    self.subproblems.describe(machine),
                ) {
                    (Err(Error::Unsolvable(cause)), Some(sides)) => {
                        Err(Error::Unsolvable(format!("for {sides}, {cause}")))
                    }
                    (result, _) => Ok((machine, result?)),
                }
            })
        })?;
        results.sort_by_key(|&(machine, _)| machine);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

fn check_size(samples: &Samples<'_>) -> Result<()> {
    match (samples.n_rows(), samples.n_features()) {
        (1.., 1..) => Ok(()),
        (rows, features) => Err(Error::Data(format!(
            "the samples are {rows} by {features}, but a fit needs at least one row and one feature"
        ))),
    }
}

/// `None` if one of two classes has no weight, so that there is nothing to solve.
pub(crate) fn solve(
    params: &Params,
    subproblems: &Subproblems,
    examples: &[Example],
    matrix: &mut dyn KernelMatrix,
    start: Option<Point>,
    monitor: &Monitor,
) -> Result<Option<Solved>> {
    if params.task.is_classification() && side_weights(examples).contains(&0.0) {
        monitor.finish_one();
        return Ok(None);
    }
    let formulation = subproblems.formulation(params);
    let problem = formulation.problem(examples);
    let solution = params.solver.solve(&problem, matrix, start, params.limits(monitor))?;
    let offsets = formulation.recover(&solution)?;
    Ok(Some(Solved { problem, solution, offsets }))
}

/// The score of a machine that had nothing to solve: it always points to the side that has weight.
fn constant_score(examples: &[Example]) -> f64 {
    if side_weights(examples)[1] > 0.0 { 1.0 } else { -1.0 }
}

/// The score of each case, whether it had weight or not.
pub(crate) fn scores(examples: &[Example], solved: Option<&Solved>) -> Vec<f64> {
    let Some(Solved { solution, offsets, .. }) = solved else {
        return vec![constant_score(examples); examples.len()];
    };
    let outputs =
        solution.point.kernel_sums.iter().step_by(solution.point.kernel_sums.len() / examples.len());
    outputs.map(|output| offsets.scale * output + offsets.intercept).collect()
}

impl Trained {
    pub fn new(examples: &[Example], solved: Option<&Solved>) -> Self {
        let Some(Solved { problem, solution, offsets }) = solved else {
            return Self {
                machine: Machine { intercept: constant_score(examples), ..Machine::default() },
                ..Self::default()
            };
        };
        let (Solution { point, optimality, status, kkt_gap, stats }, each) =
            (solution, problem.variables.len() / examples.len());
        let mut machine = Machine {
            intercept: offsets.intercept,
            iterations: stats.iterations,
            dual_objective: 0.0 - optimality.objective,
            ..Machine::default()
        };
        for ((example, values), variables) in
            examples.iter().zip(point.beta.chunks(each)).zip(problem.variables.chunks(each))
        {
            let value: f64 = values.iter().sum();
            if value != 0.0 {
                machine.vectors.push(example.row);
                machine.coefficients.push(offsets.scale * value);
                machine.at_bound.push(
                    variables.iter().any(|variable| value == variable.lower || value == variable.upper),
                );
            }
        }
        Self {
            machine,
            status: *status,
            kkt_gap: *kkt_gap,
            duality_gap: optimality.duality_gap,
            stats: *stats,
            tube: offsets.tube,
        }
    }
}
