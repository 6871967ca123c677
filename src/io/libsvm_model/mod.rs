//! LIBSVM's model files.
//!
//! LIBSVM lists classes as it first met them, its pair scores point to the first class, and its `rho` is minus
//! the intercept. A class's *rank* is its position in that list, which a model keeps as its `precedence`.

mod file;
mod read;
mod write;

pub use file::LibsvmModel;
pub(super) use read::{is_likely, read};
