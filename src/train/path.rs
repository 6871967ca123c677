//! Fits a *path* of candidates, which differ only in `c`, `nu` and `epsilon`, on all the folds of a search. Each
//! fit starts from a neighbour.
//!
//! A fold is the whole data with its test rows' weights at zero. So all folds have the same variables, and
//! where nothing is learnt from the fold before the kernel is, they have the same kernel values too.

use std::cmp::Ordering;
use std::time::Instant;

use super::assemble::assemble;
use super::feasibility;
use super::machines::{self, FinalStates};
use super::solve::{TrainedMachine, solve};
use super::subproblems::Subproblems;
use super::trainer::Trainer;
use super::warm_start::{FinalState, c_ratio};
use crate::data::{Samples, Scaling, Split, Targets};
use crate::error::{Error, Result};
use crate::formulation::{Example, Task};
use crate::kernel::Gamma;
use crate::matrix::KernelMatrix;
use crate::model::Model;
use crate::params::{MultiClass, Params};
use crate::solver::{Monitor, Point};

/// Divides candidates into paths. Each lists its candidates in the order to fit them.
pub(crate) fn group(candidates: &[Params]) -> Vec<Vec<usize>> {
    let shared_part = |params: &Params| Params {
        c: 1.0,
        nu: 1.0,
        epsilon: 0.0,
        progress: None,
        ..params.without_weights()
    };
    let mut paths: Vec<(Params, Vec<usize>)> = Vec::new();
    for (candidate, shared) in candidates.iter().map(shared_part).enumerate() {
        match paths.iter_mut().find(|(of_path, _)| *of_path == shared) {
            Some((_, path)) => path.push(candidate),
            None => paths.push((shared, vec![candidate])),
        }
    }
    // The largest gamma tends to take longest, so it goes first.
    let gamma = |params: &Params| match params.kernel.gamma() {
        Some(Gamma::Value(gamma)) => gamma,
        _ => 0.0,
    };
    paths.sort_by(|(a, _), (b, _)| gamma(b).total_cmp(&gamma(a)));

    let along_path = |&a: &usize, &b: &usize| -> Ordering {
        let by_nu = candidates[a].nu.total_cmp(&candidates[b].nu);
        let widest_tube_first = candidates[b].epsilon.total_cmp(&candidates[a].epsilon);
        let by_c = candidates[a].c.total_cmp(&candidates[b].c);
        by_nu.then(widest_tube_first).then(by_c)
    };
    paths.iter_mut().for_each(|(_, path)| path.sort_by(along_path));
    paths.into_iter().map(|(_, path)| path).collect()
}

/// The number of QPs of one candidate on one fold. It is an error if the targets do not suit the candidate.
pub(crate) fn count_problems(params: &Params, targets: &Targets, weights: &[f64]) -> Result<usize> {
    let subproblems = Subproblems::new(params, targets, weights.to_vec())?;
    subproblems.targets.require_two_classes()?;
    Ok(machines::count_problems(&subproblems, params))
}

/// Whether an error ends the search. Any other belongs to one candidate on one fold.
pub(crate) fn is_fatal(error: &Error) -> bool {
    matches!(
        error,
        Error::Cancelled | Error::Device(_) | Error::Kernel(_) | Error::TooLarge(_) | Error::Parameter { .. }
    )
}

/// A fit starts cold where its answer depends on the start, so that it gives what a fit of its own would.
fn may_start_warm(params: &Params) -> bool {
    params.max_iterations.is_none() && !params.kernel.may_be_indefinite()
}

/// The data of a search.
pub(crate) struct Folds<'a> {
    pub samples: &'a Samples<'a>,
    pub targets: &'a Targets,
    /// These must be checked.
    pub weights: &'a [f64],
    pub splits: &'a [Split],
    pub monitor: &'a Monitor,
}

/// One candidate's model on one fold.
pub(crate) struct FoldModel {
    pub model: Model,
    /// The time of the solves, summed over the machines.
    pub seconds: f64,
}

