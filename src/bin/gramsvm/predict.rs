//! `gramsvm predict`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use gramsvm::ndarray::Array2;
use gramsvm::{Label, Model, Samples, Targets};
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
        if let Some(path) = &self.output {
            output::check_destination(path, self.input.files())?;
        }
        let (model, data) = self.input.load()?;
        let predictions = self.predict(&model, &data.samples)?;
        let ending = self.output.as_deref().and_then(Path::extension);
        let is_csv = ending.is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
        output::write(self.output.as_deref(), |out| {
            if self.json {
                predictions.write_json(out)
            } else if is_csv {
                predictions.write_csv(out)
            } else {
                predictions.write_lines(out)
            }
        })
    }

    fn predict<'a>(&self, model: &'a Model, samples: &Samples<'_>) -> Result<Predictions<'a>> {
        let _bar = Bar::new("predicting");
        let scores = if self.scores { Some(model.decision_function(samples)?) } else { None };
        let probabilities = if self.probabilities { Some(model.predict_proba(samples)?) } else { None };
        let labels = match model.predict(samples)? {
            Targets::Labels(labels) => labels.iter().cloned().collect(),
            other => other.to_values()?.iter().map(|&value| Label::Number(value)).collect(),
        };
        let classes = model.labels();
        Ok(Predictions {
            labels,
            scores,
            probabilities,
            classes,
            class_names: output::class_names(model, classes),
        })
    }
}

struct Predictions<'a> {
    /// Each row's class, or in regression its value.
    labels: Vec<Label>,
    scores: Option<Array2<f64>>,
    probabilities: Option<Array2<f64>>,
    classes: &'a [Label],
    class_names: Vec<String>,
}

impl Predictions<'_> {
    fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        let nested =
            |table: &Array2<f64>| table.rows().into_iter().map(|row| row.to_vec()).collect::<Value>();
        let all = json!({
            "predictions": self.labels,
            "classes": self.classes,
            "scores": self.scores.as_ref().map(nested),
            "probabilities": self.probabilities.as_ref().map(nested),
        });
        Ok(writeln!(out, "{all}")?)
    }

    fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(self.headings())?;
        for (row, label) in self.labels.iter().enumerate() {
            table.write_field(as_cell(self.name(label)))?;
            table.write_record(self.numbers(row).map(f64::to_string))?;
        }
        Ok(table.flush()?)
    }

    fn write_lines(&self, out: &mut dyn Write) -> Result<()> {
        for (row, label) in self.labels.iter().enumerate() {
            write!(out, "{}", self.name(label).replace(['\n', '\r', '\t'], " "))?;
            for number in self.numbers(row) {
                write!(out, "\t{number}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn name(&self, label: &Label) -> String {
        match self.classes.binary_search(label) {
            Ok(class) => self.class_names[class].clone(),
            Err(_) => label.to_string(),
        }
    }

    /// The row's scores, and then its probabilities.
    fn numbers(&self, row: usize) -> impl Iterator<Item = &f64> {
        self.scores.iter().chain(&self.probabilities).flat_map(move |table| table.row(row))
    }

    fn headings(&self) -> Vec<String> {
        let mut headings = vec!["prediction".to_owned()];
        if let Some(scores) = &self.scores {
            headings.extend((1..=scores.ncols()).map(|machine| format!("score {machine}")));
        }
        if self.probabilities.is_some() {
            headings.extend(self.class_names.iter().map(|name| format!("probability of {name}")));
        }
        headings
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
