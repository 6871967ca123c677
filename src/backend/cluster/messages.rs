//! What the coordinator and the workers tell each other, in postcard's format.
//!
//! A message numbers rows as its worker does, from zero.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::{Samples, Scaler, Storage};
use crate::error::{Error, Result};
use crate::matrix::Rounding;
use crate::numeric::simd::Precision;
use crate::shards::{ActiveVariables, Update};

/// The format of the messages may change with any release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each variant names the type of its reply.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// [`Description`]. It stays the first variant, so that any version can read it.
    Describe { version: Cow<'a, str> },
    /// [`FeatureMoments`](crate::data::FeatureMoments).
    FeatureMoments { weights: Vec<f64> },
    /// Scales the rows for good. The reply is their new [`Description`].
    Scale(Cow<'a, Scaler>),
    /// [`ValueMoments`](crate::kernel::ValueMoments).
    ValueMoments { weights: Vec<f64> },
    /// The [`Parcel`] of these rows.
    Fetch(Vec<u32>),
    /// How many rows are within this distance of the one sample, as a `usize` up to `limit`.
    CountNear { sample: Parcel<'a>, squared_radius: f64, limit: usize },
    /// [`Prepared`]. The kernel is in JSON, and `n_training_rows` is over all the workers.
    Prepare { kernel: String, layout_rows: Parcel<'a>, n_training_rows: usize },
    /// `K(rows, columns) × coefficients`, as a `Vec<f64>`.
    Product { rows: Vec<u32>, terms: Terms<'a> },
    /// The same where the columns are the worker's, as a `Vec<DoubleDouble>`.
    PreciseProduct { rows: Parcel<'a>, columns: Vec<u32>, coefficients: Vec<f64> },
    /// Nothing. The worker holds this shard of the problem, in place of any that it had.
    Load { problem: u64, active: ActiveVariables },
    /// The [`Scan`](crate::shards::Scan), or `None` if the worker has no shard of the problem.
    Update { problem: u64, columns: Parcel<'a>, update: Update },
    /// Ends the shard. The reply is its increments, as an `Option<Vec<f64>>`.
    Collect { problem: u64 },
    /// Nothing. See [`KernelMatrix::distrust_device`](crate::matrix::KernelMatrix::distrust_device).
    DistrustDevice,
    /// [`Usage`](crate::Usage).
    Usage,
}

/// Samples in a message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel<'a> {
    shape: (usize, usize),
    storage: Storage<'a>,
}

impl<'a> Parcel<'a> {
    /// It borrows the values.
    pub fn of(samples: &'a Samples<'_>) -> Self {
        Self { shape: (samples.n_rows(), samples.n_features()), storage: samples.view().storage().clone() }
    }

    pub fn open(self) -> Result<Samples<'a>> {
        Samples::new(self.shape, self.storage)
    }
}

/// The columns of a product, with a coefficient for each.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms<'a> {
    pub columns: Parcel<'a>,
    pub coefficients: Cow<'a, [f64]>,
    pub precision: Precision,
}

/// A worker's rows in brief.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub n_rows: usize,
    pub n_features: usize,
    pub non_zeros: usize,
    /// What their values take.
    pub bytes: usize,
    /// It tells whether a new worker has the rows of the one that it replaces.
    pub fingerprint: u64,
}

/// What the solver needs to know of a worker's rows.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub rounding: Vec<Rounding>,
    /// For each row, the first one that equals it.
    pub first_copies: Vec<u32>,
    /// The most terms of any row's dot products.
    pub max_terms: usize,
    pub lowest_safe_precision: Precision,
    pub rows_per_task: Option<usize>,
}

/// A worker's [`Error`]. Every reply is a `Result` with this.
#[derive(Serialize, Deserialize)]
pub enum Fault {
    Data(String),
    TooLarge(String),
    Overflow { row: usize },
    Device(String),
    Other(String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Data(cause) => Self::Data(cause),
            Error::TooLarge(cause) => Self::TooLarge(cause),
            Error::Overflow { row } => Self::Overflow { row },
            Error::Device(cause) => Self::Device(cause),
            other => Self::Other(other.to_string()),
        }
    }
}

impl Fault {
    /// `rows` are the worker's training rows.
    pub fn into_error(self, worker: usize, rows: &[u32]) -> Error {
        let on_worker = |cause: String| format!("on worker {worker}, {cause}");
        match self {
            Self::Data(cause) => Error::Data(on_worker(cause)),
            Self::TooLarge(cause) => Error::TooLarge(on_worker(cause)),
            Self::Overflow { row } => Error::Overflow { row: rows[row] as usize },
            Self::Device(cause) => Error::Device(on_worker(cause)),
            Self::Other(cause) => Error::Cluster(on_worker(cause)),
        }
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(message).expect("every sequence in a message knows its length")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        Error::Cluster(format!(
            "a message cannot be read ({cause}); every machine needs the same build of gramsvm"
        ))
    })
}
