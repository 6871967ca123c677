//! How the training file became features.

use serde::{Deserialize, Serialize};

/// How the training file's fields became features. A model keeps it, so that later files are read alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Schema {
    /// LIBSVM text.
    Libsvm {
        /// Whether the first feature has index 0, not 1.
        zero_based: bool,
    },
}