/// One machine of such a model.
#[derive(Default)]
struct FoldMachine {
    trained: TrainedMachine,
    seconds: f64,
}

/// One machine's solves under one kernel.
struct MachinePath {
    /// The results, candidate by candidate, and within each fold by fold.
    results: std::vec::IntoIter<Result<FoldMachine>>,
    /// The first solution, from which the first solve under the next fold's kernel starts.
    first_point: Option<Point>,
}

impl Folds<'_> {
    /// For each of the path's candidates, what `evaluate` makes of its model on each split.
    pub fn fit_path<T: Clone>(
        &self,
        path: &[Params],
        evaluate: impl Fn(Result<FoldModel>, &Split) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let first = &path[0];
        // These learn more from a fold than one solution for each machine, so their folds share nothing.
        let has_own_solver = first.multi_class == MultiClass::CrammerSinger || first.task == Task::Ridge;
        if first.probability || first.n_landmarks.is_some() || has_own_solver {
            self.fit_model_by_model(path, evaluate)
        } else {
            self.fit_machine_by_machine(path, evaluate)
        }
    }

    /// Within a fold, the candidates share the scaler and the landmark features.
    fn fit_model_by_model<T: Clone>(
        &self,
        path: &[Params],
        evaluate: impl Fn(Result<FoldModel>, &Split) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut outcomes = vec![Vec::new(); path.len()];
        for split in self.splits {
            let trainer = match self.fold_trainer(&path[0], split) {
                Ok(trainer) => trainer,
                Err(error) => {
                    let failure = evaluate(Err(error), split)?;
                    outcomes.iter_mut().for_each(|of_candidate| of_candidate.push(failure.clone()));
                    continue;
                }
            };
            let mut previous_params = &path[0];
            let mut previous_states = Vec::new();
            for (params, of_candidate) in path.iter().zip(&mut outcomes) {
                let fitted = match self.fit_model(&trainer, params, previous_params, &previous_states) {
                    Ok((model, states)) => {
                        previous_params = params;
                        previous_states = states;
                        Ok(model)
                    }
                    Err(error) => Err(error),
                };
                of_candidate.push(evaluate(fitted, split)?);
            }
        }
        Ok(outcomes)
    }

    fn fold_trainer(&self, params: &Params, split: &Split) -> Result<Trainer<'_>> {
        let weights = split.training_weights(self.weights);
        let subproblems = Subproblems::new(params, self.targets, weights.clone())?;
        Trainer::for_subproblems(params, self.samples.view(), subproblems, &weights, self.monitor)
    }

    fn fit_model(
        &self,
        trainer: &Trainer<'_>,
        params: &Params,
        previous_params: &Params,
        previous_states: &[FinalState],
    ) -> Result<(FoldModel, Vec<FinalState>)> {
        let started = Instant::now();
        feasibility::check(&trainer.subproblems, params)?;
        let start = |machine: usize, _: &[Example]| {
            let state = previous_states.get(machine)?;
            let is_usable = !state.rows.is_empty() && may_start_warm(params);
            is_usable.then(|| state.point.scaled(c_ratio(previous_params, params)))
        };
        let (parts, states) = machines::train(trainer, params, self.monitor, FinalStates::Keep, start)?;
        let model = Model::new(parts)?;
        Ok((FoldModel { model, seconds: started.elapsed().as_secs_f64() }, states))
    }

    /// Each machine does all its solves under one kernel in a row, so that they share its cached columns.
    fn fit_machine_by_machine<T: Clone>(
        &self,
        path: &[Params],
        evaluate: impl Fn(Result<FoldModel>, &Split) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let first = &path[0];
        let folds_share_kernel = first.scale == Scaling::None && first.kernel.gamma() != Some(Gamma::Scale);
        let folds_per_kernel = if folds_share_kernel { self.splits.len() } else { 1 };

        let mut outcomes = vec![Vec::new(); path.len()];
        let mut first_points: Vec<Option<Point>> = Vec::new();
        for splits in self.splits.chunks(folds_per_kernel) {
            let scaling_weights = if folds_share_kernel {
                self.weights.to_vec()
            } else {
                splits[0].training_weights(self.weights)
            };
            let all_rows = Subproblems::new(first, self.targets, self.weights.to_vec())?;
            let trainer = Trainer::for_subproblems(
                first,
                self.samples.view(),
                all_rows,
                &scaling_weights,
                self.monitor,
            )?;
            let folds: Vec<Option<Subproblems>> =
                splits.iter().map(|split| self.fold_subproblems(first, split).ok()).collect();

            let mut machine_paths = trainer.map_machines(first, true, |machine, examples, matrix| {
                let start = first_points.get(machine).cloned().flatten();
                self.solve_along(path, &folds, examples, matrix, start)
            })?;
            first_points = machine_paths.iter_mut().map(|machine| machine.first_point.take()).collect();

            for (params, of_candidate) in path.iter().zip(&mut outcomes) {
                for split in splits {
                    let machines =
                        machine_paths.iter_mut().filter_map(|machine| machine.results.next()).collect();
                    of_candidate
                        .push(evaluate(self.assemble_fold(&trainer, params, split, machines), split)?);
                }
            }
        }
        Ok(outcomes)
    }

    /// Solves one machine for each candidate on each fold, each time from the solution before.
    fn solve_along(
        &self,
        path: &[Params],
        folds: &[Option<Subproblems>],
        examples: &[Example],
        matrix: &mut dyn KernelMatrix,
        start: Option<Point>,
    ) -> Result<MachinePath> {
        let mut results = Vec::new();
        let mut first_point = None;
        let mut previous_point = start;
        let mut previous_params = &path[0];
        for params in path {
            for fold in folds {
                let Some(fold) = fold.as_ref().filter(|fold| feasibility::check(fold, params).is_ok()) else {
                    // `assemble_fold` meets the same error, and reports it.
                    self.monitor.finish_one();
                    results.push(Ok(FoldMachine::default()));
                    continue;
                };
                let started = Instant::now();
                let start = match previous_point.take() {
                    Some(point) if may_start_warm(params) => {
                        Some(point.scaled(c_ratio(previous_params, params)))
                    }
                    _ => None,
                };
                let examples: Vec<Example> =
                    examples.iter().map(|&example| fold.targets.reweighted(example)).collect();
                match solve(params, fold, &examples, matrix, start, self.monitor) {
                    Ok(solved) => {
                        let trained = TrainedMachine::new(&examples, solved.as_ref());
                        results.push(Ok(FoldMachine { trained, seconds: started.elapsed().as_secs_f64() }));
                        previous_point = solved.map(|solved| solved.solution.point);
                        previous_params = params;
                    }
                    Err(error) if is_fatal(&error) => return Err(error),
                    Err(error) => results.push(Err(error)),
                }
                if results.len() == 1 {
                    first_point = previous_point.clone().map(Point::without_kernel_sums);
                }
            }
        }
        Ok(MachinePath { results: results.into_iter(), first_point })
    }

    fn assemble_fold(
        &self,
        trainer: &Trainer<'_>,
        params: &Params,
        split: &Split,
        machines: Vec<Result<FoldMachine>>,
    ) -> Result<FoldModel> {
        let fold = self.fold_subproblems(params, split)?;
        feasibility::check(&fold, params)?;
        let machines: Vec<FoldMachine> = machines.into_iter().collect::<Result<_>>()?;
        let seconds = machines.iter().map(|machine| machine.seconds).sum();
        let trained = machines.into_iter().map(|machine| machine.trained).collect();
        let model = Model::new(assemble(trainer, &fold.targets, params, trained)?)?;
        Ok(FoldModel { model, seconds })
    }

    fn fold_subproblems(&self, params: &Params, split: &Split) -> Result<Subproblems> {
        Subproblems::new(params, self.targets, split.training_weights(self.weights))
    }
}
