//! `gramsvm train`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::io::{Dataset, Reader};
use gramsvm::{Learner, Model};
use serde_json::{Map, Value, json};

use crate::evaluate::Evaluation;
use crate::input::{TableFlags, Training, TrainingInput};
use crate::progress::Bar;
use crate::{inspect, output};

/// Fit a model to a data file, and save it
#[derive(Args)]
#[command(after_help = "Examples:
  gramsvm train data/iris.csv --target species --test-fraction 0.2 -o iris.model
  gramsvm train data/iris.train --kernel linear --c 10 --test data/iris.test -o linear.model")]
pub struct Train {
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    holdout: Holdout,
    /// Start from this model's coefficients, which is quicker if only C has changed a little
    #[arg(long, value_name = "MODEL", conflicts_with = "checkpoint")]
    warm_start: Option<PathBuf>,
    /// Also write all that `gramsvm update` needs to go on learning, which includes the rows
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Keep at most this many rows in the checkpoint: those nearest a margin
    #[arg(long, value_name = "N", requires = "checkpoint")]
    max_rows: Option<usize>,
    #[command(flatten)]
    input: TrainingInput,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let inputs = || [&self.input.data].into_iter().chain(&self.input.weights).chain(&self.input.labels);
        self.results.check(inputs(), self.checkpoint.as_ref())?;
        let earlier = self.warm_start.as_ref().map(Model::load).transpose()?;
        let Training { mut params, data, weights, held_out, .. } =
            self.input.load(false, self.holdout.test_fraction)?;
        let bar = Bar::new("training");
        params.progress = bar.observer();
        let mut model = match &self.checkpoint {
            None => params.fit_from(earlier.as_ref(), &data.samples, &data.targets, weights.as_deref())?,
            Some(path) => {
                let mut learner = Learner::new(params);
                learner.max_rows = self.max_rows;
                let model = learner.partial_fit(&data.samples, &data.targets, weights.as_deref())?.clone();
                learner.set_schema(data.schema.clone());
                learner.save_checkpoint(path)?;
                model
            }
        };
        drop(bar);
        model.set_schema(data.schema);
        self.results.finish(&model, held_out, &self.input.table, Extras::default())
    }
}

#[derive(Args)]
pub struct Holdout {
    /// Evaluate the model on this share of the rows, which are then not trained on
    #[arg(long, value_name = "SHARE", conflicts_with = "test")]
    pub test_fraction: Option<f64>,
}

/// What becomes of a fitted model.
#[derive(Args)]
pub struct Results {
    /// Where to save the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Evaluate the model on this file
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What a subcommand adds to the description of its model.
#[derive(Default)]
pub struct Extras {
    /// Text that comes before it.
    pub preface: String,
    /// More entries for its JSON.
    pub json: Map<String, Value>,
}

impl Results {
    /// Finds what would fail or do harm after the fit. `other` is a second output.
    pub fn check<'a>(
        &'a self,
        inputs: impl Iterator<Item = &'a PathBuf> + Clone,
        other: Option<&'a PathBuf>,
    ) -> Result<()> {
        let inputs = inputs.chain(&self.test);
        output::check_destination(&self.output, inputs.clone().chain(other))?;
        if let Some(other) = other {
            output::check_destination(other, inputs)?;
        }
        if let Some(test) = &self.test {
            ensure!(test == "-" || test.exists(), "{}: there is no such file", test.display());
        }
        Ok(())
    }

    /// Saves the model first, so that a bad test file loses nothing. Then describes it, and evaluates it.
    pub fn finish(
        &self,
        model: &Model,
        held_out: Option<Dataset>,
        table: &TableFlags,
        extras: Extras,
    ) -> Result<()> {
        model.save(&self.output)?;
        output::remark_all("warning", &model.report().warnings);
        if self.json {
            let mut all = inspect::json(model);
            all["seconds"] = json!(model.report().seconds);
            all["test"] = self.evaluate(model, held_out, table)?.map(|test| test.json()).into();
            for (key, value) in extras.json {
                all[key] = value;
            }
            return output::print_json(&all);
        }
        let mut fields = inspect::fields(model);
        fields.add("fit time", format_args!("{:.3} s", model.report().seconds));
        output::print(format_args!("{}{fields}", extras.preface))?;
        if let Some(test) = self.evaluate(model, held_out, table)? {
            output::print(test.headline("test "))?;
        }
        Ok(())
    }

    /// Evaluates the model on the test file, or else on the rows that were held out, if there is either.
    fn evaluate(
        &self,
        model: &Model,
        held_out: Option<Dataset>,
        table: &TableFlags,
    ) -> Result<Option<Evaluation>> {
        let data = match &self.test {
            Some(path) => Some(table.read(Reader::for_model(model), path)?),
            None => held_out,
        };
        data.map(|data| Evaluation::new(model, &data)).transpose()
    }
}
