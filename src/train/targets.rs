//! The checked targets and weights of a fit.

use crate::data::{Labels, Scaling, TargetScale, Targets};
use crate::error::{Error, Result};
use crate::formulation::Example;
use crate::model::{Classes, MAX_CLASSES};
use crate::params::{MultiClass, Params};

const REGRESSION_HINT: &str = "for a numeric target, use regression (the task svr)";

pub(super) struct TrainingTargets {
    /// Each row's class, or its value as the solver sees it. In one-class it is 1.
    pub values: Vec<f64>,
    /// Each row's sample weight times its class weight.
    pub weights: Vec<f64>,
    /// Each class's rows of positive weight, ascending. Other tasks have one list.
    pub rows_by_class: Vec<Vec<u32>>,
    pub classes: Option<Classes>,
    pub scale: Option<TargetScale>,
}

impl TrainingTargets {
    /// `weights` must be checked.
    pub fn new(params: &Params, targets: &Targets, weights: Vec<f64>) -> Result<Self> {
        targets.check_len(weights.len())?;
        match params.coerce_targets(targets)? {
            Targets::Labels(labels) => Self::of_labels(params, &labels, weights),
            Targets::Values(values) => Self::of_values(params.scale, values, weights),
            Targets::None => Self::of_values(Scaling::None, vec![1.0; weights.len()], weights),
        }
    }

    fn of_values(scaling: Scaling, mut values: Vec<f64>, weights: Vec<f64>) -> Result<Self> {
        let scale = TargetScale::fit(scaling, &values, &weights)?;
        if let Some(scale) = scale {
            values = scale.apply(&values);
        }
        let rows_by_class = vec![weighted_rows(&weights).collect()];
        Ok(Self { values, weights, rows_by_class, classes: None, scale })
    }

    fn of_labels(params: &Params, labels: &Labels, mut weights: Vec<f64>) -> Result<Self> {
        check_class_count(labels)?;
        let class_weights = params.class_weight.factors(labels, &weights)?;
        for (weight, &class) in weights.iter_mut().zip(labels.codes()) {
            *weight *= class_weights[class as usize];
        }
        let n_classes = labels.classes().len();
        let mut rows_by_class = vec![Vec::new(); n_classes];
        for row in weighted_rows(&weights) {
            rows_by_class[labels.codes()[row as usize] as usize].push(row);
        }
        let has_weight: Vec<bool> = rows_by_class.iter().map(|rows| !rows.is_empty()).collect();
        if let [label] = labels.classes() {
            return Err(Error::Data(format!(
                "classification needs two classes, but there is only one class, {label}"
            )));
        }
        if !has_weight.contains(&true) {
            return Err(Error::Data(
                "every class has weight zero, but classification needs two that do not".into(),
            ));
        }
        let classes = Classes {
            labels: labels.classes().to_vec(),
            class_weights,
            weighs_probabilities: true,
            follows_libsvm: false,
            has_weight,
            is_one_vs_one: params.multi_class == MultiClass::OneVsOne || n_classes == 2,
            precedence: (0..n_classes).collect(),
        };
        let values = labels.codes().iter().map(|&class| class.into()).collect();
        Ok(Self { values, weights, rows_by_class, classes: Some(classes), scale: None })
    }

    /// The classes that have a row of positive weight.
    pub fn weighted_classes(&self) -> Vec<usize> {
        (0..self.rows_by_class.len()).filter(|&class| !self.rows_by_class[class].is_empty()).collect()
    }

    /// An example that was made from other targets over the same rows, with the weight and scaling of these.
    pub fn reweighted(&self, example: Example) -> Example {
        let row = example.row as usize;
        let target = if self.classes.is_some() { example.target } else { self.values[row] };
        Example { weight: self.weights[row], target, ..example }
    }

    /// The example with its sample weight alone. Its class must have weight.
    pub fn without_class_weight(&self, example: Example) -> Example {
        let class = self.values[example.row as usize] as usize;
        let class_weight = self.classes.as_ref().map_or(1.0, |classes| classes.class_weights[class]);
        Example { weight: example.weight / class_weight, ..example }
    }

    /// A fold or a first batch may have weight in one class only, and then predicts it. A whole fit may not.
    pub fn require_two_classes(&self) -> Result<()> {
        match (&self.classes, &self.weighted_classes()[..]) {
            (Some(classes), &[only]) => Err(Error::Data(format!(
                "classification needs two classes, but only one class, {}, has any weight",
                classes.labels[only]
            ))),
            _ => Ok(()),
        }
    }

    /// A warning if the labels look like measurements: more than a handful, and nearly one for each row.
    pub fn regression_warning(&self) -> Option<String> {
        let n_classes = self.weighted_classes().len();
        let n_rows: usize = self.rows_by_class.iter().map(Vec::len).sum();
        let looks_continuous = n_classes > 10 && 10 * n_classes > 9 * n_rows;
        looks_continuous
            .then(|| format!("the {n_rows} rows have {n_classes} different labels; {REGRESSION_HINT}"))
    }
}

fn weighted_rows(weights: &[f64]) -> impl Iterator<Item = u32> {
    (0..).zip(weights).filter(|&(_, &weight)| weight > 0.0).map(|(row, _)| row)
}

fn check_class_count(labels: &Labels) -> Result<()> {
    let n_classes = labels.classes().len();
    if n_classes <= MAX_CLASSES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "the {} rows have {n_classes} different labels, but classification takes at most {MAX_CLASSES} classes; \
         {REGRESSION_HINT}",
        labels.codes().len()
    )))
}
