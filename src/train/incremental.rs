//! One more batch of a stream: a fit on the rows that were kept and the new ones, from the last solution.

use std::borrow::Cow;
use std::sync::Arc;

use super::diagnosis;
use super::machines::{self, FinalStates};
use super::trainer::Trainer;
use super::warm_start::{FinalState, WarmStart, c_ratio};
use crate::data::{Label, Samples, Scaling, Targets, checked_weights};
use crate::error::{Error, Result, require};
use crate::formulation::{Example, Task};
use crate::kernel::Kernel;
use crate::model::{Classes, Model, ModelParts};
use crate::params::{ClassWeight, MultiClass, Params};
use crate::solver::Monitor;

/// All that it takes to go on learning.
#[derive(Clone, Debug)]
pub(crate) struct LearnerState {
    pub model: Model,
    /// The rows that were kept, after scaling.
    pub samples: Arc<Samples<'static>>,
    pub targets: Targets,
    pub weights: Vec<f64>,
    /// Each row's position among all the rows ever given.
    pub row_ids: Vec<u64>,
    /// The number of rows ever given.
    pub n_seen: u64,
    /// One for each of the model's machines.
    pub warm_starts: Vec<WarmStart>,
}

/// The rows of one fit.
struct Rows<'a> {
    samples: Samples<'a>,
    targets: Targets,
    weights: Vec<f64>,
    ids: Vec<u64>,
}

/// The state after one more batch, with at most `max_rows` rows. `previous` is `None` before the first batch.
pub(crate) fn fit_batch(
    requested: &Params,
    max_rows: Option<usize>,
    previous: Option<&LearnerState>,
    batch: Samples<'_>,
    targets: &Targets,
    weights: Option<&[f64]>,
) -> Result<LearnerState> {
    check_supported(requested, max_rows)?;
    let mut params = requested.without_weights();
    if let Some(previous) = previous {
        freeze(&mut params, &previous.model)?;
    }

    targets.check_len(batch.n_rows())?;
    let weights = checked_weights(requested.weights_or(weights)?, batch.n_rows())?;
    let targets = params.coerce_targets(targets)?;
    let first_id = previous.map_or(0, |previous| previous.n_seen);
    let n_seen = first_id + batch.n_rows() as u64;
    let batch = Rows { samples: batch, targets, weights, ids: (first_id..n_seen).collect() };
    if let Some(previous) = previous.filter(|_| params.task == Task::OneClass) {
        params.nu = previous.one_class_nu(params.nu, batch.weights.iter().sum());
    }
    let Rows { samples, targets, weights, ids: row_ids } = match previous {
        Some(previous) => previous.followed_by(batch)?,
        None => Rows { samples: batch.samples.sparse_if_mostly_zero(), ..batch },
    };
    postpone_absent_classes(&mut params.class_weight, &targets);

    let monitor = Monitor::new(params.time_limit, params.progress.clone());
    let trainer = prepare(&params, previous, samples, &targets, &weights, &monitor)?;
    let (mut parts, final_states) = solve_from(previous, &trainer, &params, &row_ids, &monitor)?;

    // The trainer's samples are scaled already, so they are predicted without the scaler.
    let scaler = parts.scaler.take();
    let mut model = Model::new(parts)?;
    let training_targets = &trainer.subproblems.targets;
    let select = |rows: &[usize]| trainer.rows.select(rows);
    if let Some(warning) =
        diagnosis::constant_prediction_warning(&model, training_targets, usize::MAX, select)?
    {
        model.warn(warning);
    }
    let kept_rows = match max_rows {
        Some(count) if count < row_ids.len() => {
            Some(rows_to_keep(&model, &final_states, row_ids.len(), count))
        }
        _ => None,
    };

    // The stored model speaks of the whole stream, and of the parameters as they were given.
    let mut parts = model.into_parts();
    parts.support.iter_mut().for_each(|row| *row = row_ids[*row] as usize);
    parts.params = Params { progress: None, ..requested.without_weights() };
    parts.scaler = scaler;
    if let Some(previous) = previous {
        parts.scaler = previous.model.parts().scaler.clone();
        parts.schema = previous.model.schema().cloned();
    }
    let to_warm_start = |state: FinalState| WarmStart {
        row_ids: state.rows.iter().map(|&row| row_ids[row as usize]).collect(),
        point: state.point,
    };
    let mut state = LearnerState {
        model: Model::new(parts)?,
        warm_starts: final_states.into_iter().map(to_warm_start).collect(),
        samples: Arc::new(trainer.rows.into_samples()?.into_owned()),
        targets,
        weights,
        row_ids,
        n_seen,
    };
    if let Some(rows) = kept_rows {
        state.keep_only(&rows);
    }
    Ok(state)
}

