//! Reads what the subcommands work on.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::io::{Dataset, Decimal, Reader, TargetKind};
use gramsvm::{ClassWeight, Grid, Kernel, Model, Params, Samples, Split, Targets, Task, train_test_split};

use crate::flags::{Hardware, ModelFlags, NO_LISTS, one_of, whole_number};
use crate::output;
use crate::progress::Bar;

#[derive(Args)]
#[command(next_help_heading = "Data files")]
pub struct TableFlags {
    /// The column to predict, by its heading or its number from 1 [default: the last, but none for one-class, gram and nystroem]
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// The first row is a header [default: told from the first rows]
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// The decimal mark [default: told from the numbers]
    #[arg(long, value_parser = one_of::<Decimal>(Decimal::NAMES))]
    decimal: Option<Decimal>,
    /// The index of the first feature in LIBSVM text [default: told from the indices and the model]
    #[arg(long, value_name = "0|1", value_parser = whole_number(0..=1))]
    index_base: Option<i32>,
}

impl TableFlags {
    /// Reads a file, and passes on what was done to it.
    pub fn read(&self, reader: Reader<'_>, path: &Path) -> Result<Dataset> {
        self.read_quietly(reader, path).inspect(|data| pass_on(&data.notes))
    }

    fn read_quietly(&self, mut reader: Reader<'_>, path: &Path) -> Result<Dataset> {
        let bar = Bar::new("reading");
        (reader.target, reader.decimal) = (self.target.clone().or(reader.target), self.decimal);
        reader.header = (self.header || self.no_header).then_some(self.header);
        reader.zero_based = self.index_base.map(|base| base == 0);
        let data = reader.read(path)?;
        drop(bar);
        output::warn_about(path, &data.warnings);
        Ok(data)
    }

    /// Reads features alone, which are every column of a table but any that `--target` names. If there is a
    /// `reference` file, `path` is read as that one was, and the two are returned in this order.
    pub fn read_pair(
        &self,
        path: &Path,
        reference: Option<&Path>,
    ) -> Result<(Option<Samples<'static>>, Samples<'static>)> {
        let mut reader = Reader::new();
        reader.is_unlabelled = true;
        reader.target_kind = TargetKind::Numbers;
        let first = self.read(reader, reference.unwrap_or(path))?;
        let other = reference.map(|_| self.read(Reader::like(&first), path)).transpose()?;
        Ok((other.map(|other| other.samples), first.samples))
    }
}

fn pass_on(notes: &[String]) {
    notes.iter().for_each(|note| output::remark("note", note));
}

/// Training data, and how to fit them.
#[derive(Args)]
pub struct TrainingInput {
    /// The training data: CSV, TSV, LIBSVM text or .npy, gzipped or not; - is standard input
    pub data: PathBuf,
    /// A file with a weight for each training row, one a line
    #[arg(long, value_name = "FILE", visible_alias = "sample-weight")]
    pub weights: Option<PathBuf>,
    #[command(flatten)]
    pub table: TableFlags,
    /// Columns to one-hot encode even if they hold numbers
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,
    #[command(flatten)]
    model: ModelFlags,
}

/// All that a fit needs.
pub struct Training {
    pub params: Params,
    /// The values of each flag that was given.
    pub grid: Grid,
    pub data: Dataset,
    pub weights: Option<Vec<f64>>,
    pub held_out: Option<Dataset>,
}

