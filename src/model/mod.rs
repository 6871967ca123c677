//! A fitted model: what it holds, and what it says about new samples.

mod classes;
mod fitted;
mod machine;
mod parts;
mod predict;
mod probability;
mod report;
pub(crate) mod scorer;
mod weights;

pub(crate) use classes::Classes;
pub use classes::MAX_CLASSES;
pub use fitted::Model;
pub use machine::Machine;
pub(crate) use parts::{Mismatch, ModelParts};
pub use probability::PlattScaling;
pub use report::Report;
