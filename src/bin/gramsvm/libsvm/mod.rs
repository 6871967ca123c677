//! Stand-ins for LIBSVM 3.37's `svm-train` and `svm-predict`: their flags, their result lines and their model files.

mod predict;
mod results;
mod train;

pub use predict::SvmPredict;
pub use train::{SvmTrain, gather_weights};
