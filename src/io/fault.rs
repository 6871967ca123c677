//! What is wrong with a data file, as told by code that does not know the file's name.

use std::fmt::Display;
use std::path::Path;

use crate::error::Error;

/// A message quotes at most this many characters of a field.
const MAX_QUOTED_CHARS: usize = 40;

#[derive(Debug)]
pub struct Fault {
    /// The line to blame, counted from 1, if there is one.
    pub line: Option<u64>,
    pub cause: String,
}

impl Fault {
    /// A fault of the file as a whole.
    pub fn new(cause: impl Display) -> Self {
        Self { line: None, cause: cause.to_string() }
    }

    pub fn at(line: u64, cause: impl Display) -> Self {
        Self { line: Some(line), cause: cause.to_string() }
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error::format(path, self.line, self.cause)
    }
}

/// Quotes a field for a message, cut short if it is long.
pub fn quoted(field: &str) -> String {
    let start: String = field.chars().take(MAX_QUOTED_CHARS).collect();
    let ellipsis = if start.len() < field.len() { "…" } else { "" };
    format!("{start:?}{ellipsis}")
}
