//! `gramsvm train`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::Model;
use gramsvm::io::Reader;
use serde_json::{Value, json};

use crate::evaluate::Evaluation;
use crate::options::{ModelFlags, Training};
use crate::progress::Bar;
use crate::{output, summary};

/// Fit a model to a data file, and save it
#[derive(Args)]
#[command(after_help = "Examples:
  gramsvm train data/iris.train --test data/iris.test -o iris.model
  gramsvm train data/iris.train --kernel linear --c 10 --probability -o iris.model")]
pub struct Train {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    model: ModelFlags,
}

/// The input and the output of a fit.
#[derive(Args)]
pub struct Files {
    /// The training data, gzipped or not; - is standard input
    data: PathBuf,
    /// Where to save the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Evaluate the model on this file
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let Training { mut params, data, weights } = self.files.load(&self.model)?;
        let bar = Bar::new("training");
        params.progress = bar.observer();
        let mut model = params.fit(&data.samples, &data.targets, weights.as_deref())?;
        drop(bar);
        model.set_schema(data.schema);
        self.files.finish(&model, "", json!({}))
    }
}

impl Files {
    pub fn load(&self, flags: &ModelFlags) -> Result<Training> {
        output::check_destination(
            &self.output,
            [&self.data].into_iter().chain(&self.test).chain(flags.weights_file()),
        )?;
        if let Some(test) = self.test.as_ref().filter(|&test| test != "-") {
            anyhow::ensure!(test.exists(), "{}: there is no such file", test.display());
        }
        let _bar = Bar::new("reading");
        flags.load(&self.data)
    }

    /// Saves the model first, so that a bad test file loses nothing. Then describes it after `preface`, or within `extra`.
    pub fn finish(&self, model: &Model, preface: &str, extra: Value) -> Result<()> {
        model.save(&self.output)?;
        model.report().warnings.iter().for_each(|warning| output::remark("warning", warning));
        let test = || {
            let _bar = Bar::new("testing");
            self.test
                .as_ref()
                .map(|path| Evaluation::new(model, &Reader::for_model(model).read(path)?))
                .transpose()
        };
        if self.json {
            let mut all = summary::json(model);
            all["seconds"] = json!(model.report().seconds);
            all["test"] = test()?.map(|test| test.json()).into();
            extra.as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
            return output::print_json(&all);
        }
        let mut fields = summary::fields(model);
        fields.add("fit time", format_args!("{:.3} s", model.report().seconds));
        output::print(format_args!("{preface}{fields}"))?;
        test()?.map_or(Ok(()), |test| output::print(test.headline("test ")))
    }
}
