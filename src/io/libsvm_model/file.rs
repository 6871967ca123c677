//! What a LIBSVM model file holds, and in what order.

use crate::formulation::Task;
use crate::model::{Classes, Machine, Model};

/// The values of `svm_type`.
pub(super) const TASK_NAMES: [(&str, Task); 5] = [
    ("c_svc", Task::Svc),
    ("nu_svc", Task::NuSvc),
    ("one_class", Task::OneClass),
    ("epsilon_svr", Task::Svr),
    ("nu_svr", Task::NuSvr),
];

/// A model, with what only LIBSVM's files hold.
#[derive(Clone, Debug)]
pub struct LibsvmModel {
    /// The model. [`Model::load`] reads this much from such a file too.
    pub model: Model,
    /// What `-b 1` adds outside classification: regression's Laplace scale, or one-class's ten density marks.
    pub probability_parameters: Vec<f64>,
}

/// The header's key for [`LibsvmModel::probability_parameters`].
pub(super) fn probability_key(task: Task) -> &'static str {
    if task == Task::OneClass { "prob_density_marks" } else { "probA" }
}

/// The machine of the classes of two ranks, and the sign that turns its scores into LIBSVM's.
pub(super) fn machine_of_ranks(classes: &Classes, first: usize, second: usize) -> (usize, f64) {
    classes.machine_of(classes.precedence[first], classes.precedence[second])
}

impl Model {
    /// The machines in LIBSVM's order, each with the sign that turns its scores into LIBSVM's.
    pub fn libsvm_pairs(&self) -> Vec<(&Machine, f64)> {
        let machines = self.machines();
        match &self.parts().classes {
            Some(classes) if classes.is_one_vs_one => classes
                .pairs()
                .map(|(first, second)| machine_of_ranks(classes, first, second))
                .map(|(index, sign)| (&machines[index], sign))
                .collect(),
            _ => machines.iter().map(|machine| (machine, 1.0)).collect(),
        }
    }
}
