//! Where the training rows are: in this process, or on a cluster's workers.

use crate::backend::cluster::{ClusterMatrix, ClusterSet};
use crate::backend::{Engine, LandmarkMatrix, LandmarkSet, TrainingSet, Usage};
use crate::data::Samples;
use crate::error::Result;
use crate::matrix::KernelMatrix;

/// The scaled samples, or their landmark features, prepared for the kernel.
pub(super) enum TrainingRows<'a> {
    Local(TrainingSet<'a>),
    /// In this process, with landmark features that are computed as they are needed.
    OnLandmarks(LandmarkSet<'a>),
    OnCluster(ClusterSet<'a>),
}

impl<'a> TrainingRows<'a> {
    /// This process's engine, on whose threads the solvers run.
    pub fn engine(&self) -> &Engine {
        match self {
            Self::Local(set) => &set.engine,
            Self::OnLandmarks(set) => &set.engine,
            Self::OnCluster(set) => &set.engine,
        }
    }

    /// The work of the whole matrix, as a rough size of a fit.
    pub fn work(&self) -> f64 {
        match self {
            Self::Local(set) => set.work(),
            Self::OnLandmarks(set) => set.work(),
            Self::OnCluster(set) => set.work(),
        }
    }

    /// See [`TrainingSet::matrix`].
    pub fn matrix(&self, cache_bytes: usize, is_reused: bool) -> Box<dyn KernelMatrix + '_> {
        match self {
            Self::Local(set) => set.matrix(cache_bytes, is_reused),
            Self::OnLandmarks(set) => Box::new(LandmarkMatrix::new(set)),
            Self::OnCluster(set) => Box::new(ClusterMatrix::new(set, cache_bytes)),
        }
    }

    /// See [`TrainingSet::runs_folds_together`].
    pub fn runs_folds_together(&self) -> bool {
        matches!(self, Self::Local(set) if set.runs_folds_together())
    }

    /// The rows, if they are stored in this process.
    pub fn local(&self) -> Option<&TrainingSet<'a>> {
        match self {
            Self::Local(set) => Some(set),
            Self::OnLandmarks(_) | Self::OnCluster(_) => None,
        }
    }

    /// A copy of these rows, in this order.
    pub fn select(&self, rows: &[usize]) -> Result<Samples<'static>> {
        match self {
            Self::Local(set) => Ok(set.samples().select(rows)),
            Self::OnLandmarks(set) => Ok(set.samples.select(rows)),
            Self::OnCluster(set) => set.workers.fetch(&Vec::from_iter(rows.iter().map(|&row| row as u32))),
        }
    }

    /// All the samples. A cluster's are fetched.
    pub fn into_samples(self) -> Result<Samples<'a>> {
        match self {
            Self::Local(set) => Ok(set.into_samples()),
            Self::OnLandmarks(set) => Ok(set.samples),
            Self::OnCluster(set) => set.workers.fetch(&Vec::from_iter(0..set.workers.n_rows() as u32)),
        }
    }

    /// The work so far, on all the machines.
    pub fn usage(&self) -> Result<Usage> {
        match self {
            Self::Local(set) => Ok(set.engine.usage()),
            Self::OnLandmarks(set) => Ok(set.engine.usage()),
            Self::OnCluster(set) => set.usage(),
        }
    }
}
