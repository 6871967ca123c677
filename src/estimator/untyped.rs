//! Fitting from [`Params`], for programs that choose the task at run time. The typed builders call this too.

use crate::backend::cluster::Cluster;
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

    /// The same, for rows that stay on a [`cluster`](crate::cluster)'s workers. The model is that of all the rows in
    /// one place, within `tol`.
    ///
    /// This process solves the QP on the CPU, and each worker uses the hardware that it was made with. The kernel must be
    /// built in, the solver decomposition, and `n_landmarks` unset.
    pub fn fit_on_cluster(
        &self,
        earlier: Option<&Model>,
        cluster: &dyn Cluster,
        targets: &Targets,
        weights: Option<&[f64]>,
    ) -> Result<Model> {
        train::fit_on_cluster(self, cluster, targets, weights, earlier)
    }
}
