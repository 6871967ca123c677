//! The training matrix that computes every value that it is asked for.

use crate::backend::cpu::PanelCache;
use crate::backend::engine::Engine;
use crate::backend::expansion::Expansion;
use crate::backend::layout::KernelLayout;
use crate::backend::precise;
use crate::backend::resident::{Operands, ResidentExpansion};
use crate::data::Row;
use crate::error::Result;
use crate::matrix::{KernelMatrix, KernelRows, LONGEST_DOUBLE_SUM, Rounding};
use crate::numeric::simd::{Precision, Values};

/// The other training matrices wrap this one.
#[derive(Clone, Copy)]
pub struct DirectMatrix<'a> {
    engine: &'a Engine,
    /// Its rows and columns are the same samples.
    operands: Operands<'a>,
    lowest_safe_precision: Precision,
}

impl<'a> DirectMatrix<'a> {
    pub fn new(engine: &'a Engine, operands: Operands<'a>, lowest_safe_precision: Precision) -> Self {
        Self { engine, operands, lowest_safe_precision }
    }

    /// Writes `K(rows, columns)`, with rows `stride` apart.
    pub fn rectangle(&self, rows: &[u32], columns: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.engine.block(self.operands, rows, columns, out, stride)
    }

    /// Counts values that were computed without the engine.
    pub fn record_values(&self, n_rows: usize, n_columns: usize, precision: Precision) {
        self.engine.record_values(n_rows, n_columns, precision);
    }

    /// A sample as dot products read it. In the sparse format its features are renumbered.
    #[inline(always)]
    pub fn row(&self, sample: u32) -> Row<'a> {
        let prepared = &self.operands.rows.prepared;
        match self.operands.layout {
            KernelLayout::DotProduct(kernel) if !kernel.is_dense() => {
                let (features, values) = prepared.sparse_row(sample);
                Row::Sparse(features, values)
            }
            _ => prepared.samples.row(sample as usize),
        }
    }

    /// The features that [`Self::row`] can have, or zero if the kernel takes no dot products.
    pub fn n_features(&self) -> usize {
        match self.operands.layout {
            KernelLayout::DotProduct(kernel) => kernel.n_features(),
            KernelLayout::Pairwise(_) => 0,
        }
    }
}

/// Some columns, and their panels.
struct PackedColumns<'a> {
    matrix: DirectMatrix<'a>,
    columns: &'a [u32],
    panels: PanelCache,
}

impl KernelRows for PackedColumns<'_> {
    fn write(&self, rows: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        let DirectMatrix { engine, operands, .. } = self.matrix;
        engine.block_with_panels(operands, rows, (self.columns, &self.panels), out, stride)
    }
}

impl KernelMatrix for DirectMatrix<'_> {
    fn at_columns<'m>(&'m self, columns: &'m [u32]) -> Option<Box<dyn KernelRows + 'm>> {
        // Sparse columns are scattered afresh for each call.
        let is_sparse =
            matches!(self.operands.layout, KernelLayout::DotProduct(kernel) if !kernel.is_dense());
        if self.engine.has_gpu() || (is_sparse && columns.len() > LONGEST_DOUBLE_SUM) {
            return None;
        }
        Some(Box::new(PackedColumns { matrix: *self, columns, panels: PanelCache::default() }))
    }

    fn falls_with_distance(&self) -> bool {
        self.operands.layout.is_of_distance()
    }

    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.rectangle(samples, samples, out, stride)
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let terms = ResidentExpansion::single_use(Expansion::vector(columns, coefficients));
        self.engine.product(self.operands, rows, &terms, precision)
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        self.record_values(rows.len(), columns.len(), Precision::Double);
        precise::product(self.operands.layout, &self.operands.rows.samples, rows, columns, coefficients)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.engine.distrust_gpu()
    }

    fn rows_per_task(&self) -> Option<usize> {
        self.engine.rows_per_task()
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.lowest_safe_precision
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.operands.rows.rounding[sample as usize]
    }

    fn cost(&self) -> f64 {
        self.operands.layout.cost()
    }
}
