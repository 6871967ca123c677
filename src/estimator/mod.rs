//! Fitting: the builders that users call, and the work between them and the solver.

mod assemble;
mod builder;
mod calibration;
mod fitted;
mod lesson;
mod trainer;

pub use builder::{Estimator, NuSvc, NuSvr, OneClass, Svc, Svr, tasks};
pub use fitted::{Classifier, Detector, Regressor};
pub use lesson::MAX_CLASSES;
pub(crate) use trainer::Trainer;

use crate::data::{IntoSamples, Targets};
use crate::error::Result;
use crate::model::Model;
use crate::params::Params;
use crate::solver::Watch;

impl Params {
    /// Fits a model. `weights` has a factor on `c` for each row; a row of weight zero is as good as absent.
    pub fn fit<'a>(
        &self,
        x: impl IntoSamples<'a>,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Model> {
        let watch = Watch::new(self.time_limit, self.progress.clone());
        let trainer = Trainer::new(self, x.into_samples()?, targets, weights)?;
        watch.expect(trainer.n_problems(self));
        trainer.fit(self, &watch)
    }
}
