//! Kernels and their parameters.

mod formula;
mod gamma;

use std::fmt;
use std::sync::Arc;

pub(crate) use formula::Formula;
pub use gamma::Gamma;
pub(crate) use gamma::ValueMoments;
use serde::{Deserialize, Serialize};

use crate::data::Samples;
use crate::error::{Error, Result, require};

/// A similarity between two samples. The default is RBF with [`Gamma::Scale`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's formula explains its fields")]
pub enum Kernel {
    /// `x · y`
    Linear,
    /// `(gamma x · y + coef0)^degree`
    #[serde(rename = "poly")]
    Polynomial { gamma: Gamma, degree: u32, coef0: f64 },
    /// `exp(-gamma |x - y|²)`
    Rbf { gamma: Gamma },
    /// `tanh(gamma x · y + coef0)`, which need not be positive semi-definite.
    Sigmoid { gamma: Gamma, coef0: f64 },
    /// The samples are kernel values already, with a column for each training row.
    Precomputed,
    /// A function of your own. It runs on the CPU.
    #[serde(untagged, skip)]
    Custom(Arc<dyn KernelFunction>),
}

/// A kernel of your own. Closures are kernels too.
///
/// ```
/// let laplacian = gramsvm::Kernel::custom(|x: &[f64], y: &[f64]| {
///     (-x.iter().zip(y).map(|(x, y)| (x - y).abs()).sum::<f64>()).exp()
/// });
/// ```
pub trait KernelFunction: Send + Sync {
    /// The kernel value of two samples. It must be finite and symmetric.
    fn value(&self, x: &[f64], y: &[f64]) -> f64;
}

impl<F: Fn(&[f64], &[f64]) -> f64 + Send + Sync> KernelFunction for F {
    fn value(&self, x: &[f64], y: &[f64]) -> f64 {
        self(x, y)
    }
}

impl fmt::Debug for dyn KernelFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KernelFunction")
    }
}

/// Two custom kernels are equal if one is a clone of the other.
impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Linear, Self::Linear) | (Self::Precomputed, Self::Precomputed) => true,
            (
                Self::Polynomial { gamma, degree, coef0 },
                Self::Polynomial { gamma: other_gamma, degree: other_degree, coef0: other_coef0 },
            ) => gamma == other_gamma && degree == other_degree && coef0 == other_coef0,
            (Self::Rbf { gamma }, Self::Rbf { gamma: other_gamma }) => gamma == other_gamma,
            (Self::Sigmoid { gamma, coef0 }, Self::Sigmoid { gamma: other_gamma, coef0: other_coef0 }) => {
                gamma == other_gamma && coef0 == other_coef0
            }
            (Self::Custom(function), Self::Custom(other_function)) => Arc::ptr_eq(function, other_function),
            _ => false,
        }
    }
}

impl Default for Kernel {
    fn default() -> Self {
        Self::rbf(Gamma::Scale)
    }
}

/// Past this, any base but one very near 1 overflows or vanishes.
const MAX_DEGREE: u32 = 1000;

impl Kernel {
    /// The names that [`Kernel::named`] accepts.
    pub const NAMES: &[&str] = &["rbf", "linear", "poly", "sigmoid", "precomputed"];

    /// The Gaussian radial basis function.
    pub fn rbf(gamma: impl Into<Gamma>) -> Self {
        Self::Rbf { gamma: gamma.into() }
    }

    /// The polynomial kernel.
    pub fn polynomial(gamma: impl Into<Gamma>, degree: u32, coef0: f64) -> Self {
        Self::Polynomial { gamma: gamma.into(), degree, coef0 }
    }

    /// The sigmoid kernel.
    pub fn sigmoid(gamma: impl Into<Gamma>, coef0: f64) -> Self {
        Self::Sigmoid { gamma: gamma.into(), coef0 }
    }

    /// A kernel of your own.
    pub fn custom(function: impl KernelFunction + 'static) -> Self {
        Self::Custom(Arc::new(function))
    }

    /// The kernel of this name. All parameters are checked, and those that it lacks are then dropped.
    pub fn named(name: &str, gamma: Gamma, degree: u32, coef0: f64) -> Result<Self> {
        let polynomial = Self::polynomial(gamma, degree, coef0);
        polynomial.check()?;
        match name {
            "rbf" => Ok(Self::rbf(gamma)),
            "linear" => Ok(Self::Linear),
            "poly" | "polynomial" => Ok(polynomial),
            "sigmoid" => Ok(Self::sigmoid(gamma, coef0)),
            "precomputed" => Ok(Self::Precomputed),
            _ => Err(Error::parameter(
                "kernel",
                format!("{name:?}"),
                format!("one of {}", Self::NAMES.join(", ")),
            )),
        }
    }

