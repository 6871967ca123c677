//! All the parameters of a fit, as plain data.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::backend::{Compute, default_cache_bytes};
use crate::choice::choice;
use crate::data::{Label, Labels, Scaling, Targets};
use crate::error::{Error, Result, require};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::nystroem;
use crate::solver::{Limits, Monitor, Observer, Solver};

choice! {
    /// How more than two classes are told apart.
    MultiClass as "multi_class" {
        /// A machine for each pair of classes, which vote.
        OneVsOne = "ovo",
        /// A machine for each class against all the others. The highest score wins.
        OneVsRest = "ovr",
        /// Crammer and Singer's joint problem for all classes, with no intercepts. The highest score wins.
        CrammerSinger = "crammer_singer",
    }
}

/// A factor on the weight of each class's samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClassWeight {
    /// 1 for every class.
    #[default]
    Uniform,
    /// Whatever gives each class the same total weight.
    Balanced,
    /// These, and 1 for the classes that are not named. Only a [`Learner`](crate::Learner) takes a class that
    /// the labels lack, since it may yet come.
    Given(Vec<(Label, f64)>),
}

/// The parameters of any task, for programs that choose the task at run time. The builders, such as
/// [`Svc`](crate::Svc), are typed views of this. A task ignores the parameters that it does not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Params {
    /// What is learnt. The default is [`Task::Svc`].
    pub task: Task,
    /// The default is RBF with gamma `scale`. Serialising a custom kernel is an error.
    pub kernel: Kernel,
    /// The penalty on errors: positive, and by default 1. In [`Task::Svc`], infinity asks for a hard margin.
    #[serde(deserialize_with = "infinite_if_null")]
    pub c: f64,
    /// The most errors and the fewest support vectors, as a share: in (0, 1], and by default 0.5.
    pub nu: f64,
    /// Half the width of the regression tube: not negative, and by default 0.1.
    pub epsilon: f64,
    /// The KKT gap to reach: positive, and by default 0.001. In [`Task::Ridge`] it is the relative residual, for which
    /// [`Task::default_tol`] is better.
    pub tol: f64,
    /// The rounding error that a predicted score may have: positive, and by default the same as `tol`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score_tol: Option<f64>,
    /// The most solver steps for each machine. The default is no limit.
    pub max_iterations: Option<u64>,
    /// The most time for the whole fit. The default is no limit.
    pub time_limit: Option<Duration>,
    /// The default is [`Solver::Decomposition`].
    pub solver: Solver,
    /// The default is [`MultiClass::OneVsOne`].
    pub multi_class: MultiClass,
    /// The default is [`ClassWeight::Uniform`].
    pub class_weight: ClassWeight,
    /// A weight for each training row, where a builder's [`sample_weight`](crate::Estimator::sample_weight) puts
    /// them. A call that takes `weights` uses these if it is given none, and fails if it is given both.
    /// A [`Learner`](crate::Learner) uses them up on its next batch. A model does not keep them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_weight: Option<Vec<f64>>,
    /// Whether a classifier also learns probabilities. They are rates, which class weights do not shift.
    /// It then predicts the class with the highest class weight times probability.
    pub probability: bool,
    /// Seeds every random choice, such as the folds for probabilities.
    pub seed: u64,
    /// The default is [`Scaling::None`]. The model keeps the scaler and applies it.
    pub scale: Scaling,
    /// Approximates the kernel by [`Nystroem`](crate::Nystroem) features of this many rows, so that time grows
    /// only linearly with the rows. The default is the exact kernel.
    pub n_landmarks: Option<usize>,
    /// The most memory for cached kernel values, over all threads. Only what a fit needs is used. The default is an
    /// eighth of the memory that the process may use, or less for a fit on only some of the cores, but at least 200 MiB.
    /// Landmark features are stored if they fit in a stated budget, and by default in 1 GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_bytes: Option<usize>,
    /// The device and the threads. A model keeps them for prediction, but does not save them.
    #[serde(skip)]
    pub compute: Compute,
    /// Hears of progress, and can cancel.
    #[serde(skip)]
    pub progress: Option<Observer>,
}

/// JSON writes infinity as null.
fn infinite_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or(f64::INFINITY))
}

impl Default for Params {
    fn default() -> Self {
        Self {
            task: Task::default(),
            kernel: Kernel::default(),
            c: 1.0,
            nu: 0.5,
            epsilon: 0.1,
            tol: 1e-3,
            score_tol: None,
            max_iterations: None,
            time_limit: None,
            solver: Solver::default(),
            multi_class: MultiClass::default(),
            class_weight: ClassWeight::default(),
            sample_weight: None,
            probability: false,
            seed: 0,
            scale: Scaling::default(),
            n_landmarks: None,
            cache_bytes: None,
            compute: Compute::default(),
            progress: None,
        }
    }
}

