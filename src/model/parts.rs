//! The contents of a model, and the invariant that prediction relies on.

use std::ops::Range;
use std::sync::Arc;

use super::classes::Classes;
use super::machine::Machine;
use super::report::Report;
use crate::data::{Samples, Scaler, Schema, TargetScale};
use crate::error::Error;
use crate::kernel::{Gamma, Kernel};
use crate::params::Params;

/// What a model is made of. Anyone may fill these in, and `Model::new` checks them.
#[derive(Clone, Debug)]
pub(crate) struct ModelParts {
    pub params: Params,
    /// The kernel, with gamma as a number.
    pub kernel: Kernel,
    pub n_features: usize,
    /// A LIBSVM file gives no width, so its model takes samples of any.
    pub has_implicit_width: bool,
    /// In novelty detection, whether a score of exactly 0 is novel, as it is to LIBSVM.
    pub zero_is_novel: bool,
    pub scaler: Option<Scaler>,
    /// How a regression's target was scaled for the solver. The machines are in the target's own units.
    pub target_scale: Option<TargetScale>,
    pub schema: Option<Schema>,
    pub classes: Option<Classes>,
    /// The training row of each support vector, class by class.
    pub support: Vec<usize>,
    /// The number of support vectors of each class. Other tasks have one count.
    pub n_support: Vec<usize>,
    /// The support vectors. A precomputed kernel has none.
    pub vectors: Arc<Samples<'static>>,
    pub machines: Vec<Machine>,
    pub report: Report,
}

/// Names the parts of a model that contradict each other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mismatch(pub &'static str);

impl From<Mismatch> for Error {
    fn from(Mismatch(parts): Mismatch) -> Self {
        Self::Data(format!("the model's {parts} do not fit together"))
    }
}

impl ModelParts {
    /// Checks all that prediction takes for granted, in time linear in the number of coefficients.
    pub(super) fn check(&self) -> Result<(), Mismatch> {
        let require = |holds: bool, parts| if holds { Ok(()) } else { Err(Mismatch(parts)) };
        let n_machines = self.classes.as_ref().map_or(1, Classes::n_machines);
        require(self.are_parameters_valid(), "parameters")?;
        require(self.are_classes_valid(), "classes")?;
        require(self.machines.len() == n_machines, "machines and classes")?;
        require(self.are_support_vectors_valid(), "support vectors")?;
        require(self.are_machines_valid(), "machines and support vectors")
    }

    /// The classes, if each machine has only support vectors of its own two classes. That is exact one-vs-one.
    pub(super) fn exact_one_vs_one(&self) -> Option<&Classes> {
        self.classes.as_ref().filter(|classes| classes.is_one_vs_one && self.params.n_landmarks.is_none())
    }

    /// For each class, the positions of its support vectors. Other tasks have one range.
    pub fn support_ranges(&self) -> Vec<Range<usize>> {
        let mut ranges = Vec::with_capacity(self.n_support.len());
        let mut start = 0;
        for &count in &self.n_support {
            ranges.push(start..start + count);
            start += count;
        }
        ranges
    }

    /// The size, in the target's units, of a score of 1 in the solver's.
    pub fn score_unit(&self) -> f64 {
        self.target_scale.map_or(1.0, |scale| scale.divisor)
    }

    fn are_parameters_valid(&self) -> bool {
        let is_gamma_resolved = matches!(self.kernel.gamma(), None | Some(Gamma::Value(_)));
        self.params.check().is_ok() && self.kernel.check().is_ok() && is_gamma_resolved
    }

    fn are_classes_valid(&self) -> bool {
        match &self.classes {
            Some(classes) => self.params.task.is_classification() && classes.is_valid(),
            None => !self.params.task.is_classification(),
        }
    }

    fn are_support_vectors_valid(&self) -> bool {
        let n_counts = self.classes.as_ref().map_or(1, |classes| classes.labels.len());
        let total = self.n_support.iter().fold(0usize, |total, &count| total.saturating_add(count));
        let are_counted = self.n_support.len() == n_counts && total == self.support.len();
        let are_present = match self.kernel {
            Kernel::Precomputed => {
                self.vectors.n_rows() == 0 && self.support.iter().all(|&row| row < self.n_features)
            }
            _ => self.vectors.n_rows() == self.support.len(),
        };
        are_counted && are_present && self.n_features > 0
    }

    /// The support vectors must be valid already.
    fn are_machines_valid(&self) -> bool {
        let Some(classes) = self.exact_one_vs_one() else {
            let mut terms = self.machines.iter().flat_map(Machine::terms);
            return terms.all(|(position, _)| position < self.support.len());
        };
        let ranges = self.support_ranges();
        classes.pairs().zip(&self.machines).all(|((first, second), machine)| {
            let is_of_pair =
                |position| ranges[first].contains(&position) || ranges[second].contains(&position);
            machine.terms().all(|(position, _)| is_of_pair(position))
        })
    }
}
