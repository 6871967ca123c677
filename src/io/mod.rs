//! Data files and model files.

mod atomic;
mod checkpoint;
mod libsvm;
mod libsvm_model;
mod memory;
mod model_file;
mod npy;
mod reader;
mod source;
mod table;
mod target_column;
mod tensors;

use std::path::Path;

pub use atomic::{discard_unfinished_writes, write_atomically};
pub use libsvm_model::LibsvmModel;
pub use model_file::MAX_MODEL_BYTES;
pub use npy::write_npy;
pub use reader::{Dataset, Reader};
pub use source::MAX_LINE_BYTES;
pub use table::{Decimal, MAX_COLUMNS};
pub use target_column::TargetKind;

pub use crate::data::{Column, Role, Schema};
use crate::error::{Error, Result};

/// Reads a file of sample weights, with one number on each line.
pub fn read_weights(path: impl AsRef<Path>) -> Result<Vec<f64>> {
    let (path, mut weights) = (path.as_ref(), Vec::new());
    source::for_each_batch(path, source::text(source::unzip(path, source::open(path)?)?), |pieces| {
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
        memory::check(size_of_val(&weights[..])).map_err(|cause| Error::format(path, None, cause))
    })?;
    Ok(weights)
}