impl Params {
    /// Checks every parameter that can be checked without the data. A fit does this too.
    pub fn check(&self) -> Result<()> {
        let Self { task, c, nu, epsilon, tol, .. } = *self;
        require(c > 0.0, "c", c, "positive")?;
        require(c.is_finite() || !task.is_regression(), "c", c, "finite in regression")?;
        require(nu > 0.0 && nu <= 1.0, "nu", nu, "above 0 and at most 1")?;
        require((0.0..f64::INFINITY).contains(&epsilon), "epsilon", epsilon, "finite and not negative")?;
        require(tol > 0.0 && tol.is_finite(), "tol", tol, "positive and finite")?;
        if let Some(score_tol) = self.score_tol {
            require(score_tol > 0.0 && score_tol.is_finite(), "score_tol", score_tol, "positive and finite")?;
        }
        let for_classes = format!("left unset in the task {task}, which has no classes");
        require(!self.probability || task.is_classification(), "probability", "on", &for_classes)?;
        require(
            self.class_weight == ClassWeight::Uniform || task.is_classification(),
            "class_weight",
            "set",
            &for_classes,
        )?;
        let can_scale = self.scale == Scaling::None || !matches!(self.kernel, Kernel::Precomputed);
        require(can_scale, "scale", self.scale, "none with a precomputed kernel")?;
        let stays_valid = self.scale == Scaling::None || self.kernel.takes_negative_values();
        let expected = format!("none with the kernel {}, which takes no negative values", self.kernel.name());
        require(stays_valid, "scale", self.scale, &expected)?;
        if self.multi_class == MultiClass::CrammerSinger {
            let is_supported = task == Task::Svc
                && c.is_finite()
                && !self.probability
                && self.solver == Solver::Decomposition;
            require(
                is_supported,
                "multi_class",
                self.multi_class,
                "ovo or ovr, except in svc with a finite C, the decomposition solver and no probabilities",
            )?;
        }
        if task == Task::Ridge {
            let is_computed = !matches!(self.kernel, Kernel::Precomputed);
            require(is_computed, "kernel", "precomputed", "one that can be computed in the task ridge")?;
            require(
                self.solver == Solver::Decomposition,
                "solver",
                self.solver,
                "left unset in the task ridge",
            )?;
            require(self.n_landmarks.is_none(), "n_landmarks", "set", "left unset in the task ridge")?;
        }
        if let Some(count) = self.n_landmarks {
            nystroem::check_count(count)?;
        }
        self.class_weight.check()?;
        self.kernel.check()?;
        self.compute.check()
    }

    /// The targets as the task takes them: classes in classification, numbers in regression, and otherwise none.
    pub fn coerce_targets(&self, targets: &Targets) -> Result<Targets> {
        Ok(match self.task {
            task if task.is_classification() => Targets::Labels(targets.to_labels()?.into_owned()),
            task if task.is_regression() => Targets::Values(targets.to_values()?.into_owned()),
            _ => Targets::None,
        })
    }

    /// The sample weights of a call: its own, or else these parameters'.
    pub(crate) fn weights_or<'a>(&'a self, given: Option<&'a [f64]>) -> Result<Option<&'a [f64]>> {
        let stored = self.sample_weight.as_deref();
        require(
            stored.is_none() || given.is_none(),
            "sample_weight",
            "set",
            "unset in a call that is given weights",
        )?;
        Ok(given.or(stored))
    }

    /// The same parameters, as a model keeps them.
    pub(crate) fn without_weights(&self) -> Self {
        Self { sample_weight: None, ..self.clone() }
    }

    /// The cache's budget, stated or not.
    pub(crate) fn cache_budget(&self) -> usize {
        self.cache_bytes.unwrap_or_else(|| default_cache_bytes(&self.compute))
    }

    pub(crate) fn limits<'a>(&self, monitor: &'a Monitor) -> Limits<'a> {
        Limits { tol: self.tol, max_iterations: self.max_iterations.unwrap_or(u64::MAX), monitor }
    }
}

impl ClassWeight {
    fn check(&self) -> Result<()> {
        let Self::Given(given) = self else { return Ok(()) };
        for (label, factor) in given {
            let value = format_args!("{factor} for the class {label}");
            require((0.0..f64::INFINITY).contains(factor), "class_weight", value, "finite and not negative")?;
        }
        Ok(())
    }

    /// The factor for each class. `Balanced` counts each sample by its weight.
    pub(crate) fn factors(&self, labels: &Labels, weights: &[f64]) -> Result<Vec<f64>> {
        let mut factors = vec![1.0; labels.classes().len()];
        match self {
            Self::Uniform => {}
            Self::Balanced => {
                let totals = labels.totals(weights);
                let n_weighted_classes = totals.iter().filter(|&&total| total > 0.0).count();
                let mean_total = totals.iter().sum::<f64>() / n_weighted_classes as f64;
                for (factor, total) in factors.iter_mut().zip(totals) {
                    if total > 0.0 {
                        *factor = mean_total / total;
                    }
                }
            }
            Self::Given(given) => {
                for (label, factor) in given {
                    let class = labels.classes().binary_search(label).map_err(|_| {
                        let value = format!("{factor} for the class {label}");
                        Error::parameter("class_weight", value, "for classes that the labels have")
                    })?;
                    factors[class] = *factor;
                }
            }
        }
        Ok(factors)
    }
}
