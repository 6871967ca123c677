//! The measures that a search can go by.

use crate::choice::choice;
use crate::data::{IntoSamples, Label, Targets};
use crate::error::{Error, Result};
use crate::metrics::{Confusion, r2, rmse, roc_auc};
use crate::model::Model;

choice! {
    /// A measure of a model on test rows. Higher is better, except for RMSE.
    Metric as "metric" {
        /// The share of rows predicted rightly.
        Accuracy = "accuracy",
        /// The mean recall of the classes that the test rows have.
        BalancedAccuracy = "balanced-accuracy",
        /// The F1 of the second of two classes, or else the mean over the classes.
        F1 = "f1",
        /// The area under the ROC curve of two classes' scores, or else the mean for each class against the rest.
        RocAuc = "roc-auc",
        /// The root of the mean squared error.
        Rmse = "rmse",
        /// The share of the variance that is explained.
        R2 = "r2",
    }
}

impl Metric {
    /// Measures a model.
    pub fn of<'a>(self, model: &Model, x: impl IntoSamples<'a>, targets: &Targets) -> Result<f64> {
        if self == Self::RocAuc {
            return mean_roc_auc(model, x, targets);
        }
        let predicted = model.predict(x)?;
        if matches!(targets, Targets::None) {
            return Err(Error::Data(format!(
                "{self} needs a target for each row; in one-class, 1 for a usual row and -1 for a novel one"
            )));
        }
        if self.is_for_regression() {
            let truth = targets.to_values()?;
            let predicted = predicted.to_values()?;
            return match self {
                Self::Rmse => rmse(&truth, &predicted),
                _ if truth.len() < 2 => {
                    Err(Error::Data("r2 needs two test rows; use fewer folds, or rmse".into()))
                }
                _ => r2(&truth, &predicted),
            };
        }
        let predicted = predicted.to_labels()?;
        let confusion = Confusion::new(&*targets.to_labels()?, &predicted)?;
        Ok(match self {
            Self::BalancedAccuracy => balanced_accuracy(&confusion),
            Self::F1 => f1(&confusion, predicted.classes()),
            _ => confusion.accuracy(),
        })
    }

    pub(super) fn is_for_regression(self) -> bool {
        matches!(self, Self::Rmse | Self::R2)
    }
}

fn balanced_accuracy(confusion: &Confusion) -> f64 {
    let present = (0..confusion.classes().len()).filter(|&class| confusion.rows(class) > 0);
    mean(present.map(|class| confusion.recall(class)).collect())
}

fn f1(confusion: &Confusion, model_classes: &[Label]) -> f64 {
    if let [_, second] = model_classes {
        return confusion.f1(confusion.classes().partition_point(|class| class < second));
    }
    let occurs = |&class: &usize| confusion.rows(class) + confusion.predicted(class) > 0;
    mean((0..confusion.classes().len()).filter(occurs).map(|class| confusion.f1(class)).collect())
}

/// The mean is over the classes that some test rows have, and others lack.
fn mean_roc_auc<'a>(model: &Model, x: impl IntoSamples<'a>, targets: &Targets) -> Result<f64> {
    let truth = targets.to_labels()?;
    let scores =
        if model.labels().len() > 2 { model.class_scores(x)? } else { model.decision_function(x)? };
    // This is the class that each column of scores points to.
    let positive_classes = match model.labels() {
        [] => &[Label::Integer(1)],
        [_, second] => std::slice::from_ref(second),
        all => all,
    };
    let mut areas = Vec::new();
    for (class, scores) in positive_classes.iter().zip(scores.columns()) {
        let is_positive: Vec<bool> = truth.iter().map(|label| label == class).collect();
        if let Ok(area) = roc_auc(&is_positive, &scores.to_vec()) {
            areas.push(area);
        }
    }
    if areas.is_empty() {
        return Err(Error::Data(
            "ROC AUC needs two classes among the test rows; use no more folds than the rarest class has rows"
                .into(),
        ));
    }
    Ok(mean(areas))
}

fn mean(values: Vec<f64>) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
