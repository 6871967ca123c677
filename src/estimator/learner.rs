//! Learning batch by batch.

use std::sync::Arc;

use crate::data::{IntoSamples, Label, Samples, Scaling, Schema, Targets, checked_weights};
use crate::error::{Error, Result, require};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::model::Model;
use crate::params::{ClassWeight, MultiClass, Params};
use crate::solver::Monitor;
use crate::train::{FinalState, WarmStart, c_ratio};
use crate::train::{Trainer, diagnosis};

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
    pub(crate) past: Option<LearnerState>,
}

/// All that it takes to go on.
#[derive(Clone, Debug)]
pub(crate) struct LearnerState {
    pub model: Model,
    /// After scaling.
    pub samples: Arc<Samples<'static>>,
    pub targets: Targets,
    pub weights: Vec<f64>,
    /// Each row's place among all the rows ever given, and how many those are.
    pub places: Vec<u64>,
    pub n_seen: u64,
    /// For each of the model's machines, over places.
    pub memories: Vec<WarmStart>,
}

impl Learner {
    /// A learner that has seen nothing. It takes [`Params`], or a builder such as [`Svc`](crate::Svc).
    pub fn new(params: impl Into<Params>) -> Self {
        Self { params: params.into(), max_rows: None, past: None }
    }

    /// The model so far. Its support indices count all the rows ever given.
    pub fn model(&self) -> Option<&Model> {
        self.past.as_ref().map(|past| &past.model)
    }

    /// The rows that it holds.
    pub fn n_rows(&self) -> usize {
        self.past.as_ref().map_or(0, |past| past.places.len())
    }

    /// Records how the batches' files are read. See [`Model::set_schema`].
    pub fn set_schema(&mut self, schema: Option<Schema>) {
        self.past.iter_mut().for_each(|past| past.model.set_schema(schema.clone()));
    }

    /// Adds a batch, which may bring new classes, and solves again.
    pub fn partial_fit<'a>(
        &mut self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<&Model> {
        let (batch, mut params) = (x.into_samples()?, self.frozen_params()?);
        targets.check_len(batch.n_rows())?;
        let weights = self.params.weights_or(weights)?;
        let (weights, n_seen) =
            (checked_weights(weights, batch.n_rows())?, self.past.as_ref().map_or(0, |past| past.n_seen));
        if let Some(past) = self.past.as_ref().filter(|_| params.task == Task::OneClass) {
            params.nu = past.share_of_outliers(params.nu, weights.iter().sum());
        }
        let (places, n_seen) = (n_seen..n_seen + batch.n_rows() as u64, n_seen + batch.n_rows() as u64);
        let targets = params.coerce_targets(targets)?;
        let (samples, targets, weights, places): (_, _, _, Vec<u64>) = match &self.past {
            None => (batch.sparse_if_mostly_zero(), targets, weights, places.collect()),
            Some(past) => {
                batch.check_width(past.model.n_features(), "the first batch")?;
                check_kind(past.model.labels(), &targets)?;
                let batch = past.model.scaled(batch)?;
                let places = past.places.iter().copied().chain(places).collect();
                (
                    past.samples.stack(&batch)?,
                    past.targets.chain(&targets)?,
                    [&past.weights[..], &weights].concat(),
                    places,
                )
            }
        };

        if let (ClassWeight::Given(given), Targets::Labels(labels)) = (&mut params.class_weight, &targets) {
            // The weights of classes yet to come wait for them. A label of another kind stays, and is refused.
            let classes = labels.classes();
            given.retain(|(label, _)| {
                classes.binary_search(label).is_ok() || is_of_another_kind(classes, label)
            });
        }

        let monitor = Monitor::new(params.time_limit, params.progress.clone());
        let target_scale = self.model().and_then(|model| model.target_scale);
        let scaled = target_scale
            .map(|scale| targets.to_values().map(|values| Targets::Values(scale.apply(&values))))
            .transpose()?;
        let mut trainer =
            Trainer::new(&params, samples, scaled.as_ref().unwrap_or(&targets), Some(&weights), &monitor)?;
        trainer.subproblems.target_scale = trainer.subproblems.target_scale.or(target_scale);
        monitor.expect(trainer.subproblems.n_problems(&params));
        let sides = machine_sides(trainer.subproblems.classes.as_ref());
        let earlier = self.past.as_ref().map(|past| (past, machine_sides(past.model.classes.as_ref())));
        let (mut model, remains) = trainer.fit_from(&params, &monitor, true, |machine, examples| {
            let (past, known) = earlier.as_ref()?;
            let memory = &past.memories[known.binary_search(&sides[machine]).ok()?];
            let point = memory.recall(
                examples.iter().map(|example| places[example.row as usize]),
                params.task.variables_per_example(),
            );
            Some(point.scaled(c_ratio(past.model.params(), &params)))
        })?;

        let mut distances = vec![f64::INFINITY; places.len()];
        let mut remember = |FinalState { rows, point, distances: each }| {
            rows.iter()
                .zip(each)
                .for_each(|(&row, distance)| distances[row as usize] = distances[row as usize].min(distance));
            WarmStart { rows: rows.into_iter().map(|row| places[row as usize]).collect(), point }
        };
        let memories = remains.into_iter().map(&mut remember).collect();
        // The trainer's samples are scaled already.
        let scaler = model.scaler.take();
        diagnosis::check_for_one_class(&mut model, &trainer.subproblems, trainer.set.samples())?;
        model.scaler = scaler;
        let kept = nearest(&model, &distances, self.max_rows);
        model.support.iter_mut().for_each(|row| *row = places[*row] as usize);
        self.params.sample_weight = None;
        model.params = Params { progress: None, ..self.params.clone() };
        if let Some(past) = &self.past {
            (model.scaler, model.schema) = (past.model.scaler.clone(), past.model.schema.clone());
        }
        let samples = trainer.set.into_samples().into_owned();
        let mut past =
            LearnerState { model, samples: Arc::new(samples), targets, weights, places, n_seen, memories };
        kept.into_iter().for_each(|rows| past.keep(&rows));
        Ok(&self.past.insert(past).model)
    }

