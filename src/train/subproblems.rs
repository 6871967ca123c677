//! The checked targets and weights of a fit, divided among its machines.

use crate::data::{Labels, Scaling, TargetScale, Targets};
use crate::error::{Error, Result};
use crate::formulation::{Example, Formulation, Task};
use crate::model::Classes;
use crate::params::{MultiClass, Params};

/// The most classes that a model may have. One-vs-one then has half a million machines.
pub const MAX_CLASSES: usize = 1000;

const REGRESSION_HINT: &str = "for a numeric target, use regression (the task svr)";

pub(crate) struct Subproblems {
    /// Each row's sample weight times its class weight.
    pub weights: Vec<f64>,
    pub classes: Option<Classes>,
    pub target_scale: Option<TargetScale>,
    /// The rows of positive weight: of each class, or else all in one list.
    pub members: Vec<Vec<u32>>,
    pairs: Vec<(usize, usize)>,
    /// Each row's value or class.
    targets: Vec<f64>,
}

impl Subproblems {
    /// `weights` must be checked.
    pub fn new(params: &Params, targets: &Targets, mut weights: Vec<f64>) -> Result<Self> {
        targets.check_len(weights.len())?;
        let subproblems = if params.task.is_classification() {
            let labels = targets.to_labels()?;
            check_count(&labels)?;
            let factors = params.class_weight.factors(&labels, &weights)?;
            weights
                .iter_mut()
                .zip(labels.codes())
                .for_each(|(weight, &code)| *weight *= factors[code as usize]);
            Self::of_classes(params, &labels, weights, factors)?
        } else {
            let targets = if params.task.is_regression() {
                targets.to_values()?.into_owned()
            } else {
                vec![1.0; weights.len()]
            };
            let members =
                vec![(0..).zip(&weights).filter(|&(_, &weight)| weight > 0.0).map(|(row, _)| row).collect()];
            let scaling = if params.task.is_regression() { params.scale } else { Scaling::None };
            let target_scale = TargetScale::fit(scaling, &targets, &weights)?;
            let targets = target_scale.map(|scale| scale.apply(&targets)).unwrap_or(targets);
            Self { weights, classes: None, target_scale, members, pairs: Vec::new(), targets }
        };
        Ok(subproblems)
    }

    fn of_classes(params: &Params, labels: &Labels, weights: Vec<f64>, factors: Vec<f64>) -> Result<Self> {
        let mut members = vec![Vec::new(); labels.classes().len()];
        for ((row, &code), _) in (0..).zip(labels.codes()).zip(&weights).filter(|&(_, &weight)| weight > 0.0)
        {
            members[code as usize].push(row);
        }
        let has_weight: Vec<bool> = members.iter().map(|rows| !rows.is_empty()).collect();
        if let [label] = labels.classes() {
            return Err(Error::Data(format!(
                "classification needs two classes, but there is only one class, {label}"
            )));
        } else if !has_weight.contains(&true) {
            return Err(Error::Data(
                "every class has weight zero, but classification needs two that do not".into(),
            ));
        }
        let by_pairs = params.multi_class == MultiClass::OneVsOne || members.len() == 2;
        let classes = Classes {
            labels: labels.classes().to_vec(),
            factors,
            weighs_probabilities: true,
            follows_libsvm: false,
            has_weight,
            by_pairs,
            precedence: (0..members.len()).collect(),
        };
        let pairs = if by_pairs { classes.pairs().collect() } else { Vec::new() };
        Ok(Self {
            weights,
            classes: Some(classes),
            target_scale: None,
            members,
            pairs,
            targets: labels.codes().iter().map(|&code| code.into()).collect(),
        })
    }

    pub fn formulation(&self, params: &Params) -> Formulation {
        let Params { task, c, nu, epsilon, .. } = *params;
        Formulation { task, c, nu, epsilon, has_scaled_target: self.target_scale.is_some() }
    }

    pub fn n_machines(&self) -> usize {
        self.classes.as_ref().map_or(1, Classes::n_machines)
    }

    /// The QPs that a fit solves.
    pub fn n_problems(&self, params: &Params) -> usize {
        match params.multi_class {
            MultiClass::CrammerSinger => 1,
            _ => self.n_machines() * if params.probability { 1 + super::platt::FOLDS } else { 1 },
        }
    }

    /// The rows that a machine learns from.
    pub fn size(&self, machine: usize) -> usize {
        self.lists(machine).iter().map(|rows| rows.len()).sum()
    }

