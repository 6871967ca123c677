//! `gramsvm predict`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::ndarray::Array2;
use gramsvm::{Label, Model, Targets};
use serde_json::{Value, json};

use crate::input::ModelAndData;
use crate::output;
use crate::progress::Bar;

/// Print a model's prediction for each row of a data file, one a line
#[derive(Args)]
#[command(after_help = "Examples:
  gramsvm predict iris.model data/iris.csv
  gramsvm predict iris.model data/iris.csv --scores -o scores.csv")]
pub struct Predict {
    /// Add each machine's decision score, after a tab
    #[arg(long)]
    scores: bool,
    /// Add each class's probability, after a tab, in the order of the classes
    #[arg(long, visible_alias = "probability")]
    probabilities: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write to this file, not to standard output; a name that ends with .csv gets a table with a header
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: ModelAndData,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        self.output
            .iter()
            .try_for_each(|path| output::check_destination(path, [&self.input.model, &self.input.data]))?;
        let (model, data) = self.input.load()?;
        let bar = Bar::new("predicting");
        let scores = self.scores.then(|| model.decision_function(&data.samples)).transpose()?;
        let probabilities = self.probabilities.then(|| model.predict_proba(&data.samples)).transpose()?;
        let predicted = model.predict(&data.samples)?;
        drop(bar);
        let predicted: Vec<Label> = match predicted {
            Targets::Labels(labels) => labels.iter().cloned().collect(),
            other => other.to_values()?.iter().map(|&value| Label::Number(value)).collect(),
        };
        let names = output::class_names(&model, model.labels());
        let name = |label: &Label| match model.labels().binary_search(label) {
            Ok(class) => names[class].clone(),
            Err(_) => label.to_string(),
        };
        let numbers = |row: usize| scores.iter().chain(&probabilities).flat_map(move |table| table.row(row));
        let is_csv = self
            .output
            .iter()
            .filter_map(|path| path.extension())
            .any(|ending| ending.eq_ignore_ascii_case("csv"));
        output::write(self.output.as_deref(), |out| {
            if self.json {
                let nested = |table: &Option<Array2<f64>>| {
                    table
                        .as_ref()
                        .map(|table| table.rows().into_iter().map(|row| row.to_vec()).collect::<Value>())
                };
                let all = json!({ "predictions": predicted, "classes": model.labels(), "scores": nested(&scores), "probabilities": nested(&probabilities) });
                writeln!(out, "{all}")?;
            } else if is_csv {
                let mut table = csv::Writer::from_writer(out);
                table.write_record(self.headings(&model, &names))?;
                for (row, label) in predicted.iter().enumerate() {
                    table.write_record(
                        [as_cell(name(label))].into_iter().chain(numbers(row).map(f64::to_string)),
                    )?;
                }
                table.flush()?;
            } else {
                for (row, label) in predicted.iter().enumerate() {
                    write!(out, "{}", name(label).replace(['\n', '\r', '\t'], " "))?;
                    numbers(row).try_for_each(|number| write!(out, "\t{number}"))?;
                    writeln!(out)?;
                }
            }
            Ok(())
        })
    }

    fn headings(&self, model: &Model, classes: &[String]) -> Vec<String> {
        let scores =
            (1..=model.machines().len()).filter(|_| self.scores).map(|machine| format!("score {machine}"));
        let probabilities =
            classes.iter().filter(|_| self.probabilities).map(|label| format!("probability of {label}"));
        ["prediction".to_owned()].into_iter().chain(scores).chain(probabilities).collect()
    }
}

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first. A signed number
/// is safe.
fn as_cell(label: String) -> String {
    let is_number = label.trim_end_matches('%').replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
    if label.trim_start().starts_with(['=', '+', '-', '@']) && !is_number {
        format!("'{label}")
    } else {
        label
    }
}
