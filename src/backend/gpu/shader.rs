//! The family of shaders, and how each is put together from the files in `shaders/`.

use crate::backend::dot_product::{DOT_CHUNK, DotProductKernel};
use crate::kernel::Formula;
use crate::tuning::gpu::dispatch::{FORMULA_COST, SPARSE_TERM_COST};
use crate::tuning::tiles::Tile;

/// The most outputs whose sums a thread keeps beside its tile.
const MAX_OUTPUTS_IN_REGISTERS: usize = 4;

/// A shader's entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Stores the kernel values.
    Block,
    /// Sums them into a few outputs, in registers.
    Product,
    /// Sums them into as many outputs as a tile has columns, through workgroup memory.
    WideProduct,
}

impl Stage {
    pub fn for_outputs(n_outputs: usize) -> Self {
        match n_outputs {
            0 => Self::Block,
            1..=MAX_OUTPUTS_IN_REGISTERS => Self::Product,
            _ => Self::WideProduct,
        }
    }

    /// The name of the function, of its file and of its label on the GPU.
    pub fn name(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Product => "product",
            Self::WideProduct => "wide_product",
        }
    }
}

/// How a shader computes dot products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DotProducts {
    /// `in_chunks` is for more than [`DOT_CHUNK`] features.
    Dense {
        in_chunks: bool,
    },
    Sparse,
}

/// The part of a [`Formula`] that is compiled into a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FormulaKind {
    Polynomial { degree: u32 },
    Rbf,
    Sigmoid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub stage: Stage,
    /// The outputs that it has room for. A block has none.
    pub max_outputs: usize,
    pub formula: FormulaKind,
    pub dot_products: DotProducts,
    pub tile: Tile,
}

impl Shader {
    /// The shader for a block, or for as many of a product's outputs as the tile allows.
    pub fn new(kernel: &DotProductKernel, n_outputs: usize, tile: Tile) -> Self {
        let n_outputs = n_outputs.min(tile.columns());
        let stage = Stage::for_outputs(n_outputs);
        let max_outputs = match stage {
            Stage::Block => 0,
            Stage::Product => n_outputs.next_power_of_two(),
            Stage::WideProduct => tile.columns(),
        };
        let formula = match kernel.formula {
            Formula::Polynomial { degree, .. } => FormulaKind::Polynomial { degree },
            Formula::Rbf { .. } => FormulaKind::Rbf,
            Formula::Sigmoid { .. } => FormulaKind::Sigmoid,
        };
        let dot_products = if kernel.is_dense() {
            DotProducts::Dense { in_chunks: kernel.n_features() > DOT_CHUNK }
        } else {
            DotProducts::Sparse
        };
        Self { stage, max_outputs, formula, dot_products, tile }
    }

    /// The cost of one value, if no row has more than so many terms.
    pub fn cost(self, row_terms: usize) -> usize {
        let dot_cost = match self.dot_products {
            DotProducts::Dense { .. } => row_terms,
            DotProducts::Sparse => SPARSE_TERM_COST * row_terms,
        };
        dot_cost + FORMULA_COST + self.max_outputs
    }

    /// The most loop iterations that a thread spends on the dot products of one tile.
    pub fn dot_iterations(self, row_terms: usize) -> usize {
        let Tile { threads_across, row_quads, slab_quads, .. } = self.tile;
        match self.dot_products {
            DotProducts::Dense { .. } => {
                // Each loop counts once more, for the test that ends it.
                let of_loading = 1 + (row_quads * slab_quads).div_ceil(threads_across);
                let of_adding = 1 + slab_quads;
                row_terms.div_ceil(4 * slab_quads) * (2 + of_loading + of_adding)
            }
            DotProducts::Sparse => row_quads * (1 + row_terms),
        }
    }

    /// The WGSL.
    pub fn source(self) -> String {
        let dot_products = match self.dot_products {
            DotProducts::Dense { .. } => include_str!("../../../shaders/dense.wgsl"),
            DotProducts::Sparse => include_str!("../../../shaders/sparse.wgsl"),
        };
        let entry_point = match self.stage {
            Stage::Block => include_str!("../../../shaders/block.wgsl"),
            Stage::Product => include_str!("../../../shaders/product.wgsl"),
            Stage::WideProduct => include_str!("../../../shaders/wide_product.wgsl"),
        };
        let tile = include_str!("../../../shaders/tile.wgsl");
        let formula = include_str!("../../../shaders/formula.wgsl");
        let precision = include_str!("../../../shaders/single.wgsl");
        [&self.constants(), tile, formula, precision, dot_products, entry_point].join("\n")
    }

    fn constants(self) -> String {
        let Tile { threads_across, threads_down, row_quads, column_quads, slab_quads } = self.tile;
        let (formula, degree) = match self.formula {
            FormulaKind::Polynomial { degree } => ("POLYNOMIAL", degree),
            FormulaKind::Rbf => ("RBF", 0),
            FormulaKind::Sigmoid => ("SIGMOID", 0),
        };
        let outputs = self.max_outputs;
        let in_chunks = self.dot_products == DotProducts::Dense { in_chunks: true };
        format!(
            "const THREADS_ACROSS = {threads_across}u;\n\
             const THREADS_DOWN = {threads_down}u;\n\
             const ROW_QUADS = {row_quads}u;\n\
             const COLUMN_QUADS = {column_quads}u;\n\
             const SLAB_QUADS = {slab_quads}u;\n\
             const IN_CHUNKS = {in_chunks};\n\
             const OUTPUTS = {outputs}u;\n\
             const FORMULA = {formula};\n\
             const DEGREE = {degree}u;\n"
        )
    }
}
