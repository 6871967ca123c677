//! Fitting from [`Params`], for programs that choose the task at run time. The typed builders call this too.

use crate::data::{IntoSamples, Targets};
use crate::error::Result;
use crate::model::Model;
use crate::params::Params;
use crate::train;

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
        train::fit(self, &x.into_samples()?, targets, weights, earlier)
    }
}