fn check_supported(params: &Params, max_rows: Option<usize>) -> Result<()> {
    params.check()?;
    let expected = "something else when learning batch by batch";
    require(!matches!(params.kernel, Kernel::Precomputed), "kernel", "precomputed", expected)?;
    require(params.task != Task::Ridge, "task", params.task, expected)?;
    require(params.multi_class != MultiClass::CrammerSinger, "multi_class", params.multi_class, expected)?;
    require(params.n_landmarks.is_none(), "n_landmarks", "set", "unset when learning batch by batch")?;
    match max_rows {
        Some(count) => require(count >= 2, "max_rows", count, "at least 2"),
        None => Ok(()),
    }
}

/// Replaces whatever the first batch decided by plain values, and refuses a change to the rules that decided it.
fn freeze(params: &mut Params, model: &Model) -> Result<()> {
    let first = model.params();
    let is_unchanged = params.task == first.task
        && params.kernel == first.kernel
        && params.scale == first.scale
        && params.multi_class == first.multi_class;
    if !is_unchanged {
        let describe = |Params { task, kernel, scale, multi_class, .. }: &Params| {
            format!("task {task}, kernel {kernel}, scale {scale}, multi_class {multi_class}")
        };
        return Err(Error::Data(format!(
            "the first batch had {}, which cannot change to {}",
            describe(first),
            describe(params)
        )));
    }
    params.kernel = model.kernel().clone();
    params.scale = Scaling::None;
    if params.class_weight == ClassWeight::Balanced && first.class_weight == ClassWeight::Balanced {
        let weights = model.labels().iter().cloned().zip(model.class_weights().iter().copied());
        params.class_weight = ClassWeight::Given(weights.collect());
    }
    Ok(())
}

/// Leaves out the weights of classes that are yet to come. A label of another kind stays, so that it is refused.
fn postpone_absent_classes(class_weight: &mut ClassWeight, targets: &Targets) {
    if let (ClassWeight::Given(given), Targets::Labels(labels)) = (class_weight, targets) {
        let classes = labels.classes();
        given.retain(|(label, _)| classes.binary_search(label).is_ok() || is_of_another_kind(classes, label));
    }
}

/// A trainer that scales a regression's target as the first batch did.
fn prepare<'a>(
    params: &Params,
    previous: Option<&LearnerState>,
    samples: Samples<'a>,
    targets: &Targets,
    weights: &[f64],
    monitor: &Monitor,
) -> Result<Trainer<'a>> {
    let frozen_scale = previous.and_then(|previous| previous.model.parts().target_scale);
    let targets = match frozen_scale {
        Some(scale) => Cow::Owned(Targets::Values(scale.apply(&targets.to_values()?))),
        None => Cow::Borrowed(targets),
    };
    let mut trainer = Trainer::new(params, samples, &targets, Some(weights), monitor)?;
    if frozen_scale.is_some() {
        trainer.subproblems.targets.scale = frozen_scale;
    }
    Ok(trainer)
}

/// Starts each machine from the previous machine of the same classes, if there was one.
fn solve_from(
    previous: Option<&LearnerState>,
    trainer: &Trainer<'_>,
    params: &Params,
    row_ids: &[u64],
    monitor: &Monitor,
) -> Result<(ModelParts, Vec<FinalState>)> {
    let labels = machine_labels(trainer.subproblems.targets.classes.as_ref());
    let previous_labels =
        machine_labels(previous.and_then(|previous| previous.model.parts().classes.as_ref()));
    let start = |machine: usize, examples: &[Example]| {
        let previous = previous?;
        let previous_machine = previous_labels.binary_search(&labels[machine]).ok()?;
        let ids = examples.iter().map(|example| row_ids[example.row as usize]);
        let point =
            previous.warm_starts[previous_machine].point_for(ids, params.task.variables_per_example());
        Some(point.scaled(c_ratio(previous.model.params(), params)))
    };
    monitor.expect(machines::count_problems(&trainer.subproblems, params));
    machines::train(trainer, params, monitor, FinalStates::Keep, start)
}

