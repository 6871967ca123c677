//! Data files and model files.

mod atomic;
mod checkpoint;
mod damage;
mod dataset;
mod fault;
mod labels;
mod libsvm;
mod libsvm_model;
mod memory;
mod model_file;
mod model_tensors;
mod npy;
mod number;
mod options;
mod reader;
mod source;
mod table;
mod target_column;
mod tensors;
mod weights;

pub use atomic::{discard_unfinished_writes, write_atomically};
pub use dataset::Dataset;
pub use libsvm_model::LibsvmModel;
pub use model_file::MAX_MODEL_BYTES;
pub use npy::{write_gram_npy, write_npy};
pub use number::Decimal;
pub use options::{Reader, TargetKind};
pub use source::MAX_LINE_BYTES;
pub use table::MAX_COLUMNS;
pub use weights::read_weights;

pub use crate::data::{Column, Role, Schema};
