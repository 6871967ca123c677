//! `gramsvm tune`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::{Grid, Kernel, Outcome, Params, Search, Task};
use serde_json::{Map, Value, json};

use crate::cross_validate::{Folds, score_std_dev};
use crate::input::TrainingInput;
use crate::progress::Bar;
use crate::train::{Extras, Holdout, Results};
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
        let inputs = [&self.input.data].into_iter().chain(&self.input.weights).chain(&self.input.labels);
        self.results.check(inputs, self.plot.as_ref())?;
        let training = self.input.load(true, self.holdout.test_fraction)?;
        let grid = training.grid.clone().with_defaults(&training.params, &training.data.samples)?;
        let (search, outcome) = self.folds.search(grid.candidates(&training.params), &training)?;

        let bar = Bar::new("training");
        let mut best = search.candidates[outcome.best].clone();
        best.progress = bar.observer();
        let mut model =
            best.fit(&training.data.samples, &training.data.targets, training.weights.as_deref())?;
        drop(bar);
        model.set_schema(training.data.schema);

        let is_used = |name: &&str| search.candidates.iter().any(|params| !value_of(name, params).is_null());
        let used: Vec<&str> = TUNABLE.into_iter().filter(is_used).collect();
        note_unused_lists(&training.grid, &used);
        let extras =
            Extras { preface: table(&search, &outcome, &used) + "\n", json: json(&search, &outcome) };
        // The picture is drawn even if the test fails, since the search took long.
        let finished = self.results.finish(&model, training.held_out, &self.input.table, extras);
        if let Some(path) = &self.plot {
            plot::heat_map(path, &search, &outcome)?;
        }
        finished
    }
}

/// The parameters that can vary, by the names of their flags.
const TUNABLE: [&str; 6] = ["kernel", "c", "nu", "epsilon", "degree", "gamma"];

/// The value is null if this task or kernel lacks the parameter.
fn value_of(name: &str, params: &Params) -> Value {
    match (name, &params.kernel) {
        ("kernel", kernel) => json!(kernel.name()),
        ("c", _) if params.task.has_c() => json!(params.c),
        ("nu", _) if params.task.has_nu() => json!(params.nu),
        ("epsilon", _) if params.task == Task::Svr => json!(params.epsilon),
        ("degree", Kernel::Polynomial { degree, .. }) => json!(degree),
        ("gamma", kernel) => json!(kernel.gamma()),
        _ => Value::Null,
    }
}

fn note_unused_lists(given: &Grid, used: &[&str]) {
    let counts = [
        ("c", given.c.len()),
        ("nu", given.nu.len()),
        ("epsilon", given.epsilon.len()),
        ("degree", given.degree.len()),
        ("gamma", given.gamma.len()),
    ];
    for (name, count) in counts {
        if count > 1 && !used.contains(&name) {
            output::remark("note", format_args!("--{name} has no effect with this task and kernel"));
        }
    }
}

/// A row for each candidate, with a column for each of the `used` parameters.
fn table(search: &Search, outcome: &Outcome, used: &[&str]) -> String {
    let cell = |value: Value| match value.as_f64() {
        Some(number) => number.to_string(),
        None => value.as_str().unwrap_or("-").to_owned(),
    };
    let mut headings: Vec<String> = used.iter().map(ToString::to_string).collect();
    headings.extend([search.metric.to_string(), "deviation".into(), String::new()]);
    let mut rows = vec![headings];
    for (candidate, (params, trials)) in search.candidates.iter().zip(&outcome.trials).enumerate() {
        let mut row: Vec<String> = used.iter().map(|name| cell(value_of(name, params))).collect();
        if trials.iter().any(|trial| trial.failure.is_some()) {
            row.extend(["-", "-", "failed"].map(String::from));
        } else {
            row.push(format!("{:.4}", outcome.means[candidate]));
            row.push(format!("{:.4}", score_std_dev(trials)));
            row.push(if candidate == outcome.best { "best" } else { "" }.into());
        }
        rows.push(row);
    }
    output::table(&rows)
}

fn json(search: &Search, outcome: &Outcome) -> Map<String, Value> {
    let mut candidates = Vec::new();
    for (candidate, params) in search.candidates.iter().enumerate() {
        let mut entry: Value = TUNABLE.into_iter().map(|name| (name, value_of(name, params))).collect();
        entry["mean"] = json!(outcome.means[candidate]);
        entry["trials"] = json!(outcome.trials[candidate]);
        candidates.push(entry);
    }
    Map::from_iter([
        ("metric".into(), json!(search.metric)),
        ("best".into(), candidates[outcome.best].clone()),
        ("best_score".into(), json!(outcome.means[outcome.best])),
        ("candidates".into(), candidates.into()),
    ])
}
