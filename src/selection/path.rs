//! Walks the candidates that share a kernel through all the folds, each fit starting from a neighbour.
//!
//! A fold is the whole data with its test rows' weights at zero. So all folds have the same variables, and
//! where nothing is learnt from the fold before the kernel is, they have the same kernel values too.

use std::sync::Mutex;
use std::time::Instant;

use super::{Search, Trial};
use crate::data::{Samples, Scaling, Split, Targets};
use crate::error::{Error, Result};
use crate::formulation::Example;
use crate::kernel::{Gamma, Kernel};
use crate::model::Model;
use crate::params::{MultiClass, Params};
use crate::solver::{Monitor, Point, Status};
use crate::train::{FinalState, Subproblems, Trained, Trainer, assemble, c_ratio, solve};

/// The candidates of each path, in the order to fit them.
pub fn group(candidates: &[Params]) -> Vec<Vec<usize>> {
    let key = |params: &Params| {
        let custom = if let Kernel::Custom(function) = &params.kernel {
            std::sync::Arc::as_ptr(function).addr()
        } else {
            0
        };
        format!("{custom} {:?}", Params { c: 1.0, nu: 1.0, epsilon: 0.0, ..params.without_weights() })
    };
    let mut order: Vec<(String, usize)> = candidates.iter().map(key).zip(0..).collect();
    let place = |at: usize| [candidates[at].nu, -candidates[at].epsilon, candidates[at].c];
    order.sort_by(|a, b| {
        a.0.cmp(&b.0).then(place(a.1).partial_cmp(&place(b.1)).unwrap_or(std::cmp::Ordering::Equal))
    });
    // The largest gamma tends to take longest, so it goes first.
    order.chunk_by(|a, b| a.0 == b.0).rev().map(|path| path.iter().map(|&(_, at)| at).collect()).collect()
}

pub struct Job<'a> {
    pub search: &'a Search,
    /// Those of the search's splits that these samples serve.
    pub splits: &'a [Split],
    pub samples: &'a Samples<'a>,
    pub targets: &'a Targets,
    pub weights: &'a [f64],
    pub monitor: &'a Monitor,
}

/// A machine's result for one candidate on one fold, and the seconds that it took.
type Attempt = Result<(Trained, f64)>;

/// Errors that end the search. Any other belongs to one trial.
fn is_fatal(error: &Error) -> bool {
    matches!(error, Error::Cancelled | Error::Device(_) | Error::TooLarge(_) | Error::Parameter { .. })
}

/// Not where the answer depends on the start, or a trial would not tell what a fit of its own gives.
fn starts_warm(params: &Params) -> bool {
    params.max_iterations.is_none() && !params.kernel.may_be_indefinite()
}

