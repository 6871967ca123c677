//! Tells the kinds of data file apart, and reads them.

use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use super::table::{self, Decimal, Dialect, Source};
use super::target_column::{self, ClassFinder, TargetKind};
use super::{libsvm, npy, source};
use crate::data::{Column, Label, Role, Samples, Schema, Split, Targets};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::model::Model;

/// The contents of a data file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dataset {
    /// The features.
    pub samples: Samples<'static>,
    /// The targets, if the file has any.
    pub targets: Targets,
    /// In a table read for a model, why its target column could not be read.
    pub target_fault: Option<String>,
    /// How the file was read. Give it to [`Model::set_schema`].
    pub schema: Option<Schema>,
    /// What was done to a table that its owner should know: columns encoded or left out, and cells filled.
    pub notes: Vec<String>,
    /// Where the file could mean something other than what was read.
    pub warnings: Vec<String>,
    pub(crate) source: Option<Arc<Source>>,
}

/// Reads LIBSVM text, CSV and its kin, and .npy, gzipped or not. `docs/formats.md` has the rules.
///
/// A column is named by its heading, or by its number from 1.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reader<'a> {
    /// A table's target column. The default is the last.
    pub target: Option<String>,
    /// Whether a training table has no target, unless `target` names one.
    pub is_unlabelled: bool,
    /// Whether a training file's targets are classes or numbers. Other files follow the model.
    pub target_kind: TargetKind,
    /// Columns to one-hot encode, even if they hold numbers.
    pub categorical: Vec<String>,
    /// Columns to leave out.
    pub ignored: Vec<String>,
    /// Whether a table has a header. By default its first rows tell.
    pub header: Option<bool>,
    /// A table's decimal mark. By default its numbers tell.
    pub decimal: Option<Decimal>,
    /// Whether LIBSVM text holds kernel values: index 0 is then the row's number, and no feature.
    pub precomputed: bool,
    /// Whether LIBSVM text counts its features from 0. By default its indices and the model tell.
    pub zero_based: Option<bool>,
    pub(super) earlier: Option<Earlier<'a>>,
}

/// What a file must agree with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Earlier<'a> {
    pub schema: Option<&'a Schema>,
    pub n_features: usize,
    pub labels: &'a [Label],
    /// The support vectors, or the rows of the earlier file.
    pub samples: &'a Samples<'static>,
    pub is_libsvm_model: bool,
}

impl Dataset {
    /// A copy of these rows, in this order.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        let (schema, notes, target_fault) =
            (self.schema.clone(), self.notes.clone(), self.target_fault.clone());
        Self {
            samples: self.samples.select(rows),
            targets: self.targets.select(rows),
            target_fault,
            schema,
            notes,
            warnings: self.warnings.clone(),
            source: self.source.as_ref().map(|source| Arc::new(source.select(rows))),
        }
    }

    /// The class that a label names, by the rules for a test file's: `-1` names the class `-1.0`.
    pub fn find_class(&self, label: &str) -> Option<Label> {
        let labels = self.targets.to_labels().ok()?;
        ClassFinder::new(labels.classes()).find(label, target_column::number(label).as_ref()).cloned()
    }

    /// The rows to train on and the rows to test on, both encoded by what the first have to teach.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn split(self, split: &Split) -> Result<(Self, Self)> {
        let all = self.refit_encoding(&split.train)?;
        Ok((all.select(&split.train), all.select(&split.test)))
    }
}

impl<'a> Reader<'a> {
    /// Reads training data.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads data to predict, as the model's training file was read.
    pub fn for_model(model: &'a Model) -> Self {
        let earlier = Some(Earlier {
            schema: model.schema(),
            n_features: model.n_features(),
            labels: model.labels(),
            samples: model.support_vectors(),
            is_libsvm_model: model.takes_any_width(),
        });
        Self { precomputed: matches!(model.kernel(), Kernel::Precomputed), earlier, ..Self::default() }
    }

    /// Reads more data, as these were read.
    pub fn like(data: &'a Dataset) -> Self {
        let labels = if let Targets::Labels(labels) = &data.targets { labels.classes() } else { &[] };
        Self {
            earlier: Some(Earlier {
                schema: data.schema.as_ref(),
                n_features: data.samples.n_features(),
                labels,
                samples: &data.samples,
                is_libsvm_model: false,
            }),
            ..Self::default()
        }
    }

    /// Reads a file. The path `-` is standard input.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        self.read_from(source::open(path.as_ref())?, path)
    }

    /// Reads a file's bytes. `name` is for messages, and its ending helps to tell the kind of file.
    pub fn read_from(&self, bytes: impl BufRead, name: impl AsRef<Path>) -> Result<Dataset> {
        let path = name.as_ref();
        let (mut bytes, in_table) =
            (source::unzip(path, bytes)?, |(line, cause)| Error::format(path, line, cause));
        match bytes.fill_buf().map_err(Error::io(path))? {
            start if start.starts_with(npy::MAGIC) => {
                return table::from_array(self, npy::read(path, bytes)?).map_err(in_table);
            }
            [b'P', b'K', 3, 4, ..] => {
                return Err(Error::format(
                    path,
                    None,
                    "this is a zip file, such as .xlsx or .npz; save it as CSV or .npy",
                ));
            }
            _ => {}
        }
        let (head, text) = source::peek(path, source::text(bytes))?;
        let (dialect, name) = (Dialect::sniff(&head), path.to_string_lossy().to_lowercase());
        let is_table = match name.trim_end_matches(".gz").rsplit('.').next() {
            Some("svm" | "libsvm" | "svmlight") => false,
            _ if libsvm::is_likely(&head) || head.trim_ascii().is_empty() => false,
            Some("csv" | "tsv") => true,
            _ => dialect.width > 1 || self.columns().is_some(),
        };
        if is_table {
            return table::read(self, &dialect, text).map_err(in_table);
        }
        if self.target.is_some()
            || self.columns().into_iter().flatten().any(|column| matches!(column.role, Role::Categories(_)))
        {
            return Err(Error::format(
                path,
                None,
                "this is LIBSVM text, but a table with named or text columns was expected",
            ));
        }
        libsvm::read(self, path, text)
    }

    pub(super) fn is_training(&self) -> bool {
        self.earlier.is_none()
    }

    /// The columns of the model's training table.
    pub(super) fn columns(&self) -> Option<&'a [Column]> {
        if let Schema::Table(columns) = self.earlier?.schema? { Some(columns) } else { None }
    }
}
