//! A learner's checkpoint: a model file with more arrays, so it also opens as a model.

use std::path::Path;
use std::sync::Arc;

use super::damage::{require_consistent, total_size};
use super::model_file::{read_whole, write_whole};
use super::model_tensors;
use super::tensors::{TensorReader, TensorWriter};
use crate::data::{Labels, Targets};
use crate::error::{Error, Result};
use crate::estimator::Learner;
use crate::model::Model;
use crate::solver::Point;
use crate::train::{LearnerState, WarmStart};

/// No stream is this long, and a count below it cannot overflow as batches are added.
const MAX_ROWS_SEEN: u64 = 1 << 62;

impl Learner {
    /// Writes all that it takes to go on learning. Unlike a model file, this holds every row that was kept.
    pub fn save_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads what [`Self::save_checkpoint`] wrote.
    pub fn load_checkpoint(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read(&read_whole(path)?).map_err(|cause| Error::format(path, None, cause))
    }

    /// The contents of a checkpoint.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Some(state) = &self.state else {
            return Err(Error::Data("the learner has seen no batch yet".into()));
        };
        let mut tensors = TensorWriter::default();
        model_tensors::write(&state.model, &mut tensors)?;
        tensors.put_json("learner", &(self.max_rows, state.n_seen))?;
        tensors.put_samples("learner.samples", &state.samples);
        tensors.put("learner.weights", &state.weights);
        tensors.put("learner.places", &state.row_ids);
        match &state.targets {
            Targets::Labels(labels) => tensors.put("learner.targets", labels.codes()),
            Targets::Values(values) => tensors.put("learner.targets", values),
            Targets::None => {}
        }
        write_warm_starts(&state.warm_starts, &mut tensors);
        tensors.into_bytes()
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        read(bytes).map_err(|cause| Error::format(Path::new("the checkpoint"), None, cause))
    }
}

fn read(bytes: &[u8]) -> Result<Learner, String> {
    let tensors = TensorReader::new(bytes)?;
    let model = model_tensors::read(&tensors, None)?;
    if !tensors.has("learner") {
        return Err(
            "this is a model, which holds only its support vectors; learning goes on from a checkpoint"
                .into(),
        );
    }
    let (max_rows, n_seen): (Option<usize>, u64) = tensors.json("learner")?;
    let samples = tensors.samples("learner.samples", model.n_features())?;
    let weights = tensors.get::<f64>("learner.weights")?;
    let row_ids = tensors.get::<u64>("learner.places")?;
    let targets = read_targets(&tensors, &model)?;

    let n_rows = samples.n_rows();
    let are_ids_valid =
        row_ids.is_sorted_by(|a, b| a < b) && row_ids.last() < Some(&n_seen) && n_seen < MAX_ROWS_SEEN;
    let are_complete =
        weights.len() == n_rows && row_ids.len() == n_rows && targets.check_len(n_rows).is_ok();
    require_consistent(are_ids_valid && are_complete, "rows")?;

    let warm_starts = read_warm_starts(&tensors, &model)?;
    let params = model.params().clone();
    let state =
        LearnerState { model, samples: Arc::new(samples), targets, weights, row_ids, n_seen, warm_starts };
    Ok(Learner { params, max_rows, state: Some(state) })
}

fn read_targets(tensors: &TensorReader<'_>, model: &Model) -> Result<Targets, String> {
    if model.task().is_regression() {
        Ok(Targets::Values(tensors.get("learner.targets")?))
    } else if model.task().is_classification() {
        let codes = tensors.get("learner.targets")?;
        let labels = Labels::from_codes(model.labels().to_vec(), codes).map_err(|cause| cause.to_string())?;
        Ok(Targets::Labels(labels))
    } else {
        Ok(Targets::None)
    }
}

fn write_warm_starts(warm_starts: &[WarmStart], tensors: &mut TensorWriter<'_>) {
    let each = || warm_starts.iter();
    tensors.put_each("learner.sizes", each().map(|start| start.row_ids.len() as u64));
    tensors.put_each("learner.rows", each().flat_map(|start| &start.row_ids).copied());
    tensors.put_each("learner.values", each().flat_map(|start| &start.point.beta).copied());
    // These two are stored as bits, because NaN marks a sum that is not known, and a bound may be infinite.
    let kernel_sums = each().flat_map(|start| &start.point.kernel_sums);
    let error_bounds = each().flat_map(|start| &start.point.error_bounds);
    tensors.put_each("learner.outputs", kernel_sums.map(|sum| sum.to_bits()));
    tensors.put_each("learner.error_bounds", error_bounds.map(|bound| bound.to_bits()));
}

fn read_warm_starts(tensors: &TensorReader<'_>, model: &Model) -> Result<Vec<WarmStart>, String> {
    let sizes = tensors.get_usizes("learner.sizes")?;
    let row_ids = tensors.get::<u64>("learner.rows")?;
    let beta = tensors.get::<f64>("learner.values")?;
    let kernel_sums = tensors.get::<u64>("learner.outputs")?;
    let error_bounds = if tensors.has("learner.error_bounds") {
        tensors.get::<u64>("learner.error_bounds")?
    } else {
        // Format version 1 has no bounds, so the next batch computes its kernel sums again.
        vec![f64::INFINITY.to_bits(); kernel_sums.len()]
    };

    let variables_per_row = model.task().variables_per_example();
    let are_rows_complete =
        sizes.len() == model.machines().len() && row_ids.len() == total_size(sizes.iter().copied());
    let are_points_complete =
        [beta.len(), kernel_sums.len(), error_bounds.len()] == [row_ids.len() * variables_per_row; 3];
    require_consistent(are_rows_complete && are_points_complete, "solutions")?;

    let mut row_ids = row_ids.into_iter();
    let mut beta = beta.into_iter();
    let mut kernel_sums = kernel_sums.into_iter().map(f64::from_bits);
    let mut error_bounds = error_bounds.into_iter().map(|bits| f64::from_bits(bits).abs());
    let take_warm_start = |n_rows: usize| {
        let n_variables = n_rows * variables_per_row;
        let point = Point {
            beta: beta.by_ref().take(n_variables).collect(),
            kernel_sums: kernel_sums.by_ref().take(n_variables).collect(),
            error_bounds: error_bounds.by_ref().take(n_variables).collect(),
        };
        WarmStart { row_ids: row_ids.by_ref().take(n_rows).collect(), point }
    };
    Ok(sizes.into_iter().map(take_warm_start).collect())
}
