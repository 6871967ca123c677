//! Scores candidates on splits, and picks the best.

use std::time::Instant;

use super::metric::Metric;
use crate::data::{IntoSamples, Samples, Split, Targets, checked_weights};
use crate::error::{Error, Result, require};
use crate::io::Dataset;
use crate::model::Model;
use crate::params::Params;
use crate::solver::{Monitor, Status};
use crate::threads;
use crate::train::path::{self, FoldModel, Folds};

/// Scores candidates on the same splits. Scaling, `scale` gamma and `balanced` weights are learnt within each fold.
///
/// Candidates that differ only in `c`, `nu` and `epsilon` form a path, along which each fit starts from
/// the one before. Every fit still meets its `tol`.
///
/// ```
/// use gramsvm::{Grid, Search, Svr, Targets, k_fold};
///
/// let x = ndarray::Array2::from_shape_fn((40, 1), |(row, _)| row as f64 / 10.0);
/// let y = Targets::Values(x.iter().map(|x| 5.0 * x.sin()).collect());
/// let grid = Grid { c: vec![0.01, 100.0], ..Grid::default() };
/// let search = Search::new(grid.candidates(&Svr::new().into()), k_fold(40, &y, 5, 0)?);
/// let (outcome, model) = search.fit(&x, &y, None)?;
/// assert_eq!((outcome.best, model.params().c), (1, 100.0));
/// # Ok::<(), gramsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The parameters to try, all of one task and with the same sample weights. The first one's hardware,
    /// time limit and observer serve the whole search.
    pub candidates: Vec<Params>,
    /// The rows to train and to test on.
    pub splits: Vec<Split>,
    /// The default is accuracy, or in regression R².
    pub metric: Metric,
}

/// One candidate on one split.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The metric on the test rows, which sample weights do not affect. NaN if the fit failed.
    pub score: f64,
    /// Why it failed, as when a `nu` is infeasible.
    pub failure: Option<String>,
    /// How the fit ended: [`Status::Failed`] if it has a `failure`.
    pub status: Status,
    /// Its KKT gap. NaN if it failed.
    pub kkt_gap: f64,
    /// Its solver steps.
    pub iterations: u64,
    /// The time of the solves, summed over the machines.
    pub fit_seconds: f64,
    /// The time of the test.
    pub score_seconds: f64,
}

/// The results of a search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// For each candidate, a trial for each split.
    pub trials: Vec<Vec<Trial>>,
    /// Each candidate's mean score.
    pub means: Vec<f64>,
    /// The candidate with the best mean, and of equals the first.
    pub best: usize,
}

impl Search {
    /// A search with the default metric.
    pub fn new(candidates: Vec<Params>, splits: Vec<Split>) -> Self {
        let is_regression = candidates.first().is_some_and(|params| params.task.is_regression());
        Self { candidates, splits, metric: if is_regression { Metric::R2 } else { Metric::Accuracy } }
    }

    /// The candidates of each path, as positions in [`Self::candidates`], in the order in which they are fitted.
    /// Paths share no work, so separate searches can take them at no loss.
    pub fn paths(&self) -> Vec<Vec<usize>> {
        path::group(&self.candidates)
    }

    /// Runs the search, and fits the best candidate to all the rows.
    pub fn fit<'a>(
        &self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<(Outcome, Model)> {
        let samples = x.into_samples()?;
        let outcome = self.run(&samples, targets, weights)?;
        let model = self.candidates[outcome.best].fit(&samples, targets, weights)?;
        Ok((outcome, model))
    }

    /// Runs the search. It is an error if every candidate fails on some split.
    pub fn run<'a>(
        &self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Outcome> {
        self.pick_best(self.trials(x, targets, weights)?)
    }

