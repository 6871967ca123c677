//! `gramsvm predict`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::Targets;

use crate::options::ModelAndData;
use crate::output;
use crate::progress::Bar;

/// Print a model's prediction for each row of a data file, one a line
#[derive(Args)]
#[command(after_help = "Examples:
  gramsvm predict iris.model data/iris.test
  gramsvm predict iris.model data/iris.test --scores -o scores.txt")]
pub struct Predict {
    /// Add each machine's decision score, after a tab
    #[arg(long)]
    scores: bool,
    /// Add each class's probability, after a tab, in the order of the classes
    #[arg(long, visible_alias = "probability")]
    probabilities: bool,
    /// Write to this file, not to standard output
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
        let bar = Bar::new("predicting");
        let (model, data) = self.input.load()?;
        let scores = self.scores.then(|| model.decision_function(&data.samples)).transpose()?;
        let probabilities = self.probabilities.then(|| model.predict_proba(&data.samples)).transpose()?;
        let predicted = model.predict(&data.samples)?;
        drop(bar);
        output::write(self.output.as_deref(), |out| {
            for row in 0..data.samples.n_rows() {
                match &predicted {
                    Targets::Labels(labels) => {
                        write!(out, "{}", labels.classes()[labels.codes()[row] as usize])?
                    }
                    Targets::Values(values) => write!(out, "{}", values[row])?,
                    Targets::None => {}
                }
                scores
                    .iter()
                    .chain(&probabilities)
                    .flat_map(|table| table.row(row))
                    .try_for_each(|number| write!(out, "\t{number}"))?;
                writeln!(out)?;
            }
            Ok(())
        })
    }
}
