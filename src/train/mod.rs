//! The training pipeline: from checked targets to solved machines, and from those to a model.

mod assemble;
mod crammer_singer;
pub(crate) mod diagnosis;
mod landmarks;
mod platt;
mod subproblems;
mod trainer;
pub(crate) mod warm_start;

pub(crate) use assemble::assemble;
pub use subproblems::MAX_CLASSES;
pub(crate) use subproblems::Subproblems;
pub(crate) use trainer::{Trained, Trainer, solve};
pub(crate) use warm_start::{FinalState, WarmStart, c_ratio};
