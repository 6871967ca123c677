//! A model's machines, in the form in which the backend evaluates them.

use std::fmt;
use std::ops::Range;

use super::machine::Machine;
use super::parts::ModelParts;
use super::weights::Weights;
use crate::backend::{Engine, Evaluator, GpuJob, Need, Part};
use crate::data::Samples;
use crate::error::Result;
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::params::MultiClass;
use crate::threads;
use crate::tuning::prediction::{FEW_WEIGHTS, MOST_MACHINES_IN_ONE_PART, PREPARATION_WORK_PER_VALUE};

pub(crate) enum Scorer {
    /// `w · x + b`
    Linear(Weights),
    /// `Σ βᵢ K(xᵢ, x) + b`
    Kernel(Box<Evaluator>),
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scorer")
    }
}

impl Scorer {
    pub(super) fn new(model: &ModelParts) -> Result<Self> {
        if let Some(weights) = suits_weights(model).then(|| linear_weights(model)).flatten() {
            return Ok(Self::Linear(weights));
        }
        let work = PREPARATION_WORK_PER_VALUE * model.vectors.non_zeros() as f64;
        let mut evaluator = threads::run(model.params.compute.threads, work, || {
            let intercepts = model.machines.iter().map(|machine| machine.intercept).collect();
            let tolerance = model.params.score_tol.unwrap_or(model.params.tol) * model.score_unit();
            Evaluator::new(&model.kernel, model.vectors.clone(), dense_parts(model), intercepts, tolerance)
        })?;
        evaluator.max_weight_norm = max_weight_norm(model);
        Ok(Self::Kernel(Box::new(evaluator)))
    }

    /// The work of scoring these samples.
    pub(super) fn work(&self, samples: &Samples<'_>) -> f64 {
        match self {
            Self::Linear(weights) => weights.work(samples),
            Self::Kernel(evaluator) => evaluator.work(samples.n_rows()),
        }
    }

    /// What a GPU could do of that. It computes only kernel values, and only in float32.
    pub(super) fn gpu_job(&self, samples: &Samples<'_>, need: Need) -> Result<GpuJob> {
        match self {
            Self::Linear(_) => Ok(GpuJob::default()),
            Self::Kernel(evaluator) => evaluator.gpu_job(samples.n_rows(), need),
        }
    }

    /// The scores of samples that are scaled already, row by row.
    pub(super) fn scores(
        &self,
        model: &ModelParts,
        samples: Samples<'_>,
        engine: &Engine,
        need: Need,
    ) -> Result<Vec<f64>> {
        match self {
            Self::Linear(weights) => {
                let mut scores = weights.apply(&samples);
                for (score, machine) in scores.iter_mut().zip(model.machines.iter().cycle()) {
                    *score += machine.intercept;
                }
                Ok(scores)
            }
            Self::Kernel(evaluator) => {
                evaluator.scores(samples, engine, need, &|scores, error| may_flip(model, need, scores, error))
            }
        }
    }
}

/// Whether weight vectors would be smaller than the support vectors and their coefficients, or small anyway. With hundreds
/// of classes they are not.
fn suits_weights(model: &ModelParts) -> bool {
    let n_terms: usize = model.machines.iter().map(|machine| machine.vectors.len()).sum();
    let non_zeros = model.vectors.non_zeros();
    let mean_non_zeros = non_zeros.div_ceil(model.vectors.n_rows().max(1));
    let n_weights = (model.machines.len() * model.n_features).min(n_terms * mean_non_zeros);
    n_weights <= (non_zeros + n_terms).max(FEW_WEIGHTS)
}

/// With a linear kernel, each machine's `w = Σ βᵢ xᵢ`.
pub(super) fn linear_weights(model: &ModelParts) -> Option<Weights> {
    if !matches!(model.kernel, Kernel::Linear) {
        return None;
    }
    let machines = model.machines.iter().map(|machine| (&machine.vectors[..], &machine.coefficients[..]));
    Some(Weights::new(&model.vectors, machines))
}

/// Whether an error of this size in one row's scores could change what is predicted for it. Where the scores themselves
/// are needed, their signs count too.
fn may_flip(model: &ModelParts, need: Need, scores: &[f64], error: f64) -> bool {
    match &model.classes {
        Some(classes) if need == Need::Labels => classes.class_may_change(&model.machines, scores, error),
        Some(classes) => classes.class_or_sign_may_change(&model.machines, scores, error),
        None => model.params.task == Task::OneClass && scores[0].abs() <= error,
    }
}

/// A bound on each machine's `‖w‖`. A two-class dual objective is `Σ|β| - ‖w‖² / 2`, and is not negative at the optimum.
fn max_weight_norm(model: &ModelParts) -> Option<f64> {
    let params = &model.params;
    let is_exact_classifier = params.task.is_classification() && params.n_landmarks.is_none();
    if !is_exact_classifier || params.multi_class == MultiClass::CrammerSinger || !model.report.converged() {
        return None;
    }
    let mass = |machine: &Machine| machine.coefficients.iter().map(|beta| beta.abs()).sum::<f64>();
    Some((2.0 * model.machines.iter().map(mass).fold(0.0, f64::max)).sqrt())
}

/// The coefficients as dense matrices. In one-vs-one, a support vector serves only the k - 1 machines of its
/// class, so each class gets a matrix of its own. Otherwise one matrix holds them all.
fn dense_parts(model: &ModelParts) -> Vec<Part> {
    let n_machines = model.machines.len();
    let Some(classes) = model.exact_one_vs_one().filter(|_| n_machines > MOST_MACHINES_IN_ONE_PART) else {
        return vec![dense_part(model, 0..model.support.len(), (0..n_machines).collect())];
    };
    let mut machines_of_class = vec![Vec::new(); classes.labels.len()];
    for (machine, (first, second)) in classes.pairs().enumerate() {
        machines_of_class[first].push(machine);
        machines_of_class[second].push(machine);
    }
    let by_class = model.support_ranges().into_iter().zip(machines_of_class);
    by_class.map(|(vectors, machines)| dense_part(model, vectors, machines)).collect()
}

/// The matrix with a row for each of these machines, and a column for each of these support vectors.
fn dense_part(model: &ModelParts, vectors: Range<usize>, machines: Vec<usize>) -> Part {
    let mut coefficients = vec![0.0; machines.len() * vectors.len()];
    for (row, &machine) in coefficients.chunks_exact_mut(vectors.len().max(1)).zip(&machines) {
        for (position, coefficient) in model.machines[machine].terms() {
            if vectors.contains(&position) {
                row[position - vectors.start] += coefficient;
            }
        }
    }
    // A precomputed kernel has a column for every training row, and not only for the support vectors.
    let columns = match model.kernel {
        Kernel::Precomputed => model.support[vectors].iter().map(|&row| row as u32).collect(),
        _ => vectors.map(|position| position as u32).collect(),
    };
    Part::new(columns, machines, coefficients)
}
