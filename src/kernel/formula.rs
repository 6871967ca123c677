//! The built-in kernels with every parameter a number, as the backends take them.

use crate::data::Row;

/// What the backends apply to a dot product. The linear kernel is a polynomial of degree 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Formula {
    /// `(gamma x · y + coef0)^degree`
    Polynomial { gamma: f64, degree: u32, coef0: f64 },
    /// `exp(-gamma |x - y|²)`
    Rbf { gamma: f64 },
    /// `tanh(gamma x · y + coef0)`
    Sigmoid { gamma: f64, coef0: f64 },
}

impl Formula {
    #[inline]
    pub fn gamma(self) -> f64 {
        match self {
            Self::Polynomial { gamma, .. } | Self::Rbf { gamma } | Self::Sigmoid { gamma, .. } => gamma,
        }
    }

    #[inline]
    pub fn is_rbf(self) -> bool {
        matches!(self, Self::Rbf { .. })
    }

    /// One kernel value, in plain float64.
    pub fn value(self, x: Row<'_>, y: Row<'_>) -> f64 {
        match self {
            Self::Polynomial { gamma, degree, coef0 } => (gamma * x.dot_row(y) + coef0).powi(degree as i32),
            Self::Rbf { gamma } => (-gamma * x.squared_distance(y)).exp(),
            Self::Sigmoid { gamma, coef0 } => (gamma * x.dot_row(y) + coef0).tanh(),
        }
    }
}
