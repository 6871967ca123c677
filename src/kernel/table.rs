//! The table of built-in kernels. Each is a [`Reduction`] over the features, and then a [`Finish`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::finish::Finish;
use super::function::KernelFunction;
use super::gamma::Gamma;
use super::reduction::Reduction;

/// The parameters that a kernel has.
#[derive(Default, PartialEq)]
pub(crate) struct Parameters<'a> {
    pub gamma: Option<&'a mut Gamma>,
    pub degree: Option<&'a mut u32>,
    pub coef0: Option<&'a mut f64>,
}

/// A value for every parameter, of which a kernel takes those that it has.
pub(super) struct Arguments {
    pub gamma: Gamma,
    pub degree: u32,
    pub coef0: f64,
}

macro_rules! kernels {
    ($($(#[$doc:meta])+ $variant:ident $({ $($field:ident: $type:ty),+ })? = $name:literal, $reduction:ident, $finish:ident;)+) => {
        /// A similarity between two samples. The default is RBF with [`Gamma::Scale`].
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "name", rename_all = "snake_case")]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "each variant's formula explains its fields")]
        pub enum Kernel {
            $($(#[$doc])+ #[serde(rename = $name)] $variant $({ $($field: $type),+ })?,)+
            /// The samples are kernel values already, with a column for each training row.
            Precomputed,
            /// A function of your own. It runs on the CPU.
            #[serde(untagged, skip)]
            Custom(Arc<dyn KernelFunction>),
        }

        impl Kernel {
            /// The names that [`Kernel::named`] accepts.
            pub const NAMES: &[&str] = &[$($name,)+ "precomputed"];

            /// The kernel's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)+
                    Self::Precomputed => "precomputed",
                    Self::Custom(_) => "custom",
                }
            }

            pub(super) fn with_name(name: &str, arguments: Arguments) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant $({ $($field: arguments.$field),+ })?),)+
                    "precomputed" => Some(Self::Precomputed),
                    _ => None,
                }
            }

            pub(crate) fn parameters(&mut self) -> Parameters<'_> {
                let mut parameters = Parameters::default();
                match self {
                    $(Self::$variant $({ $($field),+ })? => { $($(parameters.$field = Some($field);)+)? })+
                    Self::Precomputed | Self::Custom(_) => {}
                }
                parameters
            }

            /// `None` unless the kernel is built in.
            pub(crate) fn steps(&self) -> Option<(Reduction, Finish)> {
                match self {
                    $(Self::$variant { .. } => Some((Reduction::$reduction, Finish::$finish)),)+
                    Self::Precomputed | Self::Custom(_) => None,
                }
            }
        }
    };
}

kernels! {
    /// `exp(-gamma |x - y|²)`
    Rbf { gamma: Gamma } = "rbf", Euclidean, Exponential;
    /// `x · y`
    Linear = "linear", Euclidean, Power;
    /// `(gamma x · y + coef0)^degree`
    Polynomial { gamma: Gamma, degree: u32, coef0: f64 } = "poly", Euclidean, Power;
    /// `tanh(gamma x · y + coef0)`, which need not be positive semi-definite.
    Sigmoid { gamma: Gamma, coef0: f64 } = "sigmoid", Euclidean, Tanh;
    /// `exp(-gamma Σ |xᵢ - yᵢ|)`
    Laplacian { gamma: Gamma } = "laplacian", Manhattan, Exponential;
    /// `exp(-gamma Σ (xᵢ - yᵢ)² / (xᵢ + yᵢ))`, for features that are not negative.
    Chi2 { gamma: Gamma } = "chi2", ChiSquared, Exponential;
    /// `x · y / (|x| |y|)`, and 0 if either is all zeros.
    Cosine = "cosine", Euclidean, Cosine;
    /// `Σ min(xᵢ, yᵢ)`, for features that are not negative.
    Intersection = "intersection", Minimum, Power;
    /// `x · y / (x · x + y · y - x · y)`, and 0 if both are all zeros.
    Tanimoto = "tanimoto", Euclidean, Tanimoto;
    /// `(1 + t) exp(-t)` for `t = √(6 gamma) |x - y|`: Matérn 3/2, with the length scale `1 / √(2 gamma)`.
    Matern32 { gamma: Gamma } = "matern32", Euclidean, Matern32;
    /// `(1 + t + t² / 3) exp(-t)` for `t = √(10 gamma) |x - y|`: Matérn 5/2, with the same length scale.
    Matern52 { gamma: Gamma } = "matern52", Euclidean, Matern52;
}
