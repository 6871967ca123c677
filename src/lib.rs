//! Support vector machines on SIMD CPUs and any GPU, with answers certified in float64.
//!
//! ```
//! use gramsvm::{Kernel, Svc};
//! use ndarray::array;
//!
//! let x = array![[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.0]];
//! let model = Svc::new().kernel(Kernel::rbf(2.0)).c(10.0).fit(&x, &["same", "same", "other", "other"])?;
//! assert_eq!(model.predict(&array![[0.9, 0.1]])?, array!["other"]);
//! assert!(model.report().converged());
//! # Ok::<(), gramsvm::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Classify | [`Svc`], [`NuSvc`] |
//! | Predict numbers | [`Svr`], [`NuSvr`], [`Ridge`] |
//! | Detect novelty | [`OneClass`] |
//! | Choose the task at run time | [`Params`], [`Model`] |
//! | Tune parameters | [`Search`], [`Grid`], [`cross_validate`], [`cross_val_predict`], [`k_fold`], [`train_test_split`] |
//! | Learn batch by batch | [`Learner`] |
//! | Approximate a kernel | [`Nystroem`], [`Params::n_landmarks`] |
//! | Compute kernel matrices, and solve with them | [`Gram`], [`KernelOperator`] |
//! | Read data files, save and load models | [`io`], [`Model::save`], [`Model::load`] |
//! | Fit on several machines | [`cluster`] |
//! | Stop a long call | [`cancellable`] |
//! | Judge predictions | [`metrics`] |
//! | List the GPU adapters | [`hardware`] |
//!
//! The feature `gpu` brings the wgpu backend, and `cli` the command. Both are on by default.

// Each module imports only from the layers above it, which `tests/suite/layers.rs` lists.
mod error;

mod cancel;
mod choice;
mod tuning;

mod numeric;
mod threads;

mod data;

mod kernel;

mod shards;

mod matrix;

mod backend;
mod solver;

mod formulation;
mod gram;

mod nystroem;

mod params;

pub mod metrics;
mod model;

mod train;

mod estimator;

pub mod io;

mod selection;

/// One exact fit on rows that stay on several machines. The Python package does this on Dask.
///
/// Each machine runs a [`Worker`](cluster::Worker), which turns requests into replies. You carry those bytes, by
/// implementing [`Cluster`](cluster::Cluster), and call [`Params::fit_on_cluster`].
pub mod cluster {
    pub use crate::backend::cluster::{Cluster, Delivery, PendingReply, Turn, Worker};
}

/// The processor and the GPU adapters of this machine.
pub mod hardware {
    pub use crate::backend::{Adapter, AdapterKind, Candidate, Cpu, adapters, candidates, cpu};
}

/// The largest inputs that a fit takes. The limits on files are in [`io`].
pub mod limits {
    pub use crate::data::MAX_FEATURES;
    pub use crate::model::MAX_CLASSES;
    pub use crate::nystroem::MAX_LANDMARKS;
}

/// The stored form of a progress callback, for [`Params::progress`]. A builder takes a closure instead.
pub mod progress {
    pub use crate::solver::Observer;
}

pub use backend::{Compute, Device, DeviceUsed, Usage};
pub use cancel::cancellable;
pub use data::{
    ClassLabel, Element, IntoSamples, Label, Labels, Samples, Scaling, Split, Targets, k_fold,
    train_test_split,
};
pub use error::{Error, Result};
pub use estimator::{
    Classifier, Detector, Estimator, Learner, NuSvc, NuSvr, OneClass, Regressor, Ridge, Svc, Svr, tasks,
};
pub use formulation::Task;
pub use gram::{Float32, Gram, KernelOperator, RidgeSolution, Tile};
pub use kernel::{Gamma, Kernel, KernelFunction};
pub use model::{Machine, Model, PlattScaling, Report};
pub use nystroem::Nystroem;
pub use params::{ClassWeight, MultiClass, Params};
pub use selection::{
    Grid, Metric, Outcome, Search, Trial, cross_val_predict, cross_val_predict_with, cross_validate,
};
pub use solver::{Progress, Solver, Status};
pub use {ndarray, sprs};

#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/guide.md"))]
struct Manual;
