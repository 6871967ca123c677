//! Learning batch by batch.

use crate::data::{IntoSamples, Schema, Targets};
use crate::error::Result;
use crate::model::Model;
use crate::params::Params;
use crate::train::{self, LearnerState};

/// Learns from batches, each time continuing from the last solution.
///
/// Its model is that of one fit on all the rows so far, except that `scale` gamma, `balanced` class weights
/// and the scaler are those of the first batch. A failed batch leaves it as it was.
///
/// ```
/// use gramsvm::{Learner, Svr, Targets};
/// use ndarray::array;
///
/// let mut learner = Learner::new(Svr::new().c(10.0));
/// learner.partial_fit(&array![[0.0], [1.0]], &Targets::Values(vec![0.0, 1.0]), None)?;
/// let model = learner.partial_fit(&array![[2.0]], &Targets::Values(vec![4.0]), None)?;
/// assert!(model.support().contains(&2));
/// # Ok::<(), gramsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Learner {
    /// These may change between batches, apart from the task, the kernel and whatever else is frozen.
    pub params: Params,
    /// Keeps at most this many rows between batches, and drops those farthest from a margin. Memory then
    /// stays bounded, and the model is that of the rows that were kept and the last batch. In one-class,
    /// `nu` stays a share of the whole stream.
    pub max_rows: Option<usize>,
    pub(crate) state: Option<LearnerState>,
}

impl Learner {
    /// A learner that has seen nothing. It takes [`Params`], or a builder such as [`Svc`](crate::Svc).
    pub fn new(params: impl Into<Params>) -> Self {
        Self { params: params.into(), max_rows: None, state: None }
    }

    /// The model so far. Its support indices count all the rows ever given.
    pub fn model(&self) -> Option<&Model> {
        self.state.as_ref().map(|state| &state.model)
    }

    /// The rows that it holds.
    pub fn n_rows(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.row_ids.len())
    }

    /// Records how the batches' files are read. See [`Model::set_schema`].
    pub fn set_schema(&mut self, schema: Option<Schema>) {
        if let Some(state) = &mut self.state {
            state.model.set_schema(schema);
        }
    }

    /// Adds a batch, which may bring new classes, and solves again.
    pub fn partial_fit<'a>(
        &mut self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<&Model> {
        let batch = x.into_samples()?;
        let state =
            train::fit_batch(&self.params, self.max_rows, self.state.as_ref(), batch, targets, weights)?;
        // A builder's sample weights were those of this batch alone.
        self.params.sample_weight = None;
        Ok(&self.state.insert(state).model)
    }
}
