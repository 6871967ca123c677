//! `gramsvm update`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use gramsvm::Learner;
use gramsvm::io::{Reader, read_weights};

use crate::flags::Hardware;
use crate::input::TableFlags;
use crate::progress::Bar;
use crate::train::{Extras, Results};

/// Add a batch of rows to a checkpoint, and save the new model
#[derive(Args)]
#[command(after_help = "Example:
  gramsvm train data/iris.train -o first.model --checkpoint iris.checkpoint
  gramsvm update iris.checkpoint data/iris.test -o second.model")]
pub struct Update {
    /// A file from `train --checkpoint`, which is brought up to date
    checkpoint: PathBuf,
    /// The new rows; - is standard input
    data: PathBuf,
    #[command(flatten)]
    results: Results,
    /// A file with a weight for each new row, one a line
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Change the penalty on errors
    #[arg(short, long)]
    c: Option<f64>,
    /// Change the most rows to keep
    #[arg(long, value_name = "N")]
    max_rows: Option<usize>,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl Update {
    pub fn run(self) -> Result<()> {
        self.results.check([&self.data].into_iter().chain(&self.weights), Some(&self.checkpoint))?;
        let mut learner = Learner::load_checkpoint(&self.checkpoint)?;
        learner.max_rows = self.max_rows.or(learner.max_rows);
        let last_model = learner.model().context("the checkpoint is empty")?;
        let data = self.table.read(Reader::for_model(last_model), &self.data)?;
        if let Some(fault) = &data.target_fault {
            bail!("{}, {fault}", self.data.display());
        }
        let weights = self.weights.as_ref().map(read_weights).transpose()?;
        // The batch may bring new classes, and the schema keeps their spellings.
        if last_model.schema().is_some() {
            learner.set_schema(data.schema.clone());
        }
        let bar = Bar::new("training");
        learner.params.c = self.c.unwrap_or(learner.params.c);
        learner.params.compute = self.hardware.compute();
        learner.params.progress = bar.observer();
        let model = learner.partial_fit(&data.samples, &data.targets, weights.as_deref())?.clone();
        drop(bar);
        let mut extras = Extras::default();
        extras.json.insert("rows_kept".into(), learner.n_rows().into());
        self.results.finish(&model, None, &self.table, extras)?;
        // The checkpoint is saved last, so that a command that failed can be run again without adding the batch twice.
        Ok(learner.save_checkpoint(&self.checkpoint)?)
    }
}
