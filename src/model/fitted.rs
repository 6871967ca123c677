//! The model type: its one constructor, and what it tells about itself.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2};
use sprs::{CsMat, TriMat};

use super::classes::Classes;
use super::machine::Machine;
use super::parts::{Mismatch, ModelParts};
use super::report::Report;
use super::scorer::{Scorer, linear_weights};
use crate::backend::Compute;
use crate::data::{IntoSamples, Label, Samples, Schema};
use crate::error::Result;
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
    parts: ModelParts,
    /// The first prediction makes it.
    scorer: OnceLock<Arc<Scorer>>,
}

impl Model {
    /// The only way to make a model, whether from a fit or from a file.
    pub(crate) fn new(parts: ModelParts) -> Result<Self, Mismatch> {
        parts.check()?;
        Ok(Self { parts, scorer: OnceLock::new() })
    }

    /// What it has learnt.
    pub fn task(&self) -> Task {
        self.parts.params.task
    }

    /// The parameters that it was fitted with.
    pub fn params(&self) -> &Params {
        &self.parts.params
    }

    /// The kernel, with gamma as a number.
    pub fn kernel(&self) -> &Kernel {
        &self.parts.kernel
    }

    /// What the fit did, and how good its answer is.
    pub fn report(&self) -> &Report {
        &self.parts.report
    }

    /// The columns that samples must have, unless [`Self::takes_any_width`].
    pub fn n_features(&self) -> usize {
        self.parts.n_features
    }

    /// Whether it came from a LIBSVM file, which gives no width. Absent features are then zero.
    pub fn takes_any_width(&self) -> bool {
        self.parts.has_implicit_width
    }

    /// The classes, ascending. Empty in other tasks.
    pub fn labels(&self) -> &[Label] {
        self.parts.classes.as_ref().map_or(&[], |classes| &classes.labels)
    }

