//! Saving and loading a model, in whichever format its file has.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use super::atomic::write_atomically;
use super::libsvm_model::{self, LibsvmModel};
use super::model_tensors;
use super::tensors::{TensorReader, TensorWriter};
use crate::data::ClassLabel;
use crate::error::{Error, Result};
use crate::estimator::{Classifier, Detector, Regressor};
use crate::kernel::Kernel;
use crate::model::Model;

/// The largest model file that is read.
pub const MAX_MODEL_BYTES: u64 = 16 << 30;

impl Model {
    /// Writes the model to a file, which holds all that prediction needs. An old file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a model file, gramsvm's or LIBSVM's. [`Classifier::load`], [`Regressor::load`] and
    /// [`Detector::load`] give a typed model instead.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(open(path.as_ref(), None)?.model)
    }

    /// Reads a model that was fitted with a [`Kernel::Custom`], which a file cannot hold.
    pub fn load_with_kernel(path: impl AsRef<Path>, kernel: Kernel) -> Result<Self> {
        Ok(open(path.as_ref(), Some(kernel))?.model)
    }

    /// The contents of the model's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensors = TensorWriter::default();
        model_tensors::write(self, &mut tensors)?;
        tensors.into_bytes()
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let file = decode(bytes, None).map_err(|cause| Error::format(Path::new("the model"), None, cause))?;
        Ok(file.model)
    }
}

impl<L: ClassLabel> Classifier<L> {
    /// Reads a model file, which must hold a classifier whose labels are of type `L`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Model::load(path)?.try_into()
    }
}

impl Regressor {
    /// Reads a model file, which must hold a regression.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Model::load(path)?.try_into()
    }
}

impl Detector {
    /// Reads a model file, which must hold a novelty detector.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Model::load(path)?.try_into()
    }
}

impl LibsvmModel {
    /// Reads a model file, LIBSVM's or gramsvm's own.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        open(path.as_ref(), None)
    }
}

fn open(path: &Path, custom_kernel: Option<Kernel>) -> Result<LibsvmModel> {
    decode(&read_whole(path)?, custom_kernel).map_err(|cause| Error::format(path, None, cause))
}

/// The model of either format, with whatever else a LIBSVM file holds.
fn decode(bytes: &[u8], custom_kernel: Option<Kernel>) -> Result<LibsvmModel, String> {
    if libsvm_model::is_likely(bytes) {
        return libsvm_model::read(bytes);
    }
    let model = model_tensors::read(&TensorReader::new(bytes)?, custom_kernel)?;
    Ok(LibsvmModel { model, probability_parameters: Vec::new() })
}

pub(super) fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::io(path))?;
    if file.metadata().map_err(Error::io(path))?.len() > MAX_MODEL_BYTES {
        let cause = format!("the file is larger than the limit of {} GiB for a model", MAX_MODEL_BYTES >> 30);
        return Err(Error::format(path, None, cause));
    }
    let mut bytes = Vec::new();
    file.take(MAX_MODEL_BYTES).read_to_end(&mut bytes).map_err(Error::io(path))?;
    Ok(bytes)
}

pub(super) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |file| file.write_all(bytes).map_err(Error::io(path)))
}
