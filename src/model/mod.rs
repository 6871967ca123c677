//! A fitted model: what it holds, and what it says about new samples.

mod classes;
mod machine;
mod predict;
mod probability;
mod report;
mod weights;

use std::sync::{Arc, OnceLock};

pub(crate) use classes::Classes;
pub use machine::Machine;
use ndarray::{Array1, Array2};
pub(crate) use predict::Scorer;
pub use probability::PlattScaling;
pub use report::Report;
use sprs::{CsMat, TriMat};

use self::weights::Weights;
use crate::backend::Compute;
use crate::data::{Label, Samples, Scaler, Schema, TargetScale};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::params::Params;

/// A fitted model of any task.
///
/// It has one [`Machine`], except in classification with more than two classes. One-vs-one then has a machine
/// for each pair, in the order (0, 1), (0, 2), … (1, 2), …, and a positive score points to the pair's second
/// class. One-vs-rest has a machine for each class.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) params: Params,
    /// With gamma as a number.
    pub(crate) kernel: Kernel,
    pub(crate) n_features: usize,
    /// A LIBSVM file gives no width, so its model takes samples of any.
    pub(crate) is_open_ended: bool,
    /// In novelty detection, whether a score of exactly 0 is novel, as it is to LIBSVM.
    pub(crate) zero_is_novel: bool,
    pub(crate) scaler: Option<Scaler>,
    /// What the solver saw of a regression's target. The coefficients are in the target's own units.
    pub(crate) target_scale: Option<TargetScale>,
    pub(crate) schema: Option<Schema>,
    pub(crate) classes: Option<Classes>,
    pub(crate) support: Vec<usize>,
    /// The support vectors of each class, or else all of them as one count.
    pub(crate) n_support: Vec<usize>,
    pub(crate) vectors: Arc<Samples<'static>>,
    pub(crate) machines: Vec<Machine>,
    pub(crate) report: Report,
    /// Made at the first prediction.
    pub(crate) scorer: OnceLock<Arc<Scorer>>,
}

impl Model {
    /// What it has learnt.
    pub fn task(&self) -> Task {
        self.params.task
    }

    /// The parameters that it was fitted with.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// The kernel, with gamma as a number.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// What the fit did, and how good its answer is.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The columns that samples must have, unless [`Self::takes_any_width`].
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// Whether it came from a LIBSVM file, which gives no width. Absent features are then zero.
    pub fn takes_any_width(&self) -> bool {
        self.is_open_ended
    }

    /// The classes, ascending. Empty in other tasks.
    pub fn labels(&self) -> &[Label] {
        self.classes.as_ref().map_or(&[], |classes| &classes.labels)
    }