impl TrainingInput {
    /// Checks the flags, and only then reads the files.
    pub fn load(&self, takes_lists: bool, test_fraction: Option<f64>) -> Result<Training> {
        let (mut params, grid) = self.model.params()?;
        let counts = [
            grid.kernel.len(),
            grid.c.len(),
            grid.nu.len(),
            grid.epsilon.len(),
            grid.degree.len(),
            grid.gamma.len(),
        ];
        ensure!(takes_lists || counts.iter().all(|&count| count < 2), NO_LISTS);
        let mut reader = Reader::new();
        (reader.precomputed, reader.is_unlabelled) =
            (matches!(params.kernel, Kernel::Precomputed), params.task == Task::OneClass);
        (reader.categorical, reader.ignored) = (self.categorical.clone(), self.ignore.clone());
        reader.target_kind = match self.model.task {
            None => TargetKind::Auto,
            Some(task) if task.is_classification() => TargetKind::Classes,
            Some(_) => TargetKind::Numbers,
        };
        let data = self.table.read_quietly(reader, &self.data)?;
        if let ClassWeight::Given(weights) = &mut params.class_weight {
            for (label, _) in weights {
                *label = data.find_class(&label.to_string()).unwrap_or_else(|| label.clone());
            }
        }
        let is_continuous = self.model.task.is_none() && data.targets.is_continuous();
        params.task = if is_continuous { Task::Svr } else { params.task };
        // The notes name medians and categories, so they wait until the training rows are known.
        let notes = data.notes.clone();
        let training =
            self.divide(Training { params, grid, data, weights: None, held_out: None }, test_fraction);
        pass_on(training.as_ref().map_or(&notes, |training| &training.data.notes));
        if is_continuous {
            output::remark(
                "note",
                "the target is continuous, so the task is regression (svr); --task svc would take it as classes",
            );
        }
        training
    }

    /// Adds the weights, and sets the test rows aside. A table learns nothing from those, or from rows without weight.
    fn divide(&self, training: Training, test_fraction: Option<f64>) -> Result<Training> {
        let Training { params, grid, mut data, .. } = training;
        // Splits keep each class's share, and must not take a regression's whole numbers for classes.
        if params.task != Task::OneClass {
            data.targets = params.coerce_targets(&data.targets)?;
        }
        warn_of_strays(&data.targets, params.task);
        let weights = self.weights.as_ref().map(gramsvm::io::read_weights).transpose()?;
        let (rows, given) = (data.samples.n_rows(), weights.as_ref().map(Vec::len));
        ensure!(
            given.is_none_or(|given| given == rows),
            "there are {rows} samples but {} weights",
            given.unwrap_or(0)
        );
        let split = test_fraction
            .map(|share| train_test_split(rows, &data.targets, share, params.seed))
            .transpose()?;
        let mut teachers = split.as_ref().map_or_else(|| (0..rows).collect(), |split| split.train.clone());
        teachers.retain(|&row| weights.as_ref().is_none_or(|weights| weights[row] != 0.0));
        if teachers.len() < rows {
            data = data.refit_encoding(&teachers)?;
        }
        let Some(Split { train, test }) = split else {
            return Ok(Training { params, grid, data, weights, held_out: None });
        };
        let weights = weights.map(|weights| train.iter().map(|&row| weights[row]).collect());
        Ok(Training { params, grid, data: data.select(&train), weights, held_out: Some(data.select(&test)) })
    }
}

/// A typing slip, a missing value or a footer makes a class of its own.
fn warn_of_strays(targets: &Targets, task: Task) {
    let (Targets::Labels(labels), true) = (targets, task.is_classification()) else { return };
    let mut sizes = vec![0; labels.classes().len()];
    labels.codes().iter().for_each(|&code| sizes[code as usize] += 1);
    let is_usual = labels.codes().len() >= 3 * sizes.len();
    let is_stray = |(class, size): &(String, usize)| {
        (*size == 1 && is_usual) || ["NA", "N/A", "#N/A", "NaN", "null", "?"].contains(&&**class)
    };
    for (class, size) in labels.classes().iter().map(ToString::to_string).zip(sizes).filter(is_stray).take(5)
    {
        output::remark(
            "warning",
            format_args!("{class:?} is taken as a class, of {size} rows; is it meant to be one?"),
        );
    }
}

/// A model, and data to give it.
#[derive(Args)]
pub struct ModelAndData {
    /// A model file, gramsvm's or LIBSVM's
    pub model: PathBuf,
    /// A data file; - is standard input
    pub data: PathBuf,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl ModelAndData {
    pub fn load(&self) -> Result<(Model, Dataset)> {
        let mut model = Model::load(&self.model)?;
        model.set_compute(self.hardware.compute());
        let data = self.table.read(Reader::for_model(&model), &self.data)?;
        Ok((model, data))
    }
}
