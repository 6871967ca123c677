//! Prepares the training samples once, and lends each machine its examples and its kernel matrix.

use std::sync::OnceLock;
use std::time::Instant;

use super::landmarks::Landmarks;
use super::rows::TrainingRows;
use super::schedule::{Job, Schedule};
use super::subproblems::Subproblems;
use super::{diagnosis, feasibility};
use crate::backend::TrainingSet;
use crate::backend::cluster::{Cluster, ClusterSet, Workers};
use crate::data::{Samples, Scaler, Targets, checked_weights};
use crate::error::{Error, Result, require};
use crate::formulation::{Example, Task};
use crate::kernel::Kernel;
use crate::matrix::KernelMatrix;
use crate::params::Params;
use crate::solver::{Monitor, Solver};
use crate::threads;
use crate::tuning::prediction::TRAINING_PREPARATION_WORK_PER_VALUE;

/// Training data that are ready to be solved on. They serve any parameters that differ from those that prepared
/// them only in `c`, `nu`, `epsilon` and the limits.
pub(super) struct Trainer<'a> {
    pub rows: TrainingRows<'a>,
    pub subproblems: Subproblems,
    pub scaler: Option<Scaler>,
    /// The kernel, with gamma as a number.
    pub kernel: Kernel,
    pub landmarks: Option<Landmarks>,
    /// What the user should know about the kernel on these samples.
    pub kernel_warning: Option<String>,
    /// For each row, the first row that is equal to it.
    first_copies: Vec<u32>,
    pub started: Instant,
}

impl<'a> Trainer<'a> {
    /// Checks all the input, and prepares it.
    pub fn new(
        params: &Params,
        samples: Samples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
        monitor: &Monitor,
    ) -> Result<Self> {
        params.check()?;
        check_not_empty(samples.n_rows(), samples.n_features())?;
        let weights = checked_weights(weights, samples.n_rows())?;
        let subproblems = feasible_subproblems(params, targets, &weights)?;
        Self::for_subproblems(params, samples, subproblems, &weights, monitor)
    }

    /// The same for samples that stay on a cluster's workers.
    pub fn on_cluster(
        params: &Params,
        cluster: &'a dyn Cluster,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        let started = Instant::now();
        params.check()?;
        check_suits_cluster(params)?;
        let mut workers = Workers::new(cluster)?;
        check_not_empty(workers.n_rows(), workers.n_features())?;
        let weights = checked_weights(weights, workers.n_rows())?;
        let subproblems = feasible_subproblems(params, targets, &weights)?;

        let scaler = workers.scale(params.scale, &weights)?;
        let kernel = workers.resolve(&params.kernel, &weights)?;
        let count_near = |row, squared_radius, limit| workers.count_near(row, squared_radius, limit);
        let kernel_warning = diagnosis::identity_kernel_warning(&kernel, workers.n_rows(), count_near)?;
        let set = ClusterSet::new(workers, &kernel, params.compute.threads)?;
        let first_copies = set.first_copies.clone();
        let rows = TrainingRows::OnCluster(set);
        Ok(Self { rows, subproblems, scaler, kernel, landmarks: None, kernel_warning, first_copies, started })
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
        check_not_empty(samples.n_rows(), samples.n_features())?;
        let work = TRAINING_PREPARATION_WORK_PER_VALUE * samples.non_zeros() as f64;
        threads::run(params.compute.threads, work, || {
            let scaler = Scaler::fit(params.scale, &samples, weights)?;
            let samples = match &scaler {
                Some(scaler) => scaler.apply(&samples)?,
                None => samples,
            };
            let kernel = params.kernel.resolve(&samples, Some(weights))?;
            let count_near =
                |row, squared_radius, limit| Ok(samples.count_near(samples.row(row), squared_radius, limit));
            let kernel_warning = diagnosis::identity_kernel_warning(&kernel, samples.n_rows(), count_near)?;

            let n_rows = samples.n_rows();
            let (landmarks, rows) = match params.n_landmarks {
                Some(count) => {
                    let (landmarks, features) =
                        Landmarks::new(params, count, &kernel, samples, &subproblems.targets, monitor)?;
                    (Some(landmarks), features)
                }
                None => (None, TrainingRows::Local(TrainingSet::new(&kernel, samples, &params.compute)?)),
            };
            let first_copies =
                rows.local().map_or_else(|| (0..n_rows as u32).collect(), TrainingSet::first_copies);
            Ok(Self { rows, subproblems, scaler, kernel, landmarks, kernel_warning, first_copies, started })
        })
    }