    /// The pairs of classes, as positions in [`Self::labels`], in the order of one-vs-one's machines:
    /// (0, 1), (0, 2), … (1, 2), …. Empty in other tasks.
    pub fn class_pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.parts.classes.iter().flat_map(Classes::pairs)
    }

    /// The factor that each class's weights had. Empty in other tasks.
    pub fn class_weights(&self) -> &[f64] {
        self.parts.classes.as_ref().map_or(&[], |classes| &classes.class_weights)
    }

    /// Whether it was trained on landmarks, and so only approximates the kernel's SVM. Its support vectors are the landmarks.
    pub fn is_approximate(&self) -> bool {
        self.parts.params.n_landmarks.is_some()
    }

    /// Whether it gives probabilities.
    pub fn has_probabilities(&self) -> bool {
        self.parts.machines.first().is_some_and(|machine| machine.sigmoid.is_some())
    }

    /// The score functions, with their coefficients and intercepts.
    pub fn machines(&self) -> &[Machine] {
        &self.parts.machines
    }

    /// Each machine's intercept.
    pub fn intercept(&self) -> Array1<f64> {
        self.parts.machines.iter().map(|machine| machine.intercept).collect()
    }

    /// All coefficients, with a column for each support vector and a row for each machine. Exact one-vs-one has
    /// LIBSVM's compact layout instead: a vector has a row for each class other than its own, in order.
    pub fn dual_coefficients(&self) -> Array2<f64> {
        let ModelParts { machines, support, .. } = &self.parts;
        let Some(classes) = self.parts.exact_one_vs_one() else {
            let mut table = Array2::zeros((machines.len(), support.len()));
            for (row, machine) in machines.iter().enumerate() {
                for (position, coefficient) in machine.terms() {
                    table[[row, position]] = coefficient;
                }
            }
            return table;
        };
        let ranges = self.parts.support_ranges();
        let mut table = Array2::zeros((classes.labels.len() - 1, support.len()));
        for ((first, second), machine) in classes.pairs().zip(machines) {
            for (position, coefficient) in machine.terms() {
                let row = if position < ranges[first].end { second - 1 } else { first };
                table[[row, position]] = coefficient;
            }
        }
        table
    }

    /// The training rows that are support vectors, class by class.
    pub fn support(&self) -> &[usize] {
        &self.parts.support
    }

    /// How many support vectors each class has. Other tasks have one count.
    pub fn n_support(&self) -> &[usize] {
        &self.parts.n_support
    }

    /// The support vectors, after any scaling. A precomputed kernel has none.
    pub fn support_vectors(&self) -> &Samples<'static> {
        &self.parts.vectors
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
    /// It is scikit-learn's `coef_`, and has nothing to do with sample weights.
    pub fn weights(&self) -> Option<Array2<f64>> {
        let values = linear_weights(&self.parts)?.to_dense(self.n_features());
        Array2::from_shape_vec((self.machines().len(), self.n_features()), values).ok()
    }

    /// The same, for data so wide that only its non-zeros fit in memory.
    pub fn sparse_weights(&self) -> Option<CsMat<f64>> {
        let weights = linear_weights(&self.parts)?;
        let mut entries = TriMat::new((self.machines().len(), self.n_features()));
        weights.for_each(|machine, feature, weight| entries.add_triplet(machine, feature, weight));
        Some(entries.to_csr())
    }

    /// How the training file was read, if the model came from one.
    pub fn schema(&self) -> Option<&Schema> {
        self.parts.schema.as_ref()
    }

    /// Records how the training file was read, so that later files are read alike.
    pub fn set_schema(&mut self, schema: Option<Schema>) {
        self.parts.schema = schema;
    }

    /// Chooses the hardware for prediction. A model starts with its fit's, or when loaded with the default.
    pub fn set_compute(&mut self, compute: impl Into<Compute>) {
        self.parts.params.compute = compute.into();
    }

    /// The same model without its probabilities, so that it predicts by its scores.
    #[must_use]
    pub fn without_probabilities(mut self) -> Self {
        self.parts.machines.iter_mut().for_each(|machine| machine.sigmoid = None);
        self.parts.params.probability = false;
        self
    }

    /// The same model, but one that classifies by LIBSVM's rules. It predicts the most probable class whatever the
    /// class weights, gives a score of exactly 0 to the class that comes later in [`Self::precedence`], and keeps
    /// two classes' probabilities at 1e-7 or more.
    #[must_use]
    pub fn predicting_as_libsvm(mut self) -> Self {
        if let Some(classes) = &mut self.parts.classes {
            classes.weighs_probabilities = false;
            classes.follows_libsvm = true;
        }
        self
    }

    /// The same model with a [`Kernel::Precomputed`], which a file can hold even if the kernel was custom. Its samples are
    /// `width` kernel values, among which each support vector has one of `columns`. Those become its [`Self::support`].
    pub fn into_precomputed(self, width: usize, columns: Vec<usize>) -> Result<Self> {
        let mut parts = self.parts;
        parts.kernel = Kernel::Precomputed;
        parts.params.kernel = Kernel::Precomputed;
        parts.vectors = Arc::new((&Array2::<f64>::zeros((0, width))).into_samples()?.into_owned());
        parts.n_features = width;
        parts.support = columns;
        Ok(Self::new(parts)?)
    }

    /// The classes, as positions in [`Self::labels`], in the order in which they win tied votes.
    pub fn precedence(&self) -> &[usize] {
        self.parts.classes.as_ref().map_or(&[], |classes| &classes.precedence)
    }

    /// Moves these classes to the front of that order, the first foremost. It starts out ascending.
    pub fn prefer<'a>(&mut self, labels: impl IntoIterator<Item = &'a Label>) {
        let Some(classes) = &mut self.parts.classes else { return };
        let preferred = labels.into_iter().filter_map(|label| classes.labels.binary_search(label).ok());
        let mut first_seen = vec![usize::MAX; classes.labels.len()];
        for (position, class) in preferred.enumerate() {
            first_seen[class] = first_seen[class].min(position);
        }
        classes.precedence.sort_by_key(|&class| first_seen[class]);
    }

    pub(crate) fn parts(&self) -> &ModelParts {
        &self.parts
    }

    /// Takes the model apart. [`Self::new`] puts it together again, and checks whatever was changed.
    pub(crate) fn into_parts(self) -> ModelParts {
        self.parts
    }

    /// Adds a warning to the report, and logs it.
    pub(crate) fn warn(&mut self, warning: String) {
        log::warn!("{warning}");
        self.parts.report.warnings.push(warning);
    }

    pub(crate) fn scorer(&self) -> Result<&Scorer> {
        if let Some(scorer) = self.scorer.get() {
            return Ok(scorer);
        }
        let scorer = Scorer::new(&self.parts)?;
        Ok(self.scorer.get_or_init(|| Arc::new(scorer)))
    }

    fn support_where(&self, at_bound: bool) -> Vec<usize> {
        let mut is_at_bound = vec![false; self.support().len()];
        for machine in self.machines() {
            for (&position, &here) in machine.vectors.iter().zip(&machine.at_bound) {
                is_at_bound[position as usize] |= here;
            }
        }
        let rows = self.support().iter().zip(is_at_bound);
        rows.filter(|&(_, is_at_bound)| is_at_bound == at_bound).map(|(&row, _)| row).collect()
    }
}
