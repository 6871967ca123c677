//! Typed views of a [`Model`], whose `predict` returns the caller's own kind of target.

use std::ops::Deref;

use ndarray::Array1;

use crate::backend::Compute;
use crate::data::{ClassLabel, IntoSamples, Label, Labels, Schema};
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::metrics::{Confusion, r2};
use crate::model::Model;

/// A fitted classifier. It dereferences to its [`Model`], and so has those methods too.
#[derive(Clone, Debug)]
pub struct Classifier<L> {
    pub(super) model: Model,
    pub(super) classes: Vec<L>,
}

/// A fitted regression. It dereferences to its [`Model`], and so has those methods too.
#[derive(Clone, Debug)]
pub struct Regressor {
    pub(super) model: Model,
}

/// A fitted novelty detector. It dereferences to its [`Model`], and so has those methods too.
#[derive(Clone, Debug)]
pub struct Detector {
    pub(super) model: Model,
}

impl<L: ClassLabel> Classifier<L> {
    /// The classes, ascending.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The class of each row. With probabilities on, it has the highest class weight times probability.
    pub fn predict<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array1<L>> {
        let predicted = self.model.predict(x)?;
        let labels = predicted.to_labels()?;
        Ok(labels.codes().iter().map(|&class| self.classes[class as usize].clone()).collect())
    }

    /// See [`Model::prefer`].
    pub fn prefer<'a>(&mut self, labels: impl IntoIterator<Item = &'a Label>) {
        self.model.prefer(labels);
    }

    /// The share of rows whose class is predicted rightly.
    pub fn accuracy<'a, 'b>(&self, x: impl IntoSamples<'a>, y: impl IntoIterator<Item = &'b L>) -> Result<f64>
    where
        L: 'b,
    {
        let truth = Labels::new(y)?;
        let predicted = Labels::new(&self.predict(x)?)?;
        Ok(Confusion::new(&truth, &predicted)?.accuracy())
    }
}

impl Regressor {
    /// The value of each row.
    pub fn predict<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array1<f64>> {
        Ok(self.model.predict(x)?.to_values()?.into_owned().into())
    }

    /// The share of the targets' variance that the predictions explain.
    pub fn r2<'a, 'b, T: Copy + Into<f64> + 'b>(
        &self,
        x: impl IntoSamples<'a>,
        y: impl IntoIterator<Item = &'b T>,
    ) -> Result<f64> {
        let truth: Vec<f64> = y.into_iter().map(|&value| value.into()).collect();
        r2(&truth, &self.model.predict(x)?.to_values()?)
    }
}

impl Detector {
    /// For each row, whether it is like the training rows: whether its score is at least zero.
    pub fn is_inlier<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array1<bool>> {
        Ok(self.model.decision_function(x)?.column(0).mapv(|score| self.model.is_inlier(score)))
    }
}

fn require_task(model: &Model, is_suitable: bool, wanted: &str) -> Result<()> {
    if is_suitable {
        return Ok(());
    }
    Err(Error::Data(format!("the model's task is {}, which is not {wanted}", model.task())))
}

impl<L: ClassLabel> TryFrom<Model> for Classifier<L> {
    type Error = Error;

    fn try_from(model: Model) -> Result<Self> {
        let convert = |label| {
            L::from_label(label)
                .ok_or_else(|| Error::Data(format!("the class {label} is no {}", std::any::type_name::<L>())))
        };
        require_task(&model, model.task().is_classification(), "classification")?;
        let classes = model.labels().iter().map(convert).collect::<Result<_>>()?;
        Ok(Self { model, classes })
    }
}

impl TryFrom<Model> for Regressor {
    type Error = Error;

    fn try_from(model: Model) -> Result<Self> {
        require_task(&model, model.task().is_regression(), "regression")?;
        Ok(Self { model })
    }
}

impl TryFrom<Model> for Detector {
    type Error = Error;

    fn try_from(model: Model) -> Result<Self> {
        require_task(&model, model.task() == Task::OneClass, "novelty detection")?;
        Ok(Self { model })
    }
}

macro_rules! views {
    ($($view:ident $(<$label:ident>)?),+) => {$(
        impl$(<$label>)? Deref for $view$(<$label>)? {
            type Target = Model;

            fn deref(&self) -> &Model {
                &self.model
            }
        }

        // There is no `DerefMut`, because it would let another model be assigned under the view.
        impl$(<$label>)? $view$(<$label>)? {
            /// See [`Model::set_compute`].
            pub fn set_compute(&mut self, compute: impl Into<Compute>) {
                self.model.set_compute(compute);
            }

            /// See [`Model::set_schema`].
            pub fn set_schema(&mut self, schema: Option<Schema>) {
                self.model.set_schema(schema);
            }
        }

        impl$(<$label>)? From<$view$(<$label>)?> for Model {
            fn from(view: $view$(<$label>)?) -> Self {
                view.model
            }
        }
    )+};
}
views!(Classifier<L>, Regressor, Detector);
