//! `gramsvm tune`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::{Grid, Kernel, Params, Task};
use serde_json::{Value, json};

use crate::cross_validate::{Folds, deviation};
use crate::input::TrainingInput;
use crate::progress::Bar;
use crate::train::{Holdout, Results};
use crate::{output, plot};

/// Search for the best parameters by cross-validation, and save the best model
///
/// --kernel, --c, --nu, --epsilon, --degree and --gamma take lists here. C, nu and gamma have default
/// lists that suit most data.
#[derive(Args)]
#[command(after_help = "Examples:
  gramsvm tune data/iris.csv -o iris.model --plot search.svg
  gramsvm tune data/iris.csv --kernel rbf,linear --c 1,10 --gamma 0.1,1 --metric f1 -o iris.model")]
pub struct Tune {
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    holdout: Holdout,
    #[command(flatten)]
    folds: Folds,
    /// Draw the scores by C and gamma, as .svg or .png
    #[arg(long, value_name = "FILE", value_parser = plot::picture_path)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    input: TrainingInput,
}

impl Tune {
    pub fn run(self) -> Result<()> {
        self.results.check([&self.input.data].into_iter().chain(&self.input.weights), self.plot.as_ref())?;
        let training = self.input.load(true, self.holdout.test_fraction)?;
        let candidates = training
            .grid
            .clone()
            .with_defaults(&training.params, &training.data.samples)?
            .candidates(&training.params);
        let (search, outcome) = self.folds.search(candidates, &training)?;

        let (mut best, bar) = (search.candidates[outcome.best].clone(), Bar::new("training"));
        best.progress = bar.observer();
        let mut model =
            best.fit(&training.data.samples, &training.data.targets, training.weights.as_deref())?;
        drop(bar);
        model.set_schema(training.data.schema);

        let is_used =
            |column: &usize| search.candidates.iter().any(|params| !values(params)[*column].1.is_null());
        let columns: Vec<usize> = (0..values(&best).len()).filter(is_used).collect();
        let Grid { c, nu, epsilon, degree, gamma, .. } = &training.grid;
        for (column, given) in (1..).zip([c.len(), nu.len(), epsilon.len(), degree.len(), gamma.len()]) {
            if given > 1 && !columns.contains(&column) {
                output::remark(
                    "note",
                    format_args!("--{} has no effect with this task and kernel", values(&best)[column].0),
                );
            }
        }
        let headings = columns.iter().map(|&column| values(&best)[column].0.to_owned());
        let (mut table, mut listed) = (
            vec![headings.chain([search.metric.to_string(), "deviation".into(), String::new()]).collect()],
            Vec::new(),
        );
        for (at, (params, trials)) in search.candidates.iter().zip(&outcome.trials).enumerate() {
            let (values, mean) = (values(params), outcome.means[at]);
            let cell = |&column: &usize| {
                values[column].1.as_f64().map_or_else(
                    || values[column].1.as_str().unwrap_or("-").to_owned(),
                    |number| number.to_string(),
                )
            };
            let results = if trials.iter().any(|trial| trial.failure.is_some()) {
                ["-".into(), "-".into(), "failed".into()]
            } else {
                let mark = if at == outcome.best { "best" } else { "" };
                [format!("{mean:.4}"), format!("{:.4}", deviation(trials)), mark.into()]
            };
            table.push(columns.iter().map(cell).chain(results).collect());
            listed.push(
                values
                    .into_iter()
                    .chain([("mean", json!(mean)), ("trials", json!(trials))])
                    .collect::<Value>(),
            );
        }
        let extra = json!({ "metric": search.metric, "best": listed[outcome.best], "best_score": outcome.means[outcome.best], "candidates": listed });
        let finished = self.results.finish(
            &model,
            (training.held_out, &self.input.table),
            (&(output::table(&table) + "\n"), extra),
        );
        self.plot.iter().try_for_each(|path| plot::heat_map(path, &search, &outcome)).and(finished)
    }
}

/// The parameters that can vary, with null for those that this task or kernel lacks.
fn values(params: &Params) -> [(&'static str, Value); 6] {
    [
        ("kernel", json!(params.kernel.name())),
        ("c", json!(params.task.has_c().then_some(params.c))),
        ("nu", json!(params.task.has_nu().then_some(params.nu))),
        ("epsilon", json!((params.task == Task::Svr).then_some(params.epsilon))),
        (
            "degree",
            if let Kernel::Polynomial { degree, .. } = params.kernel { json!(degree) } else { Value::Null },
        ),
        ("gamma", json!(params.kernel.gamma())),
    ]
}
