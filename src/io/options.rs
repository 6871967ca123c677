//! What a [`Reader`] is told about a file. The code for each format consults it, and `reader.rs` chooses among them.

use std::path::PathBuf;

use super::number::Decimal;
use crate::data::{Column, Label, Samples, Schema};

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
    /// A file that holds the targets: one on each line, or a .npy vector. A table then has none of its own.
    pub labels: Option<PathBuf>,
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
    pub(super) reference: Option<Reference<'a>>,
}

/// The model, or the earlier file, that a file must agree with. A training file has none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reference<'a> {
    pub schema: Option<&'a Schema>,
    pub n_features: usize,
    pub labels: &'a [Label],
    /// The support vectors, or the rows of the earlier file.
    pub samples: &'a Samples<'static>,
    pub is_libsvm_model: bool,
}

/// What a training file's targets stand for, where they look like numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TargetKind {
    /// Numbers if they [are continuous](crate::Targets::is_continuous), and otherwise classes.
    #[default]
    Auto,
    /// Each spelling is a class, so `1.1` and `1.10` are two, and `10%` stays `10%`.
    Classes,
    /// Only the value counts, as in regression.
    Numbers,
}

impl<'a> Reader<'a> {
    pub(super) fn is_training(&self) -> bool {
        self.reference.is_none()
    }

    /// Whether a training table's last column is its target, if `target` names none.
    pub(super) fn expects_target(&self) -> bool {
        !self.is_unlabelled && self.labels.is_none()
    }

    /// The columns of the reference's training table.
    pub(super) fn columns(&self) -> Option<&'a [Column]> {
        match self.reference?.schema? {
            Schema::Table(columns) => Some(columns),
            Schema::Libsvm { .. } => None,
        }
    }
}