    /// The kernel's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Polynomial { .. } => "poly",
            Self::Rbf { .. } => "rbf",
            Self::Sigmoid { .. } => "sigmoid",
            Self::Precomputed => "precomputed",
            Self::Custom(_) => "custom",
        }
    }

    /// Gamma, if the kernel has one. In a fitted model it is a number.
    pub fn gamma(&self) -> Option<Gamma> {
        self.clone().gamma_mut().copied()
    }

    /// The same kernel with another gamma, if it has one.
    pub fn with_gamma(mut self, value: impl Into<Gamma>) -> Self {
        if let Some(gamma) = self.gamma_mut() {
            *gamma = value.into();
        }
        self
    }

    pub(crate) fn gamma_mut(&mut self) -> Option<&mut Gamma> {
        match self {
            Self::Polynomial { gamma, .. } | Self::Rbf { gamma } | Self::Sigmoid { gamma, .. } => Some(gamma),
            _ => None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Some(Gamma::Value(gamma)) = self.gamma() {
            require((0.0..f64::INFINITY).contains(&gamma), "gamma", gamma, "finite and not negative")?;
        }
        if let Self::Polynomial { coef0, .. } | Self::Sigmoid { coef0, .. } = *self {
            require(coef0.is_finite(), "coef0", coef0, "finite")?;
        }
        if let Self::Polynomial { degree, .. } = *self {
            require(degree <= MAX_DEGREE, "degree", degree, &format!("at most {MAX_DEGREE}"))?;
        }
        Ok(())
    }

    /// The same kernel with gamma as a number. [`Gamma::Scale`] comes from all these samples together, in
    /// whichever order two sets are given.
    pub fn fitted_to(&self, sets: &[&Samples<'_>]) -> Result<Self> {
        self.resolve_over(sets, None)
    }

    /// The same kernel, checked, with gamma as a number. Rows of weight zero do not count, and others count once.
    pub(crate) fn resolve(&self, samples: &Samples<'_>, weights: Option<&[f64]>) -> Result<Self> {
        self.resolve_over(&[samples], weights)
    }

    /// `weights` may be given only if there is one set.
    fn resolve_over(&self, sets: &[&Samples<'_>], weights: Option<&[f64]>) -> Result<Self> {
        let n_features = sets.iter().map(|samples| samples.n_features()).fold(1, usize::max);
        self.resolve_by(n_features, || Ok(ValueMoments::of(sets, n_features, weights)))
    }

    /// The same for samples that are elsewhere. `moments` is called only for [`Gamma::Scale`].
    pub(crate) fn resolve_by(
        &self,
        n_features: usize,
        moments: impl FnOnce() -> Result<ValueMoments>,
    ) -> Result<Self> {
        self.check()?;
        let mut kernel = self.clone();
        if let Some(gamma) = kernel.gamma_mut() {
            *gamma = Gamma::Value(gamma.resolve(n_features, moments)?);
        }
        Ok(kernel)
    }

    pub(crate) fn may_be_indefinite(&self) -> bool {
        matches!(*self, Self::Sigmoid { .. })
            || matches!(*self, Self::Polynomial { coef0, .. } if coef0 < 0.0)
    }

    /// The formula of a resolved, built-in kernel.
    pub(crate) fn formula(&self) -> Option<Formula> {
        match *self {
            Self::Linear => Some(Formula::Polynomial { gamma: 1.0, degree: 1, coef0: 0.0 }),
            Self::Polynomial { gamma: Gamma::Value(gamma), degree, coef0 } => {
                Some(Formula::Polynomial { gamma, degree, coef0 })
            }
            Self::Rbf { gamma: Gamma::Value(gamma) } => Some(Formula::Rbf { gamma }),
            Self::Sigmoid { gamma: Gamma::Value(gamma), coef0 } => Some(Formula::Sigmoid { gamma, coef0 }),
            _ => None,
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Polynomial { gamma, degree, coef0 } => {
                write!(f, ", gamma {gamma}, degree {degree}, coef0 {coef0}")
            }
            Self::Rbf { gamma } => write!(f, ", gamma {gamma}"),
            Self::Sigmoid { gamma, coef0 } => write!(f, ", gamma {gamma}, coef0 {coef0}"),
            _ => Ok(()),
        }
    }
}
