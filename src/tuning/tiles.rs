//! The shapes of the shaders' tiles. `shaders/tile.wgsl` says what their numbers mean.

use std::fmt;

/// How a workgroup's threads share a tile of kernel values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub threads_across: usize,
    pub threads_down: usize,
    /// One thread's rows and columns, in fours.
    pub row_quads: usize,
    pub column_quads: usize,
    /// The features of the rows that workgroup memory holds at a time, in fours. It divides the threads, and 32.
    pub slab_quads: usize,
    on_matrix_units: bool,
}

impl Tile {
    const fn new(threads: [usize; 2], quads: [usize; 2], slab_quads: usize) -> Self {
        let [threads_down, threads_across] = threads;
        let [row_quads, column_quads] = quads;
        Self { threads_across, threads_down, row_quads, column_quads, slab_quads, on_matrix_units: false }
    }

    const fn on_matrix_units(self) -> Self {
        Self { on_matrix_units: true, ..self }
    }

    /// The side of its cooperative matrices, if it has any.
    pub fn matrix_side(self) -> Option<usize> {
        self.on_matrix_units.then_some(2 * self.threads_across)
    }

    pub fn rows(self) -> usize {
        4 * self.row_quads * self.threads_down
    }

    pub fn columns(self) -> usize {
        4 * self.column_quads * self.threads_across
    }
}

/// The workgroup's rows and columns, a thread's, and the features of a slab, as in `128x64-8x8-slab32`.
impl fmt::Display for Tile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = if self.on_matrix_units { "matrix-" } else { "" };
        let (rows, columns) = (4 * self.row_quads, 4 * self.column_quads);
        write!(out, "{units}{}x{}-{rows}x{columns}-slab{}", self.rows(), self.columns(), 4 * self.slab_quads)
    }
}

/// The candidates in float32. No tile is the best on every device, so each device races them.
pub const SINGLE: [Tile; 6] = [
    // Eight by eight sums a thread need the fewest loads. These rows stay in workgroup memory up to 32 features.
    Tile::new([16, 8], [2, 2], 8),
    // Up to 16, which leaves room for more workgroups on a core, and fits WebGPU's baseline limits.
    Tile::new([16, 8], [2, 2], 4),
    // Up to 64, with half the rows so that they fit 32 KiB.
    Tile::new([8, 8], [2, 2], 16),
    // Long rows are loaded for each tile, and so half as often for twice the columns.
    Tile::new([16, 16], [2, 2], 8),
    // For GPUs with few registers.
    BASELINE,
    Tile::new([16, 16], [1, 1], 8),
];

/// The candidates on matrix units. Eight threads across make matrices of 16, as NVIDIA has, and four those of 8.
pub const MATRIX: [Tile; 4] = [
    Tile::new([8, 8], [2, 2], 16).on_matrix_units(),
    Tile::new([16, 8], [2, 2], 8).on_matrix_units(),
    Tile::new([16, 8], [2, 1], 8).on_matrix_units(),
    Tile::new([16, 4], [2, 1], 8).on_matrix_units(),
];

/// The candidates in float64, whose sums take two registers each.
pub const DOUBLE: [Tile; 3] =
    [Tile::new([16, 8], [1, 1], 4), Tile::new([16, 8], [2, 1], 4), Tile::new([8, 8], [1, 2], 16)];

/// A wide product keeps as many sums again as its tile, so the registers hold at most this many patches of 16 each.
pub const MAX_WIDE_PRODUCT_PATCHES: usize = 2;

/// For a device that has not been measured. It fits WebGPU's baseline limits, and its 32 sums fit any GPU's registers.
pub const BASELINE: Tile = Tile::new([8, 8], [2, 1], 8);
/// For samples so long that the memory budget holds only a few of them.
pub const FOUR_COLUMNS: Tile = Tile::new([16, 1], [1, 1], 4);
/// For sparse samples. Eight threads read one cache line of a feature's values, and eight columns a thread repay its
/// lookups. A wider tile's table would be mostly zeros.
pub const SPARSE: Tile = Tile::new([16, 8], [1, 2], 1);
