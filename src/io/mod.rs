//! Data files and model files.

mod atomic;
mod libsvm;
mod model_file;
mod source;
mod tensors;

use std::path::Path;

pub use atomic::write_atomically;
pub use model_file::MAX_MODEL_BYTES;
pub use source::MAX_LINE_BYTES;

use crate::data::{Samples, Schema, Targets};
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
    /// How the file was read. Give it to [`Model::set_schema`].
    pub schema: Option<Schema>,
}

/// Reads data files: LIBSVM text, gzipped or not. The path `-` is standard input.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reader<'a> {
    schema: Option<&'a Schema>,
    precomputed: bool,
    /// With a precomputed kernel, the training rows, once they are known.
    n_columns: Option<usize>,
}

impl<'a> Reader<'a> {
    /// Reads training data.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads data to predict, as the model's training file was read.
    pub fn for_model(model: &'a Model) -> Self {
        let precomputed = matches!(model.kernel(), Kernel::Precomputed);
        Self { schema: model.schema(), precomputed, n_columns: Some(model.n_features()) }
    }

    /// Expects kernel values, in LIBSVM's form: index 0 holds the row's number, and is no feature.
    pub fn precomputed(self, precomputed: bool) -> Self {
        Self { precomputed, ..self }
    }

    /// Reads a file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        let path = path.as_ref();
        libsvm::read(self, path, source::text(source::open(path)?))
    }
}

/// Reads a file of sample weights, with one number on each line.
pub fn read_weights(path: impl AsRef<Path>) -> Result<Vec<f64>> {
    let (path, mut weights) = (path.as_ref(), Vec::new());
    source::for_each_batch(path, source::text(source::open(path)?), |pieces| {
        for (number, line) in
            pieces.iter().flat_map(|&piece| source::lines(piece)).filter(|(_, line)| !line.trim().is_empty())
        {
            let weight = line.trim().parse().ok().filter(|weight| (0.0..f64::INFINITY).contains(weight));
            let cause = || {
                format!(
                    "{} is no weight: write one finite number, not negative, on each line",
                    libsvm::quoted(line)
                )
            };
            weights.push(weight.ok_or_else(|| Error::format(path, Some(number), cause()))?);
        }
        Ok(())
    })?;
    Ok(weights)
}
