//! The contents of a data file.

use std::sync::Arc;

use super::libsvm::LibsvmText;
use super::table::{self, RawTable, Table};
use super::target_column::{self, ClassFinder};
use crate::data::{Label, Samples, Schema, Split, Targets};
use crate::error::{Error, Result};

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
    /// How the file was read. Give it to [`Model::set_schema`](crate::Model::set_schema).
    pub schema: Option<Schema>,
    /// What was done to a table that its owner should know: columns encoded or left out, and cells filled.
    pub notes: Vec<String>,
    /// Where the file could mean something other than what was read.
    pub warnings: Vec<String>,
    /// The cells of a training table that is not all plain numbers, for [`Self::refit_encoding`].
    pub(crate) source: Option<Arc<RawTable>>,
}

impl Dataset {
    pub(super) fn from_table(table: Table) -> Self {
        Self {
            samples: table.samples,
            targets: table.target.targets,
            target_fault: table.target_fault,
            schema: table.schema,
            notes: table.notes,
            warnings: table.target.warnings,
            source: table.raw.map(Arc::new),
        }
    }

    pub(super) fn from_libsvm(text: LibsvmText) -> Self {
        Self {
            samples: text.samples,
            targets: text.targets,
            target_fault: None,
            schema: Some(text.schema),
            notes: Vec::new(),
            warnings: text.warnings,
            source: None,
        }
    }

    /// A copy of these rows, in this order.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            samples: self.samples.select(rows),
            targets: self.targets.select(rows),
            target_fault: self.target_fault.clone(),
            schema: self.schema.clone(),
            notes: self.notes.clone(),
            warnings: self.warnings.clone(),
            source: self.source.as_ref().map(|source| Arc::new(source.select(rows))),
        }
    }

    /// The class that a label names, by the rules for a test file's: `-1` names the class `-1.0`.
    pub fn find_class(&self, label: &str) -> Option<Label> {
        let labels = self.targets.to_labels().ok()?;
        ClassFinder::new(labels.classes()).find(label, target_column::number(label).as_ref()).cloned()
    }

    /// The rows to train on and the rows to test on, both encoded by the medians and categories of the first.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn split(self, split: &Split) -> Result<(Self, Self)> {
        let all = self.refit_encoding(&split.train)?;
        Ok((all.select(&split.train), all.select(&split.test)))
    }

    /// The same rows, with a training table's medians and categories taken from these rows alone, so that
    /// the others can serve as a test. The samples are encoded afresh from the file's cells. Other kinds of
    /// data stay as they are.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn refit_encoding(mut self, rows: &[usize]) -> Result<Self> {
        let Some(Schema::Table(columns)) = &mut self.schema else { return Ok(self) };
        match &self.source {
            Some(raw) => {
                let (samples, notes) = raw.encode(columns, rows).map_err(|fault| Error::Data(fault.cause))?;
                self.samples = samples;
                self.notes = notes;
            }
            None => table::fit_medians(&self.samples, columns, rows),
        }
        Ok(self)
    }
}
