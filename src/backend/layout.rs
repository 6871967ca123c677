//! Chooses how a kernel's values are computed, and prepares samples for that.

use std::sync::{Arc, OnceLock};

use super::custom::CustomKernel;
use super::dot_product::{Arranged, DotProductKernel, Purpose};
use super::pairwise::Pairwise;
use super::prepared::{PreparedSamples, sparse_rows};
use super::rounding::{self, Method};
use crate::data::Samples;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::matrix::Rounding;

/// How a kernel's values are computed. The kernel and its columns decide it, and rows are prepared to match.
pub(crate) enum KernelLayout {
    /// In tiles of dot products, by the micro-kernels or the shaders.
    DotProduct(DotProductKernel),
    /// One value at a time.
    Pairwise(Pairwise),
}

impl KernelLayout {
    /// The layout for these columns, and the columns prepared for it. `kernel` must be resolved.
    pub fn new<'a>(
        kernel: &Kernel,
        columns: Arc<Samples<'a>>,
        purpose: Purpose,
    ) -> Result<(Self, PreparedSamples<'a>)> {
        let layout = match (kernel, kernel.formula()) {
            (_, Some(formula)) => Self::DotProduct(DotProductKernel::new(formula, &columns, purpose)),
            (Kernel::Custom(function), _) => {
                Self::Pairwise(Pairwise::Custom(CustomKernel::new(function.clone(), columns.n_features())?))
            }
            (Kernel::Precomputed, _) => Self::Pairwise(Pairwise::Precomputed),
            _ => unreachable!("every other kernel has a formula"),
        };
        let prepared = layout.prepare(columns)?;
        if let Some(by_differences) = layout.by_differences()
            && Method::median(&prepared.methods) == Method::Differences
        {
            let prepared = by_differences.prepare(prepared.samples)?;
            return Ok((by_differences, prepared));
        }
        Ok((layout, prepared))
    }

    pub fn prepare<'a>(&self, samples: Arc<Samples<'a>>) -> Result<PreparedSamples<'a>> {
        let Arranged { sparse_copy, half_norms, sizes } = match self {
            Self::DotProduct(kernel) => kernel.arrange(&samples),
            Self::Pairwise(_) => Arranged::with_capacity(0, 0),
        };
        let sparse = sparse_rows(&sparse_copy, &samples);
        let (rounding, methods): (Vec<Rounding>, Vec<Method>) = match self {
            Self::DotProduct(kernel) => {
                let max_terms = kernel.max_terms(sparse);
                sizes.into_iter().map(|size| rounding::of_dot_products(kernel, size, max_terms)).unzip()
            }
            Self::Pairwise(kernel) => {
                let scales = kernel.scales(&samples)?;
                let additions =
                    if matches!(kernel, Pairwise::Differences(_)) { samples.n_features() } else { 0 };
                let of_row = |scale: f64| (rounding::of_pairwise(scale, additions), Method::Double);
                scales.into_iter().map(of_row).unzip()
            }
        };
        check_for_overflow(&rounding, &half_norms)?;
        Ok(PreparedSamples {
            is_binary: sparse.is_binary(),
            max_method: methods.iter().copied().max().unwrap_or(Method::Single),
            samples,
            sparse_copy,
            half_norms,
            rounding,
            methods,
            integer_rows: OnceLock::new(),
            centred_copy: Vec::new(),
        })
    }

    /// The cost of one value.
    pub fn cost(&self) -> f64 {
        match self {
            Self::DotProduct(kernel) => kernel.cost(),
            Self::Pairwise(kernel) => kernel.cost(),
        }
    }

    /// Whether values fall with a distance that comes from dot products.
    pub(super) fn is_of_distance(&self) -> bool {
        matches!(self, Self::DotProduct(kernel) if kernel.formula.finish.is_of_distance())
    }

    /// For such a layout, the one that computes the same values from differences.
    pub(super) fn by_differences(&self) -> Option<Self> {
        match self {
            Self::DotProduct(kernel) if self.is_of_distance() => {
                Some(Self::Pairwise(Pairwise::Differences(kernel.formula)))
            }
            _ => None,
        }
    }
}

/// `half_norms` is empty for a pairwise kernel.
fn check_for_overflow(rounding: &[Rounding], half_norms: &[f64]) -> Result<()> {
    for (row, rounding) in rounding.iter().enumerate() {
        let half_norm = half_norms.get(row).unwrap_or(&0.0);
        if !(rounding.worst_error * rounding.scale + half_norm).is_finite() {
            return Err(Error::Overflow { row });
        }
    }
    Ok(())
}