    /// The parameters, with whatever the first batch decided as plain values.
    fn frozen_params(&self) -> Result<Params> {
        let (mut params, why) =
            (self.params.without_weights(), "something else when learning batch by batch");
        params.check()?;
        require(!matches!(params.kernel, Kernel::Precomputed), "kernel", "precomputed", why)?;
        require(params.multi_class != MultiClass::CrammerSinger, "multi_class", params.multi_class, why)?;
        require(params.n_landmarks.is_none(), "n_landmarks", "set", "unset when learning batch by batch")?;
        require(
            self.max_rows.is_none_or(|rows| rows >= 2),
            "max_rows",
            self.max_rows.unwrap_or(0),
            "at least 2",
        )?;
        let Some(model) = self.model() else { return Ok(params) };
        let fixed = |params: &Params| {
            format!(
                "task {}, kernel {}, scale {}, multi_class {}",
                params.task, params.kernel, params.scale, params.multi_class
            )
        };
        if fixed(&params) != fixed(model.params()) {
            return Err(Error::Data(format!(
                "the first batch had {}, which cannot change to {}",
                fixed(model.params()),
                fixed(&params)
            )));
        }
        (params.kernel, params.scale) = (model.kernel().clone(), Scaling::None);
        if params.class_weight == ClassWeight::Balanced
            && model.params().class_weight == ClassWeight::Balanced
        {
            params.class_weight = ClassWeight::Given(
                model.labels().iter().cloned().zip(model.class_weights().iter().copied()).collect(),
            );
        }
        Ok(params)
    }
}

impl LearnerState {
    /// The `nu` of a one-class fit of the kept rows and a batch of this weight. The rows that were dropped are
    /// mostly inliers, so the kept ones hold more than their share of the outliers, and must go on holding it.
    fn share_of_outliers(&self, nu: f64, batch: f64) -> f64 {
        if self.places.len() as u64 == self.n_seen {
            return nu;
        }
        let held: f64 = self.memories[0].recall(self.places.iter().copied(), 1).beta.iter().sum();
        let total = held * nu / self.model.params().nu + nu * batch;
        (total / (self.weights.iter().sum::<f64>() + batch)).max(nu).min(1.0)
    }

    fn keep(&mut self, rows: &[usize]) {
        self.samples = Arc::new(self.samples.select(rows));
        self.targets = self.targets.select_with_classes(rows);
        (self.weights, self.places) = rows.iter().map(|&row| (self.weights[row], self.places[row])).unzip();
    }
}

/// Numbers after words, or words after numbers, are a mistake and not new classes.
fn check_kind(known: &[Label], targets: &Targets) -> Result<()> {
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

/// Each machine's classes, which name it as new classes arrive. They ascend.
fn machine_sides(classes: Option<&crate::model::Classes>) -> Vec<Vec<Label>> {
    match classes {
        Some(classes) if classes.by_pairs => {
            classes.pairs().map(|(a, b)| vec![classes.labels[a].clone(), classes.labels[b].clone()]).collect()
        }
        Some(classes) => classes.labels.iter().map(|label| vec![label.clone()]).collect(),
        None => vec![Vec::new()],
    }
}

/// The rows to keep, if not all: support vectors first, and then by distance from a margin.
fn nearest(model: &Model, distances: &[f64], most: Option<usize>) -> Option<Vec<usize>> {
    let most = most.filter(|&most| most < distances.len())?;
    let mut ranked: Vec<(bool, f64, usize)> =
        distances.iter().zip(0..).map(|(&distance, row)| (true, distance, row)).collect();
    model.support().iter().for_each(|&row| ranked[row].0 = false);
    ranked.select_nth_unstable_by(most, |a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(b.2.cmp(&a.2)));
    let mut rows: Vec<usize> = ranked[..most].iter().map(|&(.., row)| row).collect();
    rows.sort_unstable();
    Some(rows)
}
