//! Typed builders over [`Params`]: each task has only its own parameters, and fits its own kind of model.

use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::time::Duration;

use self::tasks::{Classifies, Kind, UsesC, UsesNu};
use super::fitted::{Classifier, Detector, Regressor};
use crate::backend::Device;
use crate::data::{ClassLabel, IntoSamples, Labels, Scaling, Targets};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::params::{ClassWeight, MultiClass, Params};
use crate::solver::{Observer, Progress, Solver};

/// Support vector classification with a penalty [`c`](Estimator::c) on margin errors.
pub type Svc = Estimator<tasks::Svc>;
/// Support vector classification with at most a share [`nu`](Estimator::nu) of margin errors.
pub type NuSvc = Estimator<tasks::NuSvc>;
/// Support vector regression that ignores errors up to [`epsilon`](Estimator::epsilon).
pub type Svr = Estimator<tasks::Svr>;
/// Support vector regression with at most a share [`nu`](Estimator::nu) of the samples outside its tube.
pub type NuSvr = Estimator<tasks::NuSvr>;
/// Novelty detection with at most a share [`nu`](Estimator::nu) of the training samples as outliers.
pub type OneClass = Estimator<tasks::OneClass>;
/// Kernel ridge regression, with the penalty [`alpha`](Estimator::alpha) on the weights.
pub type Ridge = Estimator<tasks::Ridge>;

/// Markers that give each [`Estimator`] its task and its methods.
pub mod tasks {
    use crate::formulation::Task;

    /// Names a task.
    pub trait Kind {
        /// The task.
        const TASK: Task;
    }
    /// The task has the parameter `c`.
    pub trait UsesC: Kind {}
    /// The task has the parameter `nu`.
    pub trait UsesNu: Kind {}
    /// The task learns classes.
    pub trait Classifies: Kind {}

    macro_rules! markers {
        ($($task:ident: $($role:ident),+;)+) => {$(
            #[doc = concat!("Marks [`Task::", stringify!($task), "`].")]
            #[derive(Clone, Copy, Debug)]
            pub struct $task;
            impl Kind for $task {
                const TASK: Task = Task::$task;
            }
            $(impl $role for $task {})+
        )+};
    }
    markers! {
        Svc: Classifies, UsesC;
        NuSvc: Classifies, UsesNu;
        Svr: UsesC;
        NuSvr: UsesC, UsesNu;
        OneClass: UsesNu;
        Ridge: UsesC;
    }
}

/// The builder behind [`Svc`], [`NuSvc`], [`Svr`], [`NuSvr`], [`Ridge`] and [`OneClass`]. Parameters are checked by `fit`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Estimator<K> {
    params: Params,
    kind: PhantomData<K>,
}

macro_rules! setters {
    ($($name:ident($value:ident: $type:ty) => $($field:ident).+ = $stored:expr;)+) => {$(
        #[doc = concat!("Sets `", stringify!($name), "`, which [`Params`] describes.")]
        pub fn $name(mut self, $value: $type) -> Self {
            self.params.$($field).+ = $stored;
            self
        }
    )+};
}

impl<K: Kind> Default for Estimator<K> {
    fn default() -> Self {
        Self {
            params: Params { task: K::TASK, tol: K::TASK.default_tol(), ..Params::default() },
            kind: PhantomData,
        }
    }
}

impl<K> From<Estimator<K>> for Params {
    fn from(estimator: Estimator<K>) -> Self {
        estimator.params
    }
}

impl<K: Kind> Estimator<K> {
    /// Starts from scikit-learn's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        kernel(kernel: Kernel) => kernel = kernel;
        tol(tol: f64) => tol = tol;
        score_tol(tol: f64) => score_tol = Some(tol);
        max_iterations(steps: u64) => max_iterations = Some(steps);
        time_limit(limit: Duration) => time_limit = Some(limit);
        solver(solver: Solver) => solver = solver;
        scale(scaling: Scaling) => scale = scaling;
        seed(seed: u64) => seed = seed;
        n_landmarks(count: usize) => n_landmarks = Some(count);
        cache_bytes(bytes: usize) => cache_bytes = Some(bytes);
        device(device: Device) => compute.device = device;
        adapter(choice: &str) => compute.adapter = Some(choice.to_owned());
        threads(count: usize) => compute.threads = Some(count);
        device_memory_bytes(bytes: u64) => compute.device_memory_bytes = Some(bytes);
        progress(callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static) => progress = Some(Observer::new(callback));
    }

    /// Sets a weight for each training row: a factor on its `c`. A weight of 0 is as good as no row. A weight of 2
    /// is as good as a second copy, except that [`Gamma::Scale`](crate::Gamma::Scale), landmarks and the
    /// calibration's folds count the row once.
    pub fn sample_weight<'a>(mut self, weights: impl IntoIterator<Item = &'a f64>) -> Self {
        self.params.sample_weight = Some(weights.into_iter().copied().collect());
        self
    }
}

impl<K: UsesC> Estimator<K> {
    setters! { c(c: f64) => c = c; }
}

impl<K: UsesNu> Estimator<K> {
    setters! { nu(nu: f64) => nu = nu; }
}

impl<K: Classifies> Estimator<K> {
    setters! {
        multi_class(scheme: MultiClass) => multi_class = scheme;
        class_weight(weights: ClassWeight) => class_weight = weights;
        probability(on: bool) => probability = on;
    }
}

impl Svr {
    setters! { epsilon(epsilon: f64) => epsilon = epsilon; }
}

impl Ridge {
    /// Sets the ridge, which is `1 / c`.
    pub fn alpha(self, alpha: f64) -> Self {
        self.c(1.0 / alpha)
    }
}

macro_rules! fits {
    (classifiers: $($classifier:ty),+; regressors: $($regressor:ty),+) => {
        $(impl $classifier {
            /// Learns the labels `y` of the rows of `x`.
            pub fn fit<'a, 'b, L: ClassLabel + 'b>(&self, x: impl IntoSamples<'a>, y: impl IntoIterator<Item = &'b L>) -> Result<Classifier<L>> {
                fit_classifier(&self.params, x, y.into_iter().collect())
            }
        })+
        $(impl $regressor {
            /// Learns the values `y` of the rows of `x`.
            pub fn fit<'a, 'b, T: Copy + Into<f64> + 'b>(&self, x: impl IntoSamples<'a>, y: impl IntoIterator<Item = &'b T>) -> Result<Regressor> {
                let values = Targets::Values(y.into_iter().map(|&value| value.into()).collect());
                self.params.fit(x, &values, None).map(|model| Regressor { model })
            }
        })+
    };
}
fits!(classifiers: Svc, NuSvc; regressors: Svr, NuSvr, Ridge);

impl OneClass {
    /// Learns where the rows of `x` lie.
    pub fn fit<'a>(&self, x: impl IntoSamples<'a>) -> Result<Detector> {
        self.params.fit(x, &Targets::None, None).map(|model| Detector { model })
    }
}

fn fit_classifier<'a, L: ClassLabel>(
    params: &Params,
    x: impl IntoSamples<'a>,
    y: Vec<&L>,
) -> Result<Classifier<L>> {
    let labels = Labels::new(y.iter().copied())?;
    // The classifier returns the caller's own values, so it keeps one of each class.
    let mut classes = vec![None; labels.classes().len()];
    for (&class, label) in labels.codes().iter().zip(y) {
        classes[class as usize] = Some(label);
    }
    let model = params.fit(x, &Targets::Labels(labels), None)?;
    Ok(Classifier { model, classes: classes.into_iter().flatten().cloned().collect() })
}
