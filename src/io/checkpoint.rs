//! A learner's checkpoint: a model file with more arrays, so it also opens as a model.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::model_file::{decode, intact, read_whole};
use super::tensors::{Contents, Tensors};
use super::write_atomically;
use crate::data::{Labels, Targets};
use crate::error::{Error, Result};
use crate::estimator::{Learner, LearnerState};
use crate::solver::Point;
use crate::train::WarmStart;

impl Learner {
    /// Writes all that it takes to go on learning. Unlike a model file, this holds every row that was kept.
    pub fn save_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        write_atomically(path, |file| file.write_all(&bytes).map_err(Error::io(path)))
    }

    /// Reads what [`Self::save_checkpoint`] wrote.
    pub fn load_checkpoint(path: impl AsRef<Path>) -> Result<Self> {
        read(&read_whole(path.as_ref())?).map_err(|cause| Error::format(path.as_ref(), None, cause))
    }

    /// The contents of a checkpoint.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let past =
            self.past.as_ref().ok_or_else(|| Error::Data("the learner has seen no batch yet".into()))?;
        let (mut contents, memories) = (Contents::default(), || past.memories.iter());
        past.model.write(&mut contents)?;
        contents.put_json("learner", &(self.max_rows, past.n_seen))?;
        contents.put_samples("learner.samples", &past.samples);
        contents.put("learner.weights", &past.weights[..]);
        contents.put("learner.places", &past.places[..]);
        match &past.targets {
            Targets::Labels(labels) => contents.put("learner.targets", labels.codes()),
            Targets::Values(values) => contents.put("learner.targets", &values[..]),
            Targets::None => {}
        }
        contents.put("learner.sizes", memories().map(|memory| memory.rows.len() as u64).collect::<Vec<_>>());
        contents.put("learner.rows", memories().flat_map(|memory| &memory.rows).copied().collect::<Vec<_>>());
        contents.put(
            "learner.values",
            memories().flat_map(|memory| &memory.point.beta).copied().collect::<Vec<_>>(),
        );
        // As bits, because NaN marks an output that is not known.
        contents.put(
            "learner.outputs",
            memories()
                .flat_map(|memory| &memory.point.kernel_sums)
                .map(|output| output.to_bits())
                .collect::<Vec<_>>(),
        );
        // Also as bits, because a bound may be infinite.
        let bounds = memories().flat_map(|memory| &memory.point.error_bounds);
        contents.put("learner.error_bounds", bounds.map(|bound| bound.to_bits()).collect::<Vec<_>>());
        contents.into_bytes()
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        read(bytes).map_err(|cause| Error::format(Path::new("the checkpoint"), None, cause))
    }
}

fn read(bytes: &[u8]) -> Result<Learner, String> {
    let (model, tensors) = (decode(bytes, None)?, Tensors::new(bytes)?);
    if !tensors.has("learner") {
        return Err(
            "this is a model, which holds only its support vectors; learning goes on from a checkpoint"
                .into(),
        );
    }
    let (max_rows, n_seen): (Option<usize>, u64) = tensors.json("learner")?;
    let (samples, weights, places) = (
        tensors.samples("learner.samples", model.n_features())?,
        tensors.get("learner.weights")?,
        tensors.get::<u64>("learner.places")?,
    );
    let targets = match model.task() {
        task if task.is_regression() => Targets::Values(tensors.get("learner.targets")?),
        task if task.is_classification() => Targets::Labels(
            Labels::from_codes(model.labels().to_vec(), tensors.get("learner.targets")?)
                .map_err(|cause| cause.to_string())?,
        ),
        _ => Targets::None,
    };
    let are_placed = places.is_sorted_by(|a, b| a < b) && places.last() < Some(&n_seen) && n_seen < 1 << 62;
    intact(
        are_placed
            && [weights.len(), places.len()] == [samples.n_rows(); 2]
            && targets.check_len(places.len()).is_ok(),
        "rows",
    )?;
    let memories = memories(&tensors, model.machines().len(), model.task().variables_per_example())?;
    let past = LearnerState { samples: Arc::new(samples), targets, weights, places, n_seen, memories, model };
    Ok(Learner { params: past.model.params().clone(), max_rows, past: Some(past) })
}

fn memories(tensors: &Tensors<'_>, n_machines: usize, per_row: usize) -> Result<Vec<WarmStart>, String> {
    let sizes = tensors.get::<u64>("learner.sizes")?;
    let rows = tensors.get::<u64>("learner.rows")?;
    let values = tensors.get::<f64>("learner.values")?;
    let outputs = tensors.get::<u64>("learner.outputs")?;
    let bounds = if tensors.has("learner.error_bounds") {
        tensors.get::<u64>("learner.error_bounds")?
    } else {
        // Format version 1 has no bounds, so the next batch computes its outputs again.
        vec![f64::INFINITY.to_bits(); outputs.len()]
    };
    let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size as usize));
    intact(
        sizes.len() == n_machines
            && rows.len() == total
            && [values.len(), outputs.len(), bounds.len()] == [total * per_row; 3],
        "solutions",
    )?;
    let mut rows = rows.into_iter();
    let mut values = values.into_iter();
    let mut outputs = outputs.into_iter().map(f64::from_bits);
    let mut bounds = bounds.into_iter().map(|bits| f64::from_bits(bits).abs());
    let memory = |size: u64| {
        let n_variables = size as usize * per_row;
        let point = Point {
            beta: values.by_ref().take(n_variables).collect(),
            kernel_sums: outputs.by_ref().take(n_variables).collect(),
            error_bounds: bounds.by_ref().take(n_variables).collect(),
        };
        WarmStart { rows: rows.by_ref().take(size as usize).collect(), point }
    };
    Ok(sizes.into_iter().map(memory).collect())
}
