//! Prepares the training data once, and solves each machine's problem on it.

use std::time::Instant;

use super::landmarks::Approximation;
use super::subproblems::Lesson;
use super::warm_start::Remains;
use super::{assemble, crammer_singer, diagnosis, platt};
use crate::backend::{Compute, Device, TrainingSet};
use crate::data::{Samples, Scaler, Targets, checked_weights};
use crate::error::{Error, Result};
use crate::formulation::{Case, Reading, side_weights};
use crate::kernel::Kernel;
use crate::matrix::KernelMatrix;
use crate::model::{Machine, Model};
use crate::params::{MultiClass, Params};
use crate::solver::{Effort, Point, Problem, Solution, Status, Watch};
use crate::threads;

/// It serves any parameters that differ from its own only in `c`, `nu`, `epsilon` and the limits.
pub(crate) struct Trainer<'a> {
    pub set: TrainingSet<'a>,
    pub lesson: Lesson,
    pub scaler: Option<Scaler>,
    /// With gamma as a number.
    pub kernel: Kernel,
    pub approximation: Option<Approximation>,
    /// What the user should know about the kernel on these samples.
    pub kernel_warning: Option<String>,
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
    pub tube: Option<f64>,
    pub effort: Effort,
}

impl<'a> Trainer<'a> {
    pub fn new(
        params: &Params,
        samples: Samples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
        watch: &Watch,
    ) -> Result<Self> {
        params.check()?;
        check_size(&samples)?;
        let weights = checked_weights(weights, samples.n_rows())?;
        let lesson = Lesson::new(params, targets, weights.clone())?;
        lesson.check(params)?;
        Self::for_lesson(params, samples, lesson, &weights, watch)
    }

    /// The scaler and gamma are learnt from the rows that have `weights`.
    pub fn for_lesson(
        params: &Params,
        samples: Samples<'a>,
        lesson: Lesson,
        weights: &[f64],
        watch: &Watch,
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
                        Approximation::new(params, count, &kernel, &samples, &lesson, watch)?;
                    let on_cpu = Compute { device: Device::Cpu, ..params.compute.clone() };
                    (TrainingSet::new(&Kernel::Linear, features, &on_cpu)?, Some(approximation))
                }
            };
            Ok(Self {
                first_copies: set.first_copies(),
                set,
                lesson,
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
        watch: &Watch,
        remembers: bool,
        start: impl Fn(usize, &[Case]) -> Option<Point> + Sync,
    ) -> Result<(Model, Vec<Remains>)> {
        if params.multi_class == MultiClass::CrammerSinger {
            return Ok((
                assemble(self, &self.lesson, params, crammer_singer::train(self, params, watch)?),
                Vec::new(),
            ));
        }
        let results = self.each_machine(params, params.probability, |machine, cases, matrix| {
            let solved = solve(params, &self.lesson, cases, matrix, start(machine, cases), watch)?;
            let mut trained = Trained::new(cases, solved.as_ref());
            if params.probability {
                platt::calibrate(
                    params,
                    &self.lesson,
                    cases,
                    solved.as_ref(),
                    (&self.set, matrix),
                    watch,
                    &mut trained,
                )?;
            }
            Ok((
                trained,
                solved.filter(|_| remembers).map(|solved| Remains::new(cases, solved)).unwrap_or_default(),
            ))
        })?;
        let (trained, remains) = results.into_iter().unzip();
        Ok((assemble(self, &self.lesson, params, trained), remains))
    }

    /// Runs a job for each machine on the pool, the largest first, with its cases and its share of the cache.
    pub fn each_machine<R: Send + Sync>(
        &self,
        params: &Params,
        is_reused: bool,
        job: impl Fn(usize, &[Case], &mut dyn KernelMatrix) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut order: Vec<usize> = (0..self.lesson.n_machines()).collect();
        order.sort_by_cached_key(|&machine| std::cmp::Reverse(self.lesson.size(machine)));
        let work = if params.solver == crate::Solver::Clarabel { f64::INFINITY } else { self.set.work() };
        let mut results = self.set.engine.run(work, || {
            let cache_bytes = params.cache_bytes / threads::available().min(order.len());
            threads::queue(order.len(), |turn| {
                let (machine, mut matrix) = (order[turn], self.set.matrix(cache_bytes, is_reused));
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
    lesson: &Lesson,
    cases: &[Case],
    matrix: &mut dyn KernelMatrix,
    start: Option<Point>,
    watch: &Watch,
) -> Result<Option<Solved>> {
    if params.task.is_classification() && side_weights(cases).contains(&0.0) {
        watch.finish_one();
        return Ok(None);
    }
    let formulation = lesson.formulation(params);
    let problem = formulation.problem(cases);
    let solution = params.solver.solve(&problem, matrix, start, params.limits(watch))?;
    let reading = formulation.read(&solution)?;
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
        let (Solution { point, optimality, status, kkt_gap, effort }, each) =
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
            kkt_gap: *kkt_gap,
            duality_gap: optimality.duality_gap,
            effort: *effort,
            tube: reading.tube,
        }
    }
}
