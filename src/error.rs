//! The one error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A fit that stops early is no error: see [`Status`](crate::Status).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is out of range.
    #[error("{name} is {value}, but must be {expected}")]
    Parameter {
        /// The parameter's name.
        name: &'static str,
        /// The value that it was given.
        value: String,
        /// The values that it accepts.
        expected: String,
    },
    /// The samples, targets or weights are malformed, or do not match each other or the model.
    #[error("{0}")]
    Data(String),
    /// The input is past a documented limit.
    #[error("{0}")]
    TooLarge(String),
    /// These data and parameters have no solution, or none that the chosen solver can find.
    #[error("{0}")]
    Unsolvable(String),
    /// A kernel value or a score is too large for its type.
    #[error(
        "the kernel overflows at row {row} (counted from 0); scale the features, or lower gamma or degree"
    )]
    Overflow {
        /// The row, counted from 0.
        row: usize,
    },
    /// A custom kernel has failed, for this reason.
    #[error("the kernel function failed: {0}")]
    Kernel(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The GPU is missing or has failed.
    #[error("{0}")]
    Device(String),
    /// A cluster cannot be reached, or cannot replace a lost worker.
    #[error("{0}")]
    Cluster(String),
    /// The progress callback, or the condition given to [`cancellable`](crate::cancellable), asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// A data or model file is malformed.
    #[error("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
    Format {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1, where the fault has one.
        line: Option<u64>,
        /// What is wrong.
        cause: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's error. The message includes it, and it is the error's `source`.
        #[source]
        cause: std::io::Error,
    },
}

impl Error {
    pub(crate) fn parameter(name: &'static str, value: impl Display, expected: impl Display) -> Self {
        Self::Parameter { name, value: value.to_string(), expected: expected.to_string() }
    }

    pub(crate) fn format(path: &Path, line: Option<u64>, cause: impl Display) -> Self {
        Self::Format { path: path.to_owned(), line, cause: cause.to_string() }
    }

    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

/// Checks a parameter. State `valid` positively, so that NaN fails it.
pub(crate) fn require(valid: bool, name: &'static str, value: impl Display, expected: &str) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::parameter(name, value, expected)) }
}