    /// A machine's cases, by ascending row. `samples` names each row's first copy.
    pub fn examples(&self, machine: usize, samples: &[u32]) -> Vec<Example> {
        let mut rows = self.lists(machine).concat();
        rows.sort();
        let positive = self.pairs.get(machine).map_or(machine, |pair| pair.1) as f64;
        let example = |row: u32| {
            let target = self.targets[row as usize];
            let target =
                if self.classes.is_none() { target } else { f64::from(target == positive) * 2.0 - 1.0 };
            Example { row, sample: samples[row as usize], target, weight: self.weights[row as usize] }
        };
        rows.into_iter().map(example).collect()
    }

    /// The case of another lesson over the same rows, as this lesson weighs and scales it.
    pub fn adapt(&self, example: Example) -> Example {
        let target = if self.classes.is_none() { self.targets[example.row as usize] } else { example.target };
        Example { weight: self.weights[example.row as usize], target, ..example }
    }

    /// The case with its sample weight alone. Its class must have weight.
    pub fn without_class_weight(&self, example: Example) -> Example {
        let class = self.targets[example.row as usize] as usize;
        let factor = self.classes.as_ref().map_or(1.0, |classes| classes.factors[class]);
        Example { weight: example.weight / factor, ..example }
    }

    /// Names a machine's two sides, for a message.
    pub fn describe(&self, machine: usize) -> Option<String> {
        let labels = &self.classes.as_ref()?.labels;
        Some(match self.pairs.get(machine) {
            Some(&(first, second)) => format!("class {} against class {}", labels[first], labels[second]),
            None => format!("class {} against the rest", labels[machine]),
        })
    }

    /// A fold or a first batch may have one class, and then predicts it. A whole fit may not.
    pub fn check_classes(&self) -> Result<()> {
        let weighted = self
            .classes
            .iter()
            .flat_map(|classes| classes.labels.iter().zip(&classes.has_weight))
            .filter(|&(_, &has)| has);
        match weighted.collect::<Vec<_>>()[..] {
            [(label, _)] => Err(Error::Data(format!(
                "classification needs two classes, but only one class, {label}, has any weight"
            ))),
            _ => Ok(()),
        }
    }

    /// A warning if the labels look like measurements: more than a handful, and nearly one for each row.
    pub fn doubt_about_labels(&self) -> Option<String> {
        let classes = self.members.iter().filter(|rows| !rows.is_empty()).count();
        let rows: usize = self.members.iter().map(Vec::len).sum();
        (classes > 10 && 10 * classes > 9 * rows)
            .then(|| format!("the {rows} rows have {classes} different labels; {REGRESSION_HINT}"))
    }

    /// Refuses what no solver could finish, before any kernel work.
    pub fn check(&self, params: &Params) -> Result<()> {
        let machines = 0..self.n_machines();
        let largest = machines.clone().map(|machine| self.size(machine)).max().unwrap_or(0);
        params.solver.check_size(largest * params.task.variables_per_example())?;
        let totals: Vec<f64> = self
            .members
            .iter()
            .map(|rows| rows.iter().map(|&row| self.weights[row as usize]).sum())
            .collect();
        let total: f64 = totals.iter().sum();
        if !total.is_finite() {
            return Err(Error::Data("the weights add up to more than float64 can hold".into()));
        }
        let largest_nu = |machine: usize| {
            let (one, other) = self
                .pairs
                .get(machine)
                .map_or_else(|| (totals[machine], total - totals[machine]), |&(a, b)| (totals[a], totals[b]));
            (if one.min(other) > 0.0 { 2.0 * one.min(other) / (one + other) } else { 1.0 }, machine)
        };
        match machines
            .filter(|_| params.task == Task::NuSvc)
            .map(largest_nu)
            .min_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((largest, machine)) if params.nu > largest * (1.0 + 1e-12) => {
                let sides = self.describe(machine).unwrap_or_default();
                Err(Error::Unsolvable(format!(
                    "nu {} is infeasible for {sides}: the largest feasible nu is {largest}",
                    params.nu
                )))
            }
            _ => Ok(()),
        }
    }

    fn lists(&self, machine: usize) -> Vec<&[u32]> {
        match self.pairs.get(machine) {
            Some(&(first, second)) => vec![&self.members[first], &self.members[second]],
            None => self.members.iter().map(Vec::as_slice).collect(),
        }
    }
}

fn check_count(labels: &Labels) -> Result<()> {
    let classes = labels.classes().len();
    if classes <= MAX_CLASSES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "the {} rows have {classes} different labels, but classification takes at most {MAX_CLASSES} classes; \
         {REGRESSION_HINT}",
        labels.codes().len()
    )))
}