impl Job<'_> {
    /// For each of the path's candidates, a trial for each split.
    pub fn walk(&self, path: &[usize], at_once: usize) -> Result<Vec<Vec<Trial>>> {
        let share = |params: &Params| Params {
            cache_bytes: params.cache_bytes / at_once,
            ..params.without_weights()
        };
        let path: Vec<Params> = path.iter().map(|&at| share(&self.search.candidates[at])).collect();
        let (first, splits) = (&path[0], self.splits);
        let mut trials = vec![Vec::new(); path.len()];
        // These learn more from a fold than one solution for each machine, so the folds share nothing.
        if first.probability || first.n_landmarks.is_some() || first.multi_class == MultiClass::CrammerSinger
        {
            for split in splits {
                trials
                    .iter_mut()
                    .zip(self.walk_fold(&path, split)?)
                    .for_each(|(trials, trial)| trials.push(trial));
            }
            return Ok(trials);
        }
        let is_shared = first.scale == Scaling::None && first.kernel.gamma() != Some(Gamma::Scale);
        let carried = Mutex::new(vec![None; self.whole_subproblems(first)?.n_machines()]);
        for folds in splits.chunks(if is_shared { splits.len() } else { 1 }) {
            let weights =
                if is_shared { self.weights.to_vec() } else { folds[0].training_weights(self.weights) };
            let trainer = Trainer::for_subproblems(
                first,
                self.samples.view(),
                self.whole_subproblems(first)?,
                &weights,
                self.monitor,
            )?;
            let mut attempts = self.solve_all(&trainer, &path, folds, &carried)?;
            for (params, trials) in path.iter().zip(&mut trials) {
                for split in folds {
                    let machines: Vec<Attempt> = attempts.iter_mut().filter_map(Iterator::next).collect();
                    let fitted = self.subproblems(params, split).and_then(|subproblems| {
                        let (trained, seconds): (Vec<Trained>, Vec<f64>) =
                            machines.into_iter().collect::<Result<_>>()?;
                        Ok((seconds.iter().sum(), assemble(&trainer, &subproblems, params, trained)))
                    });
                    trials.push(self.test(fitted, split)?);
                }
            }
        }
        Ok(trials)
    }

    /// A trial for each candidate. They share the fold's scaler and landmark features.
    fn walk_fold(&self, path: &[Params], split: &Split) -> Result<Vec<Trial>> {
        let weights = split.training_weights(self.weights);
        let trainer = Subproblems::new(&path[0], self.targets, weights.clone()).and_then(|subproblems| {
            Trainer::for_subproblems(&path[0], self.samples.view(), subproblems, &weights, self.monitor)
        });
        let trainer = match trainer {
            Ok(trainer) => trainer,
            Err(error) => return Ok(vec![self.test(Err(error), split)?; path.len()]),
        };
        let (mut trials, mut remains, mut before) = (Vec::new(), Vec::<FinalState>::new(), &path[0]);
        for params in path {
            let started = Instant::now();
            let start = |machine: usize, _: &[Example]| {
                let point =
                    &remains.get(machine).filter(|own| !own.rows.is_empty() && starts_warm(params))?.point;
                Some(point.scaled(c_ratio(before, params)))
            };
            let fitted = trainer
                .subproblems
                .check(params)
                .and_then(|()| trainer.fit_from(params, self.monitor, true, start));
            let fitted = fitted.map(|(model, left)| {
                (remains, before) = (left, params);
                (started.elapsed().as_secs_f64(), model)
            });
            trials.push(self.test(fitted, split)?);
        }
        Ok(trials)
    }

    /// For each machine, its attempts candidate by candidate and fold by fold. `carried` holds each machine's
    /// first solution under the last fold's kernel.
    fn solve_all(
        &self,
        trainer: &Trainer<'_>,
        path: &[Params],
        folds: &[Split],
        carried: &Mutex<Vec<Option<Point>>>,
    ) -> Result<Vec<std::vec::IntoIter<Attempt>>> {
        let fold_subproblems: Vec<Option<Subproblems>> = folds
            .iter()
            .map(|split| Subproblems::new(&path[0], self.targets, split.training_weights(self.weights)).ok())
            .collect();
        let carried = || carried.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        trainer.each_machine(&path[0], true, |machine, examples, matrix| {
            let (mut attempts, mut last): (_, Option<(Point, &Params)>) =
                (Vec::new(), carried()[machine].take().map(|point| (point, &path[0])));
            for (params, subproblems) in path
                .iter()
                .flat_map(|params| fold_subproblems.iter().map(move |subproblems| (params, subproblems)))
            {
                let Some(subproblems) =
                    subproblems.as_ref().filter(|subproblems| subproblems.check(params).is_ok())
                else {
                    self.monitor.finish_one();
                    attempts.push(Ok(Default::default()));
                    continue;
                };
                let (started, start) = (
                    Instant::now(),
                    last.take()
                        .filter(|_| starts_warm(params))
                        .map(|(point, before)| point.scaled(c_ratio(before, params))),
                );
                let examples: Vec<Example> =
                    examples.iter().map(|&example| subproblems.adapt(example)).collect();
                attempts.push(match solve(params, subproblems, &examples, matrix, start, self.monitor) {
                    Err(error) if is_fatal(&error) => return Err(error),
                    solved => solved.map(|solved| {
                        let trained = Trained::new(&examples, solved.as_ref());
                        last = solved.map(|solved| (solved.solution.point, params));
                        (trained, started.elapsed().as_secs_f64())
                    }),
                });
                if attempts.len() == 1 {
                    carried()[machine] = last.as_ref().map(|(point, _)| point.clone().without_kernel_sums());
                }
            }
            Ok(attempts.into_iter())
        })
    }

    fn test(&self, fitted: Result<(f64, Model)>, split: &Split) -> Result<Trial> {
        let started = Instant::now();
        let trial = fitted.and_then(|(fit_seconds, model)| {
            let (score, report) = (
                self.search.metric.of(
                    &model,
                    &self.samples.select(&split.test),
                    &self.targets.select(&split.test),
                )?,
                model.report(),
            );
            let (status, kkt_gap, iterations, score_seconds) =
                (report.status, report.kkt_gap, report.iterations, started.elapsed().as_secs_f64());
            Ok(Trial { score, failure: None, status, kkt_gap, iterations, fit_seconds, score_seconds })
        });
        trial.or_else(|error| {
            if is_fatal(&error) {
                Err(error)
            } else {
                Ok(Trial {
                    score: f64::NAN,
                    failure: Some(error.to_string()),
                    status: Status::Failed,
                    kkt_gap: f64::NAN,
                    ..Trial::default()
                })
            }
        })
    }

    fn whole_subproblems(&self, params: &Params) -> Result<Subproblems> {
        Subproblems::new(params, self.targets, self.weights.to_vec())
    }

    fn subproblems(&self, params: &Params, split: &Split) -> Result<Subproblems> {
        let subproblems = Subproblems::new(params, self.targets, split.training_weights(self.weights))?;
        subproblems.check(params).map(|()| subproblems)
    }
}
