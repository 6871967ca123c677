//! Prepares the training data once, and solves each machine's problem on it.

use std::time::Instant;

use super::lesson::Lesson;
use super::{assemble, calibration};
use crate::backend::TrainingSet;
use crate::data::{Samples, Scaler, Targets, checked_weights};
use crate::error::{Error, Result};
use crate::formulation::{Case, Reading, side_weights};
use crate::kernel::Kernel;
use crate::matrix::KernelMatrix;
use crate::model::{Machine, Model};
use crate::params::Params;
use crate::solver::{Effort, Limits, Point, Problem, Solution, Status, Watch};
use crate::threads;

/// It serves any parameters that differ from its own only in `c`, `nu`, `epsilon` and the limits.
pub(crate) struct Trainer<'a> {
    pub set: TrainingSet<'a>,
    pub lesson: Lesson,
    pub scaler: Option<Scaler>,
    /// With gamma as a number.
    pub kernel: Kernel,
    first_copies: Vec<u32>,
    pub started: Instant,
}

/// One machine's solved problem.
pub(crate) struct Solved {
    pub problem: Problem,
    pub solution: Solution,
    pub reading: Reading,
}

/// A machine whose `vectors` are still training rows, and how its solve went.
#[derive(Default)]
pub(crate) struct Trained {
    pub machine: Machine,
    pub status: Status,
    pub kkt_gap: f64,
    pub duality_gap: f64,
    pub effort: Effort,
}

impl<'a> Trainer<'a> {
    pub fn new(
        params: &Params,
        samples: Samples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        let started = Instant::now();
        params.check()?;
        if samples.n_rows() == 0 || samples.n_features() == 0 {
            let (rows, features) = (samples.n_rows(), samples.n_features());
            return Err(Error::Data(format!(
                "the samples are {rows} by {features}, but a fit needs at least one row and one feature"
            )));
        }
        let weights = checked_weights(weights, samples.n_rows())?;
        let lesson = Lesson::new(params, targets, weights.clone())?;
        threads::run(params.compute.threads, 100.0 * samples.non_zeros() as f64, || {
            let scaler = Scaler::fit(params.scale, &samples, &weights)?;
            let samples =
                scaler.as_ref().map(|scaler| scaler.apply(&samples)).transpose()?.unwrap_or(samples);
            let kernel = params.kernel.resolve(&samples, Some(&weights))?;
            let set = TrainingSet::new(&kernel, samples, &params.compute)?;
            Ok(Self { first_copies: set.first_copies(), set, lesson, scaler, kernel, started })
        })
    }

    pub fn n_problems(&self, params: &Params) -> usize {
        self.lesson.n_machines() * if params.probability { 1 + calibration::FOLDS } else { 1 }
    }

    pub fn fit(&self, params: &Params, watch: &Watch) -> Result<Model> {
        let trained = self.each_machine(params, |_, cases, matrix| {
            let solved = solve(params, cases, matrix, None, watch)?;
            let mut trained = Trained::new(cases, solved.as_ref());
            if params.probability {
                calibration::calibrate(params, cases, solved.as_ref(), matrix, watch, &mut trained)?;
            }
            Ok(trained)
        })?;
        Ok(assemble::model(self, params, trained))
    }

    /// Runs a job for each machine on the pool, the largest first, with its cases and its share of the cache.
    pub fn each_machine<R: Send + Sync>(
        &self,
        params: &Params,
        job: impl Fn(usize, &[Case], &mut dyn KernelMatrix) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut order: Vec<usize> = (0..self.lesson.n_machines()).collect();
        order.sort_by_cached_key(|&machine| std::cmp::Reverse(self.lesson.size(machine)));
        let work = if params.solver == crate::Solver::Clarabel { f64::INFINITY } else { self.set.work() };
        let mut results = self.set.engine.run(work, || {
            let cache_bytes = params.cache_bytes / threads::available().min(order.len());
            threads::queue(order.len(), |turn| {
                let (machine, mut matrix) = (order[turn], self.set.matrix(cache_bytes));
                match (
                    job(machine, &self.lesson.cases(machine, &self.first_copies), &mut *matrix),
                    self.lesson.describe(machine),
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

/// `None` if one of two classes has no weight, so that there is nothing to solve.
pub(crate) fn solve(
    params: &Params,
    cases: &[Case],
    matrix: &mut dyn KernelMatrix,
    start: Option<Point>,
    watch: &Watch,
) -> Result<Option<Solved>> {
    if params.task.is_classification() && side_weights(cases).contains(&0.0) {
        watch.finish_one();
        return Ok(None);
    }
    let (problem, limits) = (
        params.formulation().problem(cases),
        Limits { tol: params.tol, max_iterations: params.max_iterations.unwrap_or(u64::MAX), watch },
    );
    let mut solution = params.solver.solve(&problem, matrix, start, limits)?;
    let reading = params.formulation().read(&solution)?;
    // Nu-SVC divides by its margin, and one too thin to resolve leaves the scores short of the tolerance.
    if reading.scale * solution.optimality.extremes.gap() > 1.01 * params.tol {
        solution.status = solution.status.max(Status::Stalled);
    }
    Ok(Some(Solved { problem, solution, reading }))
}

/// The score of a machine that had nothing to solve: it always points to the side that has weight.
fn walkover(cases: &[Case]) -> f64 {
    if side_weights(cases)[1] > 0.0 { 1.0 } else { -1.0 }
}

/// The score of each case, whether it had weight or not.
pub(crate) fn scores(cases: &[Case], solved: Option<&Solved>) -> Vec<f64> {
    let Some(Solved { solution, reading, .. }) = solved else { return vec![walkover(cases); cases.len()] };
    let outputs = solution.point.outputs.iter().step_by(solution.point.outputs.len() / cases.len());
    outputs.map(|output| reading.scale * output + reading.intercept).collect()
}

impl Trained {
    pub fn new(cases: &[Case], solved: Option<&Solved>) -> Self {
        let Some(Solved { problem, solution, reading }) = solved else {
            return Self {
                machine: Machine { intercept: walkover(cases), ..Machine::default() },
                ..Self::default()
            };
        };
        let (Solution { point, optimality, status, effort }, each) =
            (solution, problem.variables.len() / cases.len());
        let mut machine = Machine {
            intercept: reading.intercept,
            iterations: effort.iterations,
            dual_objective: 0.0 - optimality.objective,
            ..Machine::default()
        };
        for ((case, values), variables) in
            cases.iter().zip(point.values.chunks(each)).zip(problem.variables.chunks(each))
        {
            let value: f64 = values.iter().sum();
            if value != 0.0 {
                machine.vectors.push(case.row);
                machine.coefficients.push(reading.scale * value);
                machine.at_bound.push(
                    variables.iter().any(|variable| value == variable.lower || value == variable.upper),
                );
            }
        }
        Self {
            machine,
            status: *status,
            kkt_gap: optimality.extremes.gap(),
            duality_gap: optimality.duality_gap,
            effort: *effort,
        }
    }
}
