//! Reads what the subcommands work on.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::io::{Dataset, Decimal, Reader, TargetKind};
use gramsvm::{
    ClassWeight, Grid, Kernel, Labels, Model, Params, Samples, Split, Targets, Task, train_test_split,
};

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
    /// Reads a file, and tells the user what was done to it.
    pub fn read(&self, reader: Reader<'_>, path: &Path) -> Result<Dataset> {
        let data = self.read_without_notes(reader, path)?;
        output::remark_all("note", &data.notes);
        Ok(data)
    }

    fn read_without_notes(&self, mut reader: Reader<'_>, path: &Path) -> Result<Dataset> {
        let bar = Bar::new("reading");
        reader.target = self.target.clone().or(reader.target);
        reader.decimal = self.decimal;
        if self.header || self.no_header {
            reader.header = Some(self.header);
        }
        reader.zero_based = self.index_base.map(|base| base == 0);
        let data = reader.read(path)?;
        drop(bar);
        output::warn_about(path, &data.warnings);
        Ok(data)
    }

    /// Reads features alone, which are every column of a table but any that `--target` names. If there is a
    /// `reference` file, `path` is read as that one was.
    pub fn read_features(&self, path: &Path, reference: Option<&Path>) -> Result<FeatureFiles> {
        let mut reader = Reader::new();
        reader.is_unlabelled = true;
        reader.target_kind = TargetKind::Numbers;
        let first = self.read(reader, reference.unwrap_or(path))?;
        let mut other = None;
        if reference.is_some() {
            other = Some(self.read(Reader::like(&first), path)?.samples);
        }
        Ok(FeatureFiles { reference: first.samples, other })
    }
}

/// The samples of a file and of its reference, which may be the file itself.
pub struct FeatureFiles {
    pub reference: Samples<'static>,
    other: Option<Samples<'static>>,
}

impl FeatureFiles {
    pub fn data(&self) -> &Samples<'static> {
        self.other.as_ref().unwrap_or(&self.reference)
    }
}

/// Training data, and how to fit them.
#[derive(Args)]
pub struct TrainingInput {
    /// The training data: CSV, TSV, LIBSVM text or .npy, gzipped or not; - is standard input
    pub data: PathBuf,
    /// A file with the target of each row, one a line or as .npy; every column of DATA is then a feature
    #[arg(long, value_name = "FILE", conflicts_with = "target")]
    pub labels: Option<PathBuf>,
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
        let data = self.table.read_without_notes(self.reader(&params), &self.data)?;
        if let ClassWeight::Given(weights) = &mut params.class_weight {
            for (label, _) in weights {
                *label = data.find_class(&label.to_string()).unwrap_or_else(|| label.clone());
            }
        }
        let is_continuous = self.model.task.is_none() && data.targets.is_continuous();
        if is_continuous {
            params.task = Task::Svr;
        }
        // The notes name medians and categories, so they wait until the training rows are known.
        let notes = data.notes.clone();
        let training = self
            .split_and_weigh(Training { params, grid, data, weights: None, held_out: None }, test_fraction);
        output::remark_all("note", training.as_ref().map_or(&notes, |training| &training.data.notes));
        if is_continuous {
            output::remark(
                "note",
                "the target is continuous, so the task is regression (svr); --task svc would take it as classes",
            );
        }
        training
    }

    fn reader(&self, params: &Params) -> Reader<'static> {
        let mut reader = Reader::new();
        reader.precomputed = matches!(params.kernel, Kernel::Precomputed);
        reader.is_unlabelled = params.task == Task::OneClass;
        reader.labels = self.labels.clone();
        reader.categorical = self.categorical.clone();
        reader.ignored = self.ignore.clone();
        reader.target_kind = match self.model.task {
            None => TargetKind::Auto,
            Some(task) if task.is_classification() => TargetKind::Classes,
            Some(_) => TargetKind::Numbers,
        };
        reader
    }

    /// Adds the weights, and sets the test rows aside. A table's encoding ignores those, and rows without weight.
    fn split_and_weigh(&self, training: Training, test_fraction: Option<f64>) -> Result<Training> {
        let Training { params, grid, mut data, .. } = training;
        // Splits keep each class's share, and must not take a regression's whole numbers for classes.
        if params.task != Task::OneClass {
            data.targets = params.coerce_targets(&data.targets)?;
        }
        if let Targets::Labels(labels) = &data.targets
            && params.task.is_classification()
        {
            warn_of_stray_classes(labels);
        }
        let weights = self.weights.as_ref().map(gramsvm::io::read_weights).transpose()?;
        let rows = data.samples.n_rows();
        if let Some(weights) = &weights {
            ensure!(weights.len() == rows, "there are {rows} samples but {} weights", weights.len());
        }
        let split = test_fraction
            .map(|share| train_test_split(rows, &data.targets, share, params.seed))
            .transpose()?;
        let mut training_rows =
            split.as_ref().map_or_else(|| (0..rows).collect(), |split| split.train.clone());
        training_rows.retain(|&row| weights.as_ref().is_none_or(|weights| weights[row] != 0.0));
        if training_rows.len() < rows {
            data = data.refit_encoding(&training_rows)?;
        }
        let Some(Split { train, test }) = split else {
            return Ok(Training { params, grid, data, weights, held_out: None });
        };
        let weights = weights.map(|weights| train.iter().map(|&row| weights[row]).collect());
        Ok(Training { params, grid, data: data.select(&train), weights, held_out: Some(data.select(&test)) })
    }
}

/// A typing slip, a missing value or a footer makes a class of its own.
fn warn_of_stray_classes(labels: &Labels) {
    let sizes = class_sizes(labels);
    let are_classes_large = labels.codes().len() >= 3 * sizes.len();
    let is_stray = |(class, size): &(String, usize)| {
        (*size == 1 && are_classes_large) || ["NA", "N/A", "#N/A", "NaN", "null", "?"].contains(&&**class)
    };
    let names = labels.classes().iter().map(ToString::to_string);
    for (class, size) in names.zip(sizes).filter(is_stray).take(5) {
        output::remark(
            "warning",
            format_args!("{class:?} is taken as a class, of {size} rows; is it meant to be one?"),
        );
    }
}

/// The number of rows in each class.
pub fn class_sizes(labels: &Labels) -> Vec<usize> {
    let mut sizes = vec![0; labels.classes().len()];
    for &code in labels.codes() {
        sizes[code as usize] += 1;
    }
    sizes
}

/// A model, and data to give it.
#[derive(Args)]
pub struct ModelAndData {
    /// A model file, gramsvm's or LIBSVM's
    pub model: PathBuf,
    /// A data file; - is standard input
    pub data: PathBuf,
    /// A file with the target of each row, one a line or as .npy
    #[arg(long, value_name = "FILE", conflicts_with = "target")]
    pub labels: Option<PathBuf>,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl ModelAndData {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.model, &self.data].into_iter().chain(&self.labels)
    }

    pub fn load(&self) -> Result<(Model, Dataset)> {
        let mut model = Model::load(&self.model)?;
        model.set_compute(self.hardware.compute());
        let mut reader = Reader::for_model(&model);
        reader.labels = self.labels.clone();
        let data = self.table.read(reader, &self.data)?;
        Ok((model, data))
    }
}
