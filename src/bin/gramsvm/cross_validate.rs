//! `gramsvm cross-validate`

use anyhow::Result;
use clap::Args;
use gramsvm::{Metric, Outcome, Params, Search, Status, Trial, k_fold};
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
        fields.add(
            &search.metric.to_string(),
            format_args!("{:.4} ± {:.4}", outcome.means[0], deviation(&outcome.trials[0])),
        );
        fields.add("folds", scores.iter().map(|score| format!("{score:.4}")).collect::<Vec<_>>().join(" "));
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
        let bar = Bar::new("cross-validating");
        candidates[0].progress = bar.observer();
        let mut search =
            Search::new(candidates, k_fold(data.samples.n_rows(), &data.targets, self.folds, params.seed)?);
        search.metric = self.metric.unwrap_or(search.metric);
        let outcome = search.run_on(data, weights.as_deref())?;
        drop(bar);
        let trials = || outcome.trials.iter().flatten();
        if let Some(cause) = trials().find_map(|trial| trial.failure.as_ref()) {
            output::remark(
                "warning",
                format_args!(
                    "{} fits failed, the first because {cause}",
                    trials().filter(|trial| trial.failure.is_some()).count()
                ),
            );
        }
        if let count @ 1.. =
            trials().filter(|trial| !matches!(trial.status, Status::Converged | Status::Failed)).count()
        {
            output::remark("warning", format_args!("{count} fits stopped before they converged"));
        }
        Ok((search, outcome))
    }
}

pub fn deviation(trials: &[Trial]) -> f64 {
    gramsvm::ndarray::Array1::from_iter(trials.iter().map(|trial| trial.score)).std(0.0)
}
