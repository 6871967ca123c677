//! The family of shaders, and how each is put together from the files in `shaders/`.

use std::fmt;

use super::samples::Encoding;
use crate::backend::dot_product::DOT_CHUNK;
use crate::kernel::{Finish, Term};
use crate::numeric::simd::Precision;
use crate::tuning::gpu::dispatch::{FORMULA_COST, SPARSE_TERM_COST};
use crate::tuning::tiles::Tile;

const TILE: &str = include_str!("../../../shaders/tile.wgsl");
const FORMULA: &str = include_str!("../../../shaders/formula.wgsl");
const SINGLE: &str = include_str!("../../../shaders/single.wgsl");
const DOUBLE: &str = include_str!("../../../shaders/double.wgsl");
const DENSE: &str = include_str!("../../../shaders/dense.wgsl");
const MATRIX: &str = include_str!("../../../shaders/matrix.wgsl");
const SPARSE: &str = include_str!("../../../shaders/sparse.wgsl");
const BLOCK: &str = include_str!("../../../shaders/block.wgsl");
const PRODUCT: &str = include_str!("../../../shaders/product.wgsl");
const WIDE_PRODUCT: &str = include_str!("../../../shaders/wide_product.wgsl");

/// The files of the shaders that race. A change to any of them calls for a new race.
pub const FILES: [&str; 7] = [TILE, FORMULA, SINGLE, DOUBLE, DENSE, MATRIX, PRODUCT];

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
    /// `in_chunks` is for more than [`DOT_CHUNK`] features in float32.
    Dense {
        in_chunks: bool,
    },
    Sparse,
}

/// The part of a kernel that is compiled into a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FormulaKind {
    pub term: Term,
    pub finish: Finish,
    pub degree: u32,
}

impl FormulaKind {
    /// The names that its functions have in `formula.wgsl`, after `add_` and `finish_`.
    fn names(self) -> [String; 2] {
        let term = match self.term {
            Term::HarmonicMean => "harmonic_mean".into(),
            term => format!("{term:?}").to_lowercase(),
        };
        [term, format!("{:?}", self.finish).to_lowercase()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub stage: Stage,
    /// The outputs that it has room for. A block has none.
    pub max_outputs: usize,
    pub precision: Precision,
    pub formula: FormulaKind,
    pub dot_products: DotProducts,
    pub tile: Tile,
}

/// A shader that has been chosen for a device.
#[derive(Clone, Copy)]
pub struct Choice {
    pub shader: Shader,
    /// The most work of one dispatch.
    pub dispatch_work: f64,
}

impl Shader {
    /// The shader for a block, or for as many of a product's outputs as the tile allows.
    pub fn new(encoding: Encoding<'_>, n_outputs: usize, tile: Tile) -> Self {
        let Encoding { kernel, precision } = encoding;
        let n_outputs = n_outputs.min(tile.columns());
        let stage = Stage::for_outputs(n_outputs);
        let max_outputs = match stage {
            Stage::Block => 0,
            Stage::Product => n_outputs.next_power_of_two(),
            Stage::WideProduct => tile.columns(),
        };
        let formula = FormulaKind {
            term: kernel.term(),
            finish: kernel.formula.finish,
            degree: kernel.formula.constants.degree,
        };
        let dot_products = if kernel.is_dense() {
            DotProducts::Dense {
                in_chunks: precision == Precision::Single && kernel.n_features() > DOT_CHUNK,
            }
        } else {
            DotProducts::Sparse
        };
        Self { stage, max_outputs, precision, formula, dot_products, tile }
    }

    /// The cost of one value, if no row has more than so many terms.
    pub fn cost(self, row_terms: usize) -> usize {
        let dot_cost = match self.dot_products {
            DotProducts::Dense { .. } => row_terms,
            DotProducts::Sparse => SPARSE_TERM_COST * row_terms,
        };
        dot_cost * self.formula.term.cost() + FORMULA_COST + self.max_outputs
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
        let precision = match self.precision {
            Precision::Single => SINGLE,
            Precision::Double => DOUBLE,
        };
        let dot_products = match self.dot_products {
            DotProducts::Dense { .. } if self.tile.matrix_side().is_some() => MATRIX,
            DotProducts::Dense { .. } => DENSE,
            DotProducts::Sparse => SPARSE,
        };
        let entry_point = match self.stage {
            Stage::Block => BLOCK,
            Stage::Product => PRODUCT,
            Stage::WideProduct => WIDE_PRODUCT,
        };
        [&(self.extensions() + &self.constants()), TILE, FORMULA, precision, dot_products, entry_point]
            .join("\n")
    }

    /// What it needs beyond WebGPU's baseline. That must come first.
    fn extensions(self) -> String {
        match (self.tile.matrix_side(), self.precision) {
            (Some(side), _) => format!(
                "enable f16, wgpu_cooperative_matrix;\n\
                 alias RowParts = coop_mat{side}x{side}<f16, A>;\n\
                 alias ColumnParts = coop_mat{side}x{side}<f16, B>;\n\
                 alias Sums = coop_mat{side}x{side}<f32, C>;\n\
                 const SIDE = {side}u;\n"
            ),
            (None, Precision::Double) => "enable wgpu_f64;\n".into(),
            (None, Precision::Single) => String::new(),
        }
    }

    fn constants(self) -> String {
        let Tile { threads_across, threads_down, row_quads, column_quads, slab_quads, .. } = self.tile;
        let [term, finish] = self.formula.names();
        let is_of_distance = self.formula.finish.is_of_distance();
        let degree = self.formula.degree;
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
             const IS_OF_DISTANCE = {is_of_distance};\n\
             const DEGREE = {degree}u;\n\
             fn add_term(a: vec4<Real>, b: vec4<Real>, sums: vec4<Real>) -> vec4<Real> {{\n\
                 return add_{term}(a, b, sums);\n\
             }}\n\
             fn finish(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {{\n\
                 return finish_{finish}(sums, rows, column);\n\
             }}\n"
        )
    }
}

/// A name that no other shader has, such as `product1-rbf-dense-float32-128x64-8x8-slab32`.
impl fmt::Display for Shader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outputs = if self.stage == Stage::Product { self.max_outputs.to_string() } else { String::new() };
        let [term, finish] = self.formula.names();
        let formula = match (self.formula.term, self.formula.finish) {
            (Term::Product, Finish::Exponential) => "rbf".into(),
            (Term::Product, Finish::Power) => format!("polynomial{}", self.formula.degree),
            (Term::Product, _) => finish,
            _ => format!("{term}-{finish}"),
        };
        let dot_products = match self.dot_products {
            DotProducts::Dense { in_chunks: false } => "dense",
            DotProducts::Dense { in_chunks: true } => "dense-chunks",
            DotProducts::Sparse => "sparse",
        };
        let bits = 8 * self.precision.bytes();
        write!(out, "{}{outputs}-{formula}-{dot_products}-float{bits}-{}", self.stage.name(), self.tile)
    }
}
