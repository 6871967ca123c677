//! Cross-validation and grid search.

mod cross_validation;
mod grid;
mod metric;
mod path;

pub use cross_validation::{cross_val_predict, cross_val_predict_with, cross_validate};
pub use grid::Grid;
pub use metric::Metric;

use crate::data::{IntoSamples, Split, Targets, checked_weights};
use crate::error::{Error, Result, require};
use crate::io::Dataset;
use crate::model::Model;
use crate::params::Params;
use crate::solver::{Monitor, Status};
use crate::threads;
use crate::train::Subproblems;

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
    /// The parameters to try, all of one task and with the same sample weights. The first one's hardware, time limit and observer serve the whole search.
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
        self.judge(self.trials(x, targets, weights)?)
    }

    /// The same on the contents of a file. A table's medians and categories are learnt within each fold.
    pub fn run_on(&self, data: &Dataset, weights: Option<&[f64]>) -> Result<Outcome> {
        let n_rows = data.samples.n_rows();
        let (monitor, weights) = self.begin(n_rows, &data.targets, weights)?;
        let encode = |split: &Split| {
            let rows: Vec<usize> = split.train.iter().copied().filter(|&row| weights[row] > 0.0).collect();
            data.clone().refit_encoding(&rows).map(|data| data.samples)
        };
        let walk = |samples, splits| {
            self.walk(&path::Job {
                search: self,
                splits,
                samples: &samples,
                targets: &data.targets,
                weights: &weights,
                monitor: &monitor,
            })
        };
        if data.source.is_none()
            || self.splits.iter().all(|split| encode(split).is_ok_and(|own| own == data.samples))
        {
            return self.judge(walk(data.samples.view(), &self.splits[..])?);
        }
        let mut trials = vec![Vec::new(); self.candidates.len()];
        for split in self.splits.chunks(1) {
            trials
                .iter_mut()
                .zip(walk(encode(&split[0])?, split)?)
                .for_each(|(trials, more)| trials.extend(more));
        }
        self.judge(trials)
    }

    fn judge(&self, trials: Vec<Vec<Trial>>) -> Result<Outcome> {
        let means: Vec<f64> = trials
            .iter()
            .map(|trials| trials.iter().map(|trial| trial.score).sum::<f64>() / trials.len() as f64)
            .collect();
        let merit = |at: usize| if self.metric == Metric::Rmse { -means[at] } else { means[at] };
        let best = (0..means.len())
            .filter(|&at| !means[at].is_nan())
            .reduce(|best, at| if merit(at) > merit(best) { at } else { best });
        let cause = || trials.iter().flatten().find_map(|trial| trial.failure.clone()).unwrap_or_default();
        Ok(Outcome {
            best: best.ok_or_else(|| Error::Unsolvable(format!("every candidate failed: {}", cause())))?,
            trials,
            means,
        })
    }

    /// For each candidate, a trial for each split, whether or not any succeeds.
    pub fn trials<'a>(
        &self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Vec<Vec<Trial>>> {
        let samples = x.into_samples()?;
        let (monitor, weights) = self.begin(samples.n_rows(), targets, weights)?;
        self.walk(&path::Job {
            search: self,
            splits: &self.splits,
            samples: &samples,
            targets,
            weights: &weights,
            monitor: &monitor,
        })
    }

    /// Checks the input, and starts the clock.
    fn begin(
        &self,
        n_rows: usize,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<(Monitor, Vec<f64>)> {
        let first = self.check(n_rows)?;
        let weights = checked_weights(first.weights_or(weights)?, n_rows)?;
        let monitor = Monitor::new(first.time_limit, first.progress.clone());
        let count = |params| {
            let subproblems = Subproblems::new(params, targets, weights.clone())?;
            subproblems.check_classes().map(|()| subproblems.n_problems(params))
        };
        monitor.expect(self.candidates.iter().map(count).sum::<Result<usize>>()? * self.splits.len());
        Ok((monitor, weights))
    }

    fn walk(&self, job: &path::Job<'_>) -> Result<Vec<Vec<Trial>>> {
        let paths = path::group(&self.candidates);
        let by_path = threads::run(self.candidates[0].compute.threads, f64::INFINITY, || {
            let at_once = threads::available().min(paths.len());
            threads::queue(paths.len(), |at| job.walk(&paths[at], at_once))
        })?;
        let mut trials: Vec<_> = paths.into_iter().flatten().zip(by_path.into_iter().flatten()).collect();
        trials.sort_by_key(|&(candidate, _)| candidate);
        Ok(trials.into_iter().map(|(_, trials)| trials).collect())
    }

    fn check(&self, n_rows: usize) -> Result<&Params> {
        let first =
            self.candidates.first().ok_or_else(|| Error::parameter("candidates", "empty", "at least one"))?;
        self.candidates.iter().try_for_each(Params::check)?;
        require(
            self.candidates.iter().all(|params| params.task == first.task),
            "candidates",
            "of several tasks",
            "of one",
        )?;
        require(
            self.candidates.iter().all(|params| params.sample_weight == first.sample_weight),
            "sample_weight",
            "different between candidates",
            "the same in all",
        )?;
        let is_sound = |rows: &Vec<usize>| !rows.is_empty() && rows.iter().all(|&row| row < n_rows);
        let are_sound = !self.splits.is_empty()
            && self.splits.iter().all(|split| is_sound(&split.train) && is_sound(&split.test));
        require(
            are_sound,
            "splits",
            "empty or out of range",
            &format!("some of the {n_rows} rows on each side"),
        )?;
        let suits = matches!(self.metric, Metric::Rmse | Metric::R2) == first.task.is_regression();
        require(suits, "metric", self.metric, &format!("one that suits the task {}", first.task))
            .map(|()| first)
    }
}
