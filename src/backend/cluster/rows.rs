//! Some of the training rows, ready to meet columns from anywhere.

use std::sync::Arc;

use crate::backend::dot_product::{DotProductKernel, Purpose};
use crate::backend::engine::Engine;
use crate::backend::expansion::Expansion;
use crate::backend::layout::KernelLayout;
use crate::backend::resident::{Operands, ResidentExpansion, ResidentSamples};
use crate::backend::training::{DirectMatrix, LinearMatrix};
use crate::data::Samples;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::matrix::LinearFeatures;
use crate::numeric::simd::{Precision, Values};

/// The format and the centre that every machine uses. So a row's rounding is the same wherever its sums are computed.
pub struct SharedLayout {
    kernel: DotProductKernel,
    given_kernel: Kernel,
    /// Whether products go through the linear kernel's weight vector, and need no kernel values.
    by_weight_vector: bool,
}

impl SharedLayout {
    /// `kernel` must be resolved. Every machine gives the same `layout_rows`.
    pub fn new(kernel: &Kernel, layout_rows: &Samples<'_>) -> Result<Self> {
        let formula = kernel.formula().ok_or_else(|| Error::parameter("kernel", kernel, "built in"))?;
        Ok(Self {
            kernel: DotProductKernel::new(formula, layout_rows, Purpose::Training),
            given_kernel: kernel.clone(),
            by_weight_vector: matches!(kernel, Kernel::Linear),
        })
    }

    /// The cost of one value.
    pub fn cost(&self) -> f64 {
        self.kernel.cost()
    }

    pub fn prepare(&self, samples: Arc<Samples<'static>>) -> Result<Rows> {
        self.given_kernel.check_samples(&samples)?;
        let layout = KernelLayout::DotProduct(self.kernel.for_columns(&samples));
        let resident: ResidentSamples<'_> = layout.prepare(samples)?.into();
        let max_terms = self.kernel.max_terms(resident.sparse());
        Ok(Rows { layout, resident, max_terms, by_weight_vector: self.by_weight_vector })
    }
}

pub struct Rows {
    pub layout: KernelLayout,
    pub resident: ResidentSamples<'static>,
    /// The most terms of any row's dot products.
    pub max_terms: usize,
    by_weight_vector: bool,
}

impl Rows {
    pub fn lowest_safe_precision(&self) -> Precision {
        if self.by_weight_vector { Precision::Double } else { self.resident.lowest_safe_precision() }
    }

    /// Writes the square matrix of all the rows.
    pub fn block(&self, engine: &Engine, out: Values<'_>, stride: usize) -> Result<()> {
        let all = self.resident.all_indices();
        engine.block(self.operands(&self.resident, &self.resident), &all, &all, out, stride)
    }

    /// For each of `rows`, the sum over `columns` of coefficient times kernel value.
    pub fn product(
        &self,
        engine: &Engine,
        rows: &[u32],
        columns: Samples<'_>,
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let columns = ResidentSamples::from(self.layout.prepare(Arc::new(columns))?);
        let all_columns = columns.all_indices();
        if self.by_weight_vector {
            let features_of = |samples| {
                LinearMatrix(DirectMatrix::new(engine, self.operands(samples, samples), Precision::Double))
            };
            let weights = features_of(&columns).combine(&all_columns, coefficients);
            return Ok(features_of(&self.resident).project(rows, &weights));
        }
        let terms = ResidentExpansion::single_use(Expansion::vector(&all_columns, coefficients));
        engine.product(self.operands(&self.resident, &columns), rows, &terms, precision)
    }

    fn operands<'a>(
        &'a self,
        rows: &'a ResidentSamples<'a>,
        columns: &'a ResidentSamples<'a>,
    ) -> Operands<'a> {
        Operands { layout: &self.layout, rows, columns }
    }
}
