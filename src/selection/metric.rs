//! The measures that a search can go by.

use crate::choice::choice;
use crate::data::{IntoSamples, Targets};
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
            return area(model, x, targets);
        }
        let predicted = model.predict(x)?;
        match (self, targets) {
            (_, Targets::None) => {
                return Err(Error::Data(format!(
                    "{self} needs a target for each row; in one-class, 1 for a usual row and -1 for a novel one"
                )));
            }
            (Self::R2, _) if targets.to_values()?.len() < 2 => {
                return Err(Error::Data("r2 needs two test rows; use fewer folds, or rmse".into()));
            }
            _ => {}
        }
        if matches!(self, Self::Rmse | Self::R2) {
            return if self == Self::Rmse { rmse } else { r2 }(
                &targets.to_values()?,
                &predicted.to_values()?,
            );
        }
        let predicted = predicted.to_labels()?;
        let confusion = Confusion::new(&*targets.to_labels()?, &predicted)?;
        let classes = 0..confusion.classes().len();
        Ok(match (self, predicted.classes()) {
            (Self::BalancedAccuracy, _) => {
                mean(classes.filter(|&class| confusion.rows(class) > 0).map(|class| confusion.recall(class)))
            }
            (Self::F1, [_, second]) => {
                confusion.f1(confusion.classes().partition_point(|class| class < second))
            }
            (Self::F1, _) => mean(
                classes
                    .filter(|&class| confusion.rows(class) + confusion.predicted(class) > 0)
                    .map(|class| confusion.f1(class)),
            ),
            _ => confusion.accuracy(),
        })
    }
}

fn area<'a>(model: &Model, x: impl IntoSamples<'a>, targets: &Targets) -> Result<f64> {
    let (truth, inlier) = (targets.to_labels()?, [crate::Label::Integer(1)]);
    let (scores, classes) = match model.labels() {
        [] => (model.decision_function(x)?, &inlier[..]),
        [_, second] => (model.decision_function(x)?, std::slice::from_ref(second)),
        all => (model.class_scores(x)?, all),
    };
    let each = classes.iter().zip(scores.columns()).map(|(class, scores)| {
        roc_auc(&truth.iter().map(|label| label == class).collect::<Vec<_>>(), &scores.to_vec())
    });
    let areas: Vec<f64> = each.filter_map(Result::ok).collect();
    if areas.is_empty() {
        Err(Error::Data(
            "ROC AUC needs two classes among the test rows; use no more folds than the rarest class has rows"
                .into(),
        ))
    } else {
        Ok(mean(areas.into_iter()))
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