/// Each machine's classes, which identify it even as new classes arrive. The list ascends.
fn machine_labels(classes: Option<&Classes>) -> Vec<Vec<Label>> {
    let Some(classes) = classes else { return vec![Vec::new()] };
    let labels = &classes.labels;
    if classes.is_one_vs_one {
        classes.pairs().map(|(first, second)| vec![labels[first].clone(), labels[second].clone()]).collect()
    } else {
        labels.iter().map(|label| vec![label.clone()]).collect()
    }
}

/// The `count` rows that matter most, ascending: support vectors first, then those nearest a margin, then the newest.
fn rows_to_keep(model: &Model, final_states: &[FinalState], n_rows: usize, count: usize) -> Vec<usize> {
    let mut is_support = vec![false; n_rows];
    model.support().iter().for_each(|&row| is_support[row] = true);
    let mut distances = vec![f64::INFINITY; n_rows];
    for state in final_states {
        for (&row, &distance) in state.rows.iter().zip(&state.margin_distances) {
            distances[row as usize] = distances[row as usize].min(distance);
        }
    }
    let mut rows: Vec<usize> = (0..n_rows).collect();
    rows.select_nth_unstable_by(count, |&a, &b| {
        let support_first = is_support[b].cmp(&is_support[a]);
        let nearest_first = distances[a].total_cmp(&distances[b]);
        let newest_first = b.cmp(&a);
        support_first.then(nearest_first).then(newest_first)
    });
    rows.truncate(count);
    rows.sort_unstable();
    rows
}

impl LearnerState {
    /// The kept rows, and then the batch, scaled as they were.
    fn followed_by<'a>(&self, batch: Rows<'a>) -> Result<Rows<'a>> {
        batch.samples.check_width(self.model.n_features(), "the first batch")?;
        check_label_kind(self.model.labels(), &batch.targets)?;
        Ok(Rows {
            samples: self.samples.stack(&self.model.scaled(batch.samples)?)?,
            targets: self.targets.chain(&batch.targets)?,
            weights: [&self.weights[..], &batch.weights].concat(),
            ids: [&self.row_ids[..], &batch.ids].concat(),
        })
    }

    /// The `nu` of a one-class fit of the kept rows and a batch, such that `nu` stays a share of the whole stream.
    /// The rows that were dropped are mostly inliers, so the kept ones hold more than their share of `Σβ = ν W`,
    /// and must go on holding it.
    fn one_class_nu(&self, nu: f64, batch_weight: f64) -> f64 {
        if self.row_ids.len() as u64 == self.n_seen {
            return nu;
        }
        let kept_beta: f64 = self.warm_starts[0].point_for(self.row_ids.iter().copied(), 1).beta.iter().sum();
        let total_beta = kept_beta * nu / self.model.params().nu + nu * batch_weight;
        let total_weight = self.weights.iter().sum::<f64>() + batch_weight;
        (total_beta / total_weight).max(nu).min(1.0)
    }

    fn keep_only(&mut self, rows: &[usize]) {
        self.samples = Arc::new(self.samples.select(rows));
        self.targets = self.targets.select_with_classes(rows);
        self.weights = rows.iter().map(|&row| self.weights[row]).collect();
        self.row_ids = rows.iter().map(|&row| self.row_ids[row]).collect();
    }
}

/// Numbers after words, or words after numbers, are a mistake and not new classes.
fn check_label_kind(known: &[Label], targets: &Targets) -> Result<()> {
    let (Some(old), Targets::Labels(labels)) = (known.first(), targets) else { return Ok(()) };
    match labels.classes().iter().find(|new| is_of_another_kind(known, new)) {
        Some(new) => Err(Error::Data(format!(
            "the label {new} is of another kind than the earlier ones, such as {old}"
        ))),
        None => Ok(()),
    }
}

fn is_of_another_kind(known: &[Label], new: &Label) -> bool {
    known.iter().all(|old| old.as_number().is_some() != new.as_number().is_some())
}
