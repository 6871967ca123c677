//! Checked input: samples, targets, weights, and how they are scaled.

mod duplicates;
mod gather;
mod labels;
mod moments;
mod row;
mod samples;
mod scaling;
mod schema;
mod sparse;
mod split;
mod targets;

pub(crate) use duplicates::{fingerprint, first_copies};
pub use labels::{ClassLabel, Label, Labels};
pub(crate) use moments::FeatureMoments;
pub(crate) use row::Row;
pub use samples::{Element, IntoSamples, MAX_FEATURES, Samples};
pub(crate) use samples::{Storage, is_mostly_zero};
pub use scaling::Scaling;
pub(crate) use scaling::{Scaler, TargetScale};
pub use schema::{Column, Role, Schema};
pub(crate) use sparse::{Csr, FeatureIndex, for_each_with};
pub use split::{Split, k_fold, train_test_split};
pub use targets::Targets;
pub(crate) use targets::checked_weights;
