//! The builders that users call, and the typed models that they get.

mod builder;
mod fitted;
mod learner;

pub use builder::{Estimator, NuSvc, NuSvr, OneClass, Svc, Svr, tasks};
pub use fitted::{Classifier, Detector, Regressor};
pub use learner::Learner;
pub(crate) use learner::LearnerState;

use crate::data::{IntoSamples, Targets};
use crate::error::Result;
use crate::model::Model;
use crate::params::Params;
use crate::solver::Monitor;
use crate::train::{Trainer, diagnosis, warm_start};

impl Params {
    /// Fits a model. `weights` has a factor on `c` for each row; a row of weight zero is as good as absent.
    pub fn fit<'a>(
        &self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Model> {
        self.fit_from(None, x, targets, weights)
    }

    /// The same, starting from an earlier model's coefficients. The answer does not depend on them, and comes
    /// sooner if that model was fitted to the same rows with nearly the same parameters.
    pub fn fit_from<'a>(
        &self,
        earlier: Option<&Model>,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Model> {
        let weights = self.weights_or(weights)?;
        let params = &self.without_weights();
        let monitor = Monitor::new(params.time_limit, params.progress.clone());
        let samples = x.into_samples()?;
        let trainer = Trainer::new(params, samples.view(), targets, weights, &monitor)?;
        trainer.subproblems.check_classes()?;
        monitor.expect(trainer.subproblems.n_problems(params));
        let (mut model, _) = trainer.fit_from(params, &monitor, false, |machine, cases| {
            warm_start::from_model(earlier?, machine, params, cases)
        })?;
        diagnosis::check_for_one_class(&mut model, &trainer.subproblems, &samples)?;
        if let Some(warning) = trainer.subproblems.doubt_about_labels() {
            log::warn!("{warning}");
            model.report.warnings.push(warning);
        }
        Ok(model)
    }
}
