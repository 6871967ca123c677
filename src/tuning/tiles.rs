//! The shapes of the shaders' tiles. `shaders/tile.wgsl` says what their numbers mean.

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
}

impl Tile {
    const fn new(threads: [usize; 2], quads: [usize; 2], slab_quads: usize) -> Self {
        let [threads_down, threads_across] = threads;
        let [row_quads, column_quads] = quads;
        Self { threads_across, threads_down, row_quads, column_quads, slab_quads }
    }

    pub fn rows(self) -> usize {
        4 * self.row_quads * self.threads_down
    }

    pub fn columns(self) -> usize {
        4 * self.column_quads * self.threads_across
    }
}

/// For a device that has not been measured. It fits WebGPU's baseline limits, and its 32 sums fit any GPU's registers.
pub const BASELINE: Tile = Tile::new([8, 8], [2, 1], 8);
/// For samples so long that the memory budget holds only a few of them.
pub const FOUR_COLUMNS: Tile = Tile::new([16, 1], [1, 1], 4);
/// For sparse samples. Eight threads read one cache line of a feature's values, and eight columns a thread repay its
/// lookups. A wider tile's table would be mostly zeros.
pub const SPARSE: Tile = Tile::new([16, 8], [1, 2], 1);