    /// The same on the contents of a file. A table's medians and categories are learnt within each fold.
    pub fn run_on(&self, data: &Dataset, weights: Option<&[f64]>) -> Result<Outcome> {
        let (monitor, weights) = self.start(data.samples.n_rows(), &data.targets, weights)?;
        let encode_for = |split: &Split| {
            let rows: Vec<usize> = split.train.iter().copied().filter(|&row| weights[row] > 0.0).collect();
            data.clone().refit_encoding(&rows).map(|data| data.samples)
        };
        let run_splits = |samples: &Samples<'_>, splits: &[Split]| {
            let samples = &samples.view();
            self.run_paths(&Folds {
                samples,
                targets: &data.targets,
                weights: &weights,
                splits,
                monitor: &monitor,
            })
        };
        let keeps_encoding = |split| encode_for(split).is_ok_and(|samples| samples == data.samples);
        if data.source.is_none() || self.splits.iter().all(keeps_encoding) {
            return self.pick_best(run_splits(&data.samples, &self.splits)?);
        }
        let mut trials = vec![Vec::new(); self.candidates.len()];
        for split in &self.splits {
            let on_split = run_splits(&encode_for(split)?, std::slice::from_ref(split))?;
            for (of_candidate, more) in trials.iter_mut().zip(on_split) {
                of_candidate.extend(more);
            }
        }
        self.pick_best(trials)
    }

    /// For each candidate, a trial for each split, whether or not any succeeds.
    pub fn trials<'a>(
        &self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Vec<Vec<Trial>>> {
        let samples = &x.into_samples()?;
        let (monitor, weights) = self.start(samples.n_rows(), targets, weights)?;
        self.run_paths(&Folds {
            samples,
            targets,
            weights: &weights,
            splits: &self.splits,
            monitor: &monitor,
        })
    }

    /// Checks the input, and starts the clock. It returns the checked weights too.
    fn start(
        &self,
        n_rows: usize,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<(Monitor, Vec<f64>)> {
        self.check(n_rows)?;
        let first = &self.candidates[0];
        let weights = checked_weights(first.weights_or(weights)?, n_rows)?;
        let monitor = Monitor::new(first.time_limit, first.progress.clone());
        for params in &self.candidates {
            monitor.expect(path::count_problems(params, targets, &weights)? * self.splits.len());
        }
        Ok((monitor, weights))
    }

    fn check(&self, n_rows: usize) -> Result<()> {
        let Some(first) = self.candidates.first() else {
            return Err(Error::parameter("candidates", "empty", "at least one"));
        };
        self.candidates.iter().try_for_each(Params::check)?;
        let share_task = self.candidates.iter().all(|params| params.task == first.task);
        require(share_task, "candidates", "of several tasks", "of one")?;
        let share_weights = self.candidates.iter().all(|params| params.sample_weight == first.sample_weight);
        require(share_weights, "sample_weight", "different between candidates", "the same in all")?;

        let are_valid = |rows: &[usize]| !rows.is_empty() && rows.iter().all(|&row| row < n_rows);
        let are_splits_valid = !self.splits.is_empty()
            && self.splits.iter().all(|split| are_valid(&split.train) && are_valid(&split.test));
        let expected = format!("some of the {n_rows} rows on each side");
        require(are_splits_valid, "splits", "empty or out of range", &expected)?;

        let suits_task = self.metric.is_for_regression() == first.task.is_regression();
        require(suits_task, "metric", self.metric, &format!("one that suits the task {}", first.task))
    }

    /// For each candidate, a trial for each of the folds. Paths run side by side, and share the cache's budget.
    fn run_paths(&self, folds: &Folds<'_>) -> Result<Vec<Vec<Trial>>> {
        let paths = self.paths();
        let by_path = threads::run(self.candidates[0].compute.threads, f64::INFINITY, || {
            let n_concurrent = threads::available().min(paths.len());
            let params_of = |&candidate: &usize| {
                let params = &self.candidates[candidate];
                Params { cache_bytes: Some(params.cache_budget() / n_concurrent), ..params.without_weights() }
            };
            threads::queue(paths.len(), |index| {
                let path: Vec<Params> = paths[index].iter().map(params_of).collect();
                folds.fit_path(&path, |fitted, split| self.trial(fitted, folds, split))
            })
        })?;
        let mut trials = vec![Vec::new(); self.candidates.len()];
        for (&candidate, of_candidate) in paths.iter().flatten().zip(by_path.into_iter().flatten()) {
            trials[candidate] = of_candidate;
        }
        Ok(trials)
    }

    /// An error that does not end the search becomes a failed trial.
    fn trial(&self, fitted: Result<FoldModel>, folds: &Folds<'_>, split: &Split) -> Result<Trial> {
        match fitted.and_then(|fitted| self.score(&fitted, folds, split)) {
            Err(error) if !path::is_fatal(&error) => Ok(Trial {
                score: f64::NAN,
                failure: Some(error.to_string()),
                status: Status::Failed,
                kkt_gap: f64::NAN,
                ..Trial::default()
            }),
            other => other,
        }
    }

    fn score(&self, fitted: &FoldModel, folds: &Folds<'_>, split: &Split) -> Result<Trial> {
        let started = Instant::now();
        let samples = folds.samples.select(&split.test);
        let targets = folds.targets.select(&split.test);
        let score = self.metric.of(&fitted.model, &samples, &targets)?;
        let report = fitted.model.report();
        Ok(Trial {
            score,
            failure: None,
            status: report.status,
            kkt_gap: report.kkt_gap,
            iterations: report.iterations,
            fit_seconds: fitted.seconds,
            score_seconds: started.elapsed().as_secs_f64(),
        })
    }

    fn pick_best(&self, trials: Vec<Vec<Trial>>) -> Result<Outcome> {
        let mean_score =
            |trials: &Vec<Trial>| trials.iter().map(|trial| trial.score).sum::<f64>() / trials.len() as f64;
        let means: Vec<f64> = trials.iter().map(mean_score).collect();
        let is_better = |a: usize, b: usize| match self.metric {
            Metric::Rmse => means[a] < means[b],
            _ => means[a] > means[b],
        };
        let succeeded = (0..means.len()).filter(|&candidate| !means[candidate].is_nan());
        match succeeded.reduce(|best, candidate| if is_better(candidate, best) { candidate } else { best }) {
            Some(best) => Ok(Outcome { trials, means, best }),
            None => {
                let cause = trials.iter().flatten().find_map(|trial| trial.failure.as_deref());
                Err(Error::Unsolvable(format!("every candidate failed: {}", cause.unwrap_or_default())))
            }
        }
    }
}
