//! The training pipeline: from checked targets to solved machines, and from those to a model.
//!
//! It has three entries: `fit` for one fit, here or on a cluster, `incremental` for a batch, and `path` for the fits of a search.
//! Each checks the `targets`, divides them into `subproblems`, has a `trainer` prepare the samples, solves the
//! `machines`, and has `assemble` make the model.

mod assemble;
mod crammer_singer;
mod diagnosis;
mod feasibility;
mod fit;
mod incremental;
mod landmarks;
mod machines;
pub(crate) mod path;
mod platt;
mod report;
mod ridge;
mod rows;
mod schedule;
mod solve;
mod subproblems;
mod targets;
mod time_limit;
mod trainer;
mod warm_start;

pub(crate) use fit::{fit, fit_on_cluster};
pub(crate) use incremental::{LearnerState, fit_batch};
pub(crate) use warm_start::WarmStart;
