//! `gramsvm cross-validate`

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::ndarray::Array1;
use gramsvm::{Metric, Outcome, Params, Search, Status, Targets, Trial, k_fold};
use serde_json::json;

use crate::flags::one_of;
use crate::input::{Training, TrainingInput};
use crate::output::{self, Fields};
use crate::progress::Bar;

/// Measure one set of parameters on seeded, stratified folds
#[derive(Args)]
#[command(
    visible_alias = "cv",
    after_help = "Example:\n  gramsvm cross-validate data/iris.csv --c 10 --folds 10 --metric f1"
)]
pub struct CrossValidate {
    #[command(flatten)]
    folds: Folds,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: TrainingInput,
}

impl CrossValidate {
    pub fn run(self) -> Result<()> {
        let training = self.input.load(false, None)?;
        let (search, outcome) = self.folds.search(vec![training.params.clone()], &training)?;
        let scores: Vec<f64> = outcome.trials[0].iter().map(|trial| trial.score).collect();
        if self.json {
            return output::print_json(
                &json!({ "metric": search.metric, "mean": outcome.means[0], "scores": scores }),
            );
        }
        let mut fields = Fields::default();
        let std_dev = score_std_dev(&outcome.trials[0]);
        fields.add(&search.metric.to_string(), format_args!("{:.4} ± {std_dev:.4}", outcome.means[0]));
        let rounded: Vec<String> = scores.iter().map(|score| format!("{score:.4}")).collect();
        fields.add("folds", rounded.join(" "));
        output::print(fields)
    }
}

#[derive(Args)]
pub struct Folds {
    /// The number of folds
    #[arg(long, default_value_t = 5)]
    folds: usize,
    /// What to measure [default: accuracy, or in regression r2]
    #[arg(long, value_parser = one_of::<Metric>(Metric::NAMES))]
    metric: Option<Metric>,
}

impl Folds {
    pub fn search(
        &self,
        mut candidates: Vec<Params>,
        Training { params, data, weights, .. }: &Training,
    ) -> Result<(Search, Outcome)> {
        ensure!(
            data.targets != Targets::None,
            "a score needs a target for each row; in one-class, 1 or -1, in a column that --target names"
        );
        let bar = Bar::new("cross-validating");
        candidates[0].progress = bar.observer();
        let splits = k_fold(data.samples.n_rows(), &data.targets, self.folds, params.seed)?;
        let mut search = Search::new(candidates, splits);
        search.metric = self.metric.unwrap_or(search.metric);
        let outcome = search.run_on(data, weights.as_deref())?;
        drop(bar);
        warn_of_unfinished_fits(&outcome);
        Ok((search, outcome))
    }
}

fn warn_of_unfinished_fits(outcome: &Outcome) {
    let trials = || outcome.trials.iter().flatten();
    let failures: Vec<_> = trials().filter_map(|trial| trial.failure.as_ref()).collect();
    if let Some(first) = failures.first() {
        output::remark("warning", format_args!("{} fits failed, the first because {first}", failures.len()));
    }
    let n_stopped =
        trials().filter(|trial| !matches!(trial.status, Status::Converged | Status::Failed)).count();
    if n_stopped > 0 {
        output::remark("warning", format_args!("{n_stopped} fits stopped before they converged"));
    }
}

pub fn score_std_dev(trials: &[Trial]) -> f64 {
    Array1::from_iter(trials.iter().map(|trial| trial.score)).std(0.0)
}
