//! Tells the kinds of data file apart, and reads them.

use std::io::BufRead;
use std::path::Path;

use super::dataset::Dataset;
use super::npy::{self, Matrix};
use super::options::{Reader, Reference};
use super::table::{self, Dialect};
use super::{labels, libsvm, source};
use crate::data::{Role, Targets};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::model::Model;

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

impl<'a> Reader<'a> {
    /// Reads training data.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads data to predict, as the model's training file was read.
    pub fn for_model(model: &'a Model) -> Self {
        let reference = Some(Reference {
            schema: model.schema(),
            n_features: model.n_features(),
            labels: model.labels(),
            samples: model.support_vectors(),
            is_libsvm_model: model.takes_any_width(),
        });
        Self { precomputed: matches!(model.kernel(), Kernel::Precomputed), reference, ..Self::default() }
    }

    /// Reads more data, as these were read.
    pub fn like(data: &'a Dataset) -> Self {
        let labels = if let Targets::Labels(labels) = &data.targets { labels.classes() } else { &[] };
        let reference = Some(Reference {
            schema: data.schema.as_ref(),
            n_features: data.samples.n_features(),
            labels,
            samples: &data.samples,
            is_libsvm_model: false,
        });
        Self { reference, ..Self::default() }
    }

    /// Reads a file. The path `-` is standard input.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        self.read_from(source::open(path.as_ref())?, path)
    }

    /// Reads a file's bytes. `name` is for messages, and its ending helps to tell the kind of file.
    pub fn read_from(&self, bytes: impl BufRead, name: impl AsRef<Path>) -> Result<Dataset> {
        let mut data = self.read_data(bytes, name.as_ref())?;
        if let Some(path) = &self.labels {
            let column = labels::read(self, path, data.samples.n_rows())?;
            data.targets = column.targets;
            data.target_fault = None;
            data.warnings.extend(column.warnings);
        }
        Ok(data)
    }

    fn read_data(&self, bytes: impl BufRead, path: &Path) -> Result<Dataset> {
        let mut bytes = source::unzip(path, bytes)?;
        let start = bytes.fill_buf().map_err(Error::io(path))?;
        if start.starts_with(npy::MAGIC) {
            let table = match npy::read(path, bytes, false)? {
                Matrix::Single(array) => table::from_array(self, array),
                Matrix::Double(array) => table::from_array(self, array),
            };
            return table.map(Dataset::from_table).map_err(|fault| fault.in_file(path));
        }
        if start.starts_with(ZIP_MAGIC) {
            let cause = "this is a zip file, such as .xlsx or .npz; save it as CSV or .npy";
            return Err(Error::format(path, None, cause));
        }
        let (head, text) = source::peek(path, source::text(bytes))?;
        let dialect = Dialect::sniff(&head);
        if self.is_table(path, &head, &dialect) {
            let table = table::read(self, &dialect, path, text)?;
            return Ok(Dataset::from_table(table));
        }
        if self.needs_table() {
            let cause = "this is LIBSVM text, but a table with named or text columns was expected";
            return Err(Error::format(path, None, cause));
        }
        libsvm::read(self, path, text).map(Dataset::from_libsvm)
    }

    /// Whether text that starts with `head` is a table. Otherwise it is LIBSVM's.
    fn is_table(&self, path: &Path, head: &[u8], dialect: &Dialect) -> bool {
        let name = path.to_string_lossy().to_lowercase();
        let ending = name.trim_end_matches(".gz").rsplit('.').next();
        match ending {
            Some("svm" | "libsvm" | "svmlight") => false,
            _ if libsvm::is_likely(head) || head.trim_ascii().is_empty() => false,
            Some("csv" | "tsv") => true,
            _ => dialect.width > 1 || self.columns().is_some(),
        }
    }

    /// Whether a target column or a text column is expected, which LIBSVM text cannot have.
    fn needs_table(&self) -> bool {
        let columns = self.columns().unwrap_or_default();
        self.target.is_some() || columns.iter().any(|column| matches!(column.role, Role::Categories(_)))
    }
}
