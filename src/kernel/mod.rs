//! Kernels and their parameters.

mod finish;
mod formula;
mod function;
mod gamma;
mod reduction;
mod table;

use std::fmt;
use std::sync::Arc;

pub(crate) use finish::{Constants, Finish, Sensitivity};
pub(crate) use formula::Formula;
pub use function::KernelFunction;
pub use gamma::Gamma;
pub(crate) use gamma::ValueMoments;
pub(crate) use reduction::Term;
pub use table::Kernel;
use table::{Arguments, Parameters};

use crate::data::Samples;
use crate::error::{Error, Result, require};

/// Two custom kernels are equal if one is a clone of the other.
impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Custom(function), Self::Custom(other_function)) => Arc::ptr_eq(function, other_function),
            _ => self.name() == other.name() && self.clone().parameters() == other.clone().parameters(),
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
        Self::polynomial(gamma, degree, coef0).check()?;
        let short_name = if name == "polynomial" { "poly" } else { name };
        Self::with_name(short_name, Arguments { gamma, degree, coef0 }).ok_or_else(|| {
            Error::parameter("kernel", format!("{name:?}"), format!("one of {}", Self::NAMES.join(", ")))
        })
    }

    /// Gamma, if the kernel has one. In a fitted model it is a number.
    pub fn gamma(&self) -> Option<Gamma> {
        self.clone().parameters().gamma.copied()
    }

    /// The same kernel with another gamma, if it has one.
    pub fn with_gamma(mut self, value: impl Into<Gamma>) -> Self {
        if let Some(gamma) = self.parameters().gamma {
            *gamma = value.into();
        }
        self
    }

    /// Whether features may be centred and scaled for it. The others take kernel values, counts or directions, to which
    /// zero has a meaning.
    pub fn suits_scaling(&self) -> bool {
        match self.steps() {
            Some((reduction, finish)) => {
                reduction.takes_negative_values() && !matches!(finish.sensitivity(), Sensitivity::Normalised)
            }
            None => matches!(self, Self::Custom(_)),
        }
    }

    pub(crate) fn takes_negative_values(&self) -> bool {
        self.steps().is_none_or(|(reduction, _)| reduction.takes_negative_values())
    }

    /// Refuses the first value that the kernel does not take.
    pub(crate) fn check_samples(&self, samples: &Samples<'_>) -> Result<()> {
        if self.takes_negative_values() {
            return Ok(());
        }
        let Some((row, column, value)) = samples.find(|value| value < 0.0) else { return Ok(()) };
        Err(Error::Data(format!(
            "the samples hold {value} at row {row}, column {column} (counted from 0), but the kernel {} takes no \
             negative values",
            self.name()
        )))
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
        sets.iter().try_for_each(|samples| self.check_samples(samples))?;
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
        if let (Some(gamma), Some((reduction, _))) = (kernel.parameters().gamma, self.steps()) {
            *gamma = Gamma::Value(gamma.resolve(reduction, n_features, moments)?);
        }
        Ok(kernel)
    }

    pub(crate) fn may_be_indefinite(&self) -> bool {
        matches!(*self, Self::Sigmoid { .. })
            || matches!(*self, Self::Polynomial { coef0, .. } if coef0 < 0.0)
    }

    /// `None` unless the kernel is built in. It must be resolved.
    pub(crate) fn formula(&self) -> Option<Formula> {
        let (reduction, finish) = self.steps()?;
        let mut kernel = self.clone();
        let Parameters { gamma, degree, coef0 } = kernel.parameters();
        let Gamma::Value(gamma) = gamma.copied().unwrap_or(Gamma::Value(1.0)) else {
            unreachable!("gamma is resolved before any value is computed")
        };
        let constants =
            Constants { gamma, degree: degree.copied().unwrap_or(1), coef0: coef0.copied().unwrap_or(0.0) };
        Some(Formula { reduction, finish, constants })
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        let mut kernel = self.clone();
        let Parameters { gamma, degree, coef0 } = kernel.parameters();
        gamma.map_or(Ok(()), |gamma| write!(f, ", gamma {gamma}"))?;
        degree.map_or(Ok(()), |degree| write!(f, ", degree {degree}"))?;
        coef0.map_or(Ok(()), |coef0| write!(f, ", coef0 {coef0}"))
    }
}