    /// The pairs of classes, as positions in [`Self::labels`], in the order of one-vs-one's machines:
    /// (0, 1), (0, 2), … (1, 2), …. Empty in other tasks.
    pub fn class_pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.classes.iter().flat_map(Classes::pairs)
    }

    /// The factor that each class's weights had. Empty in other tasks.
    pub fn class_weights(&self) -> &[f64] {
        self.classes.as_ref().map_or(&[], |classes| &classes.factors)
    }

    /// Whether it was trained on landmarks, and so only approximates the kernel's SVM. Its support vectors are the landmarks.
    pub fn is_approximate(&self) -> bool {
        self.params.n_landmarks.is_some()
    }

    /// Whether it gives probabilities.
    pub fn has_probabilities(&self) -> bool {
        self.machines.first().is_some_and(|machine| machine.sigmoid.is_some())
    }

    /// The score functions, with their coefficients and intercepts.
    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    /// Each machine's intercept.
    pub fn intercept(&self) -> Array1<f64> {
        self.machines.iter().map(|machine| machine.intercept).collect()
    }

    /// All coefficients, with a column for each support vector and a row for each machine. Exact one-vs-one has
    /// LIBSVM's compact layout instead: a vector has a row for each class other than its own, in order.
    pub fn dual_coefficients(&self) -> Array2<f64> {
        let by_pairs = self.classes.as_ref().filter(|classes| classes.by_pairs && !self.is_approximate());
        let mut pairs = by_pairs.into_iter().flat_map(Classes::pairs);
        let ends: Vec<usize> = self
            .n_support
            .iter()
            .scan(0, |end, count| Some(*end + count).inspect(|&next| *end = next))
            .collect();
        let mut table = Array2::zeros((
            by_pairs.map_or(self.machines.len(), |classes| classes.labels.len() - 1),
            self.support.len(),
        ));
        for (index, machine) in self.machines.iter().enumerate() {
            let pair = pairs.next();
            for (&at, &coefficient) in machine.vectors.iter().zip(&machine.coefficients) {
                let row = pair.map_or(
                    index,
                    |(first, second)| if (at as usize) < ends[first] { second - 1 } else { first },
                );
                table[[row, at as usize]] = coefficient;
            }
        }
        table
    }

    /// The training rows that are support vectors, class by class.
    pub fn support(&self) -> &[usize] {
        &self.support
    }

    /// How many support vectors each class has. Other tasks have one count.
    pub fn n_support(&self) -> &[usize] {
        &self.n_support
    }

    /// The support vectors, after any scaling. A precomputed kernel has none.
    pub fn support_vectors(&self) -> &Samples<'static> {
        &self.vectors
    }

    /// The training rows that are support vectors at their bound in some machine: inside its margin, or wrong.
    pub fn support_at_bound(&self) -> Vec<usize> {
        self.support_where(true)
    }

    /// The other support vectors, which lie on a margin.
    pub fn support_on_margin(&self) -> Vec<usize> {
        self.support_where(false)
    }

    /// With a linear kernel, each machine's weight vector `w` as a row. It applies after any scaling.
    pub fn weights(&self) -> Option<Array2<f64>> {
        Array2::from_shape_vec(
            (self.machines.len(), self.n_features),
            self.linear()?.to_dense(self.n_features),
        )
        .ok()
    }

    /// The same, for data so wide that only its non-zeros fit in memory.
    pub fn sparse_weights(&self) -> Option<CsMat<f64>> {
        let mut entries = TriMat::new((self.machines.len(), self.n_features));
        self.linear()?.for_each(|machine, feature, weight| entries.add_triplet(machine, feature, weight));
        Some(entries.to_csr())
    }

    /// How the training file was read, if the model came from one.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
    }

    /// Records how the training file was read, so that later files are read alike.
    pub fn set_schema(&mut self, schema: Option<Schema>) {
        self.schema = schema;
    }

    /// Chooses the hardware for prediction. A model starts with its fit's, or when loaded with the default.
    pub fn set_compute(&mut self, compute: impl Into<Compute>) {
        self.params.compute = compute.into();
    }

    /// The same model without its probabilities, so that it predicts by its scores.
    #[must_use]
    pub fn without_probabilities(mut self) -> Self {
        self.machines.iter_mut().for_each(|machine| machine.sigmoid = None);
        self.params.probability = false;
        self
    }

    /// The same model, but one that classifies by LIBSVM's rules. It predicts the most probable class whatever the
    /// class weights, gives a score of exactly 0 to the class that comes later in [`Self::precedence`], and keeps
    /// two classes' probabilities at 1e-7 or more.
    #[must_use]
    pub fn predicting_as_libsvm(mut self) -> Self {
        if let Some(classes) = &mut self.classes {
            classes.weighs_probabilities = false;
            classes.follows_libsvm = true;
        }
        self
    }

    /// The classes, as positions in [`Self::labels`], in the order in which they win tied votes.
    pub fn precedence(&self) -> &[usize] {
        self.classes.as_ref().map_or(&[], |classes| &classes.precedence)
    }

    /// Moves these classes to the front of that order, the first foremost. It starts out ascending.
    pub fn prefer<'a>(&mut self, labels: impl IntoIterator<Item = &'a Label>) {
        let Some(classes) = &mut self.classes else { return };
        let mut first_seen = vec![usize::MAX; classes.labels.len()];
        for (turn, class) in
            labels.into_iter().filter_map(|label| classes.labels.binary_search(label).ok()).enumerate()
        {
            first_seen[class] = first_seen[class].min(turn);
        }
        classes.precedence.sort_by_key(|&class| first_seen[class]);
    }

    /// Turns a model of the scaled target into one of the target itself.
    pub(crate) fn in_target_units(mut self, scale: Option<TargetScale>) -> Self {
        if let Some(TargetScale { shift, divisor }) = scale {
            for machine in &mut self.machines {
                machine.coefficients.iter_mut().for_each(|coefficient| *coefficient *= divisor);
                machine.intercept = machine.intercept * divisor + shift;
            }
            (self.report.tube, self.target_scale) = (self.report.tube.map(|tube| tube * divisor), scale);
        }
        self
    }

    /// The size of the solver's unit of score, in the target's units.
    pub(crate) fn unit(&self) -> f64 {
        self.target_scale.map_or(1.0, |scale| scale.divisor)
    }

    fn support_where(&self, at_bound: bool) -> Vec<usize> {
        let mut is_bound = vec![false; self.support.len()];
        for machine in &self.machines {
            machine
                .vectors
                .iter()
                .zip(&machine.at_bound)
                .for_each(|(&at, bound)| is_bound[at as usize] |= bound);
        }
        self.support
            .iter()
            .zip(is_bound)
            .filter(|&(_, bound)| bound == at_bound)
            .map(|(&row, _)| row)
            .collect()
    }

    fn linear(&self) -> Option<Weights> {
        let outputs = self.machines.iter().map(|machine| (&machine.vectors[..], &machine.coefficients[..]));
        matches!(self.kernel, Kernel::Linear).then(|| Weights::new(&self.vectors, outputs))
    }
}