    /// Calls `train` for each machine on the pool, the largest first, with its examples and its share of the
    /// cache. `solves_repeatedly` says whether one matrix will serve several solves.
    pub fn map_machines<R: Send + Sync>(
        &self,
        params: &Params,
        solves_repeatedly: bool,
        train: impl Fn(usize, &[Example], &mut dyn KernelMatrix) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let on_cpu = self.rows.local().filter(|set| !set.engine.has_gpu());
        let schedule = Schedule::new(&self.subproblems, on_cpu.map(|_| &self.first_copies[..]));
        let n_jobs = schedule.jobs.len();
        // Clarabel's time is cubic, so even a small problem is worth the pool.
        let work = if params.solver == Solver::Clarabel { f64::INFINITY } else { self.rows.work() };

        let results: Vec<OnceLock<R>> = (0..self.subproblems.n_machines()).map(|_| OnceLock::new()).collect();
        let train_machine = |machine: usize, matrix: &mut dyn KernelMatrix| {
            let examples = self.subproblems.examples(machine, &self.first_copies);
            let result =
                train(machine, &examples, matrix).map_err(|error| self.with_classes_named(error, machine))?;
            _ = results[machine].set(result);
            Ok(())
        };
        self.rows.engine().run(work, || {
            let cache_bytes = params.cache_budget() / threads::available().min(n_jobs);
            threads::queue(n_jobs, |job| match schedule.jobs[job] {
                Job::Machine(machine) => {
                    train_machine(machine, &mut *self.rows.matrix(cache_bytes, solves_repeatedly))
                }
                Job::Pairs(first, second) => {
                    let sides = [first, second].map(|side| &schedule.sides[side][..]);
                    let [first_side, second_side] = sides.map(|classes| self.samples_of(classes));
                    let mut matrix = on_cpu
                        .expect("only then are pairs grouped")
                        .stored_matrix(&first_side, &second_side)?;
                    self.subproblems
                        .machines_between(sides)
                        .try_for_each(|machine| train_machine(machine, &mut matrix))
                }
            })
        })?;
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// The samples of each of these classes.
    fn samples_of(&self, classes: &[usize]) -> Vec<Vec<u32>> {
        let rows_of = |&class: &usize| self.subproblems.targets.rows_by_class[class].iter();
        classes
            .iter()
            .map(|class| rows_of(class).map(|&row| self.first_copies[row as usize]).collect())
            .collect()
    }

    fn with_classes_named(&self, error: Error, machine: usize) -> Error {
        match (error, self.subproblems.describe(machine)) {
            (Error::Unsolvable(cause), Some(classes)) => Error::Unsolvable(format!("for {classes}, {cause}")),
            (error, _) => error,
        }
    }
}

fn feasible_subproblems(params: &Params, targets: &Targets, weights: &[f64]) -> Result<Subproblems> {
    let subproblems = Subproblems::new(params, targets, weights.to_vec())?;
    feasibility::check(&subproblems, params)?;
    Ok(subproblems)
}

/// Refuses whatever needs all the rows in one place.
fn check_suits_cluster(params: &Params) -> Result<()> {
    let on_cluster = |expected: &str| format!("{expected} while the rows stay on a cluster's workers");
    let is_built_in = !matches!(params.kernel, Kernel::Precomputed | Kernel::Custom(_));
    require(is_built_in, "kernel", params.kernel.name(), &on_cluster("a built-in formula"))?;
    require(params.task != Task::Ridge, "task", params.task, &on_cluster("another"))?;
    require(params.solver == Solver::Decomposition, "solver", params.solver, &on_cluster("decomposition"))?;
    require(params.n_landmarks.is_none(), "n_landmarks", "set", &on_cluster("unset"))
}

fn check_not_empty(n_rows: usize, n_features: usize) -> Result<()> {
    match (n_rows, n_features) {
        (1.., 1..) => Ok(()),
        (rows, features) => Err(Error::Data(format!(
            "the samples are {rows} by {features}, but a fit needs at least one row and one feature"
        ))),
    }
}
