//! The builders that users call, and the typed models that they get.

mod builder;
mod fitted;
mod learner;
mod untyped;

pub use builder::{Estimator, NuSvc, NuSvr, OneClass, Ridge, Svc, Svr, tasks};
pub use fitted::{Classifier, Detector, Regressor};
pub use learner::Learner;
