//! Operands together with the devices' copies of them, which last as long as the operands do.
//!
//! So a model packs its panels and uploads its support vectors once, however many predictions follow.

use std::ops::Deref;
use std::sync::OnceLock;

use super::cpu::PanelCache;
use super::expansion::Expansion;
use super::gpu::{CoefficientCache, GpuSubset, SampleCache};
use super::layout::KernelLayout;
use super::prepared::PreparedSamples;
use super::rounding::Method;

/// Prepared samples, and their copy on a GPU once it has needed them.
pub(crate) struct ResidentSamples<'a> {
    pub prepared: PreparedSamples<'a>,
    pub(super) on_gpu: SampleCache,
}

impl<'a> From<PreparedSamples<'a>> for ResidentSamples<'a> {
    fn from(prepared: PreparedSamples<'a>) -> Self {
        Self { prepared, on_gpu: SampleCache::default() }
    }
}

impl<'a> Deref for ResidentSamples<'a> {
    type Target = PreparedSamples<'a>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.prepared
    }
}

/// The two sets of samples of a kernel matrix `K(rows, columns)`, and the layout that both were prepared for.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub layout: &'a KernelLayout,
    pub rows: &'a ResidentSamples<'a>,
    pub columns: &'a ResidentSamples<'a>,
}

impl<'a> Operands<'a> {
    pub(super) fn gpu_rows(self, indices: &'a [u32]) -> GpuSubset<'a> {
        self.rows.on_gpu.with(self.rows.subset(indices))
    }
}

/// An expansion and its packed forms. Those hold the columns' samples, so it must always meet the same columns.
pub(crate) struct ResidentExpansion {
    pub expansion: Expansion,
    pub(super) on_cpu: PanelCache,
    /// A cache for each part, or `None` if the coefficients are not to stay on a GPU.
    pub(super) on_gpu: Option<Vec<CoefficientCache>>,
    by_method: OnceLock<Vec<(Method, Self)>>,
}

impl ResidentExpansion {
    /// For one product, as in a round of training. Nothing of it stays on a GPU.
    pub fn single_use(expansion: Expansion) -> Self {
        Self { expansion, on_cpu: PanelCache::default(), on_gpu: None, by_method: OnceLock::new() }
    }

    /// For many products, as in a model. The coefficients stay on a GPU if they fit.
    pub fn reusable(expansion: Expansion) -> Self {
        let on_gpu = expansion.parts.iter().map(|_| CoefficientCache::default()).collect();
        Self { on_gpu: Some(on_gpu), ..Self::single_use(expansion) }
    }

    /// For one of many products over the same columns, in one part with as many outputs. Only the columns stay on a GPU.
    pub fn over_resident_columns(expansion: Expansion, columns: &CoefficientCache) -> Self {
        Self { on_gpu: Some(vec![columns.for_new_coefficients()]), ..Self::single_use(expansion) }
    }

    /// The terms, split by the method that their columns need.
    pub(super) fn by_method(&self, columns: &PreparedSamples<'_>) -> &[(Method, Self)] {
        self.by_method.get_or_init(|| {
            let make_resident = if self.on_gpu.is_some() { Self::reusable } else { Self::single_use };
            let mut groups = Vec::new();
            for method in Method::ALL {
                let terms =
                    self.expansion.filter_columns(|column| columns.methods[column as usize] == method);
                if !terms.parts.is_empty() {
                    groups.push((method, make_resident(terms)));
                }
            }
            groups
        })
    }
}
