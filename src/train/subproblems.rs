//! Divides the training rows among a model's machines: one-vs-one, one-vs-rest, or all to one machine.

use super::targets::TrainingTargets;
use crate::data::Targets;
use crate::error::Result;
use crate::formulation::{Example, Formulation};
use crate::model::Classes;
use crate::params::Params;

pub(super) struct Subproblems {
    pub targets: TrainingTargets,
    /// In one-vs-one, each machine's negative and positive class. Otherwise it is empty.
    pairs: Vec<(usize, usize)>,
}

impl Subproblems {
    /// `weights` must be checked.
    pub fn new(params: &Params, targets: &Targets, weights: Vec<f64>) -> Result<Self> {
        let targets = TrainingTargets::new(params, targets, weights)?;
        let pairs = match &targets.classes {
            Some(classes) if classes.is_one_vs_one => classes.pairs().collect(),
            _ => Vec::new(),
        };
        Ok(Self { targets, pairs })
    }

    pub fn formulation(&self, params: &Params) -> Formulation {
        let Params { task, c, nu, epsilon, .. } = *params;
        Formulation { task, c, nu, epsilon, has_scaled_target: self.targets.scale.is_some() }
    }

    pub fn n_machines(&self) -> usize {
        self.targets.classes.as_ref().map_or(1, Classes::n_machines)
    }

    /// A one-vs-one machine's negative and positive class.
    pub fn pair(&self, machine: usize) -> Option<(usize, usize)> {
        self.pairs.get(machine).copied()
    }

    /// The one-vs-one machines of each class of one side with each later class of the other.
    pub fn machines_between(&self, [first_side, second_side]: [&[usize]; 2]) -> impl Iterator<Item = usize> {
        let classes = self.targets.classes.as_ref().expect("pairs are of classes");
        first_side.iter().flat_map(move |&first| {
            let later = second_side.iter().filter(move |&&second| second > first);
            later.map(move |&second| classes.machine_of(first, second).0)
        })
    }

    /// The number of rows that a machine learns from.
    pub fn n_examples(&self, machine: usize) -> usize {
        self.rows_by_class(machine).iter().map(|rows| rows.len()).sum()
    }

    /// A machine's examples, by ascending row. `first_copies` has, for each row, the first row equal to it.
    pub fn examples(&self, machine: usize, first_copies: &[u32]) -> Vec<Example> {
        let TrainingTargets { values, weights, classes, .. } = &self.targets;
        let positive_class = self.pair(machine).map_or(machine, |(_, positive)| positive) as f64;
        let example = |row: u32| {
            let value = values[row as usize];
            let target = match classes {
                None => value,
                Some(_) if value == positive_class => 1.0,
                Some(_) => -1.0,
            };
            Example { row, sample: first_copies[row as usize], target, weight: weights[row as usize] }
        };
        let mut rows = self.rows_by_class(machine).concat();
        rows.sort();
        rows.into_iter().map(example).collect()
    }

    /// Names the classes that a machine tells apart, for a message.
    pub fn describe(&self, machine: usize) -> Option<String> {
        let labels = &self.targets.classes.as_ref()?.labels;
        Some(match self.pair(machine) {
            Some((first, second)) => format!("class {} against class {}", labels[first], labels[second]),
            None => format!("class {} against the rest", labels[machine]),
        })
    }

    fn rows_by_class(&self, machine: usize) -> Vec<&[u32]> {
        let all = &self.targets.rows_by_class;
        match self.pair(machine) {
            Some((first, second)) => vec![&all[first], &all[second]],
            None => all.iter().map(Vec::as_slice).collect(),
        }
    }
}
