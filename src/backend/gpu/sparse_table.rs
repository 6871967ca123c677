//! Sparse columns as `sparse.wgsl` reads them: for each tile, a dense table over only the features that it uses.
//!
//! A *line* holds one feature's value in each of a tile's columns. A tile's *directory* is a bitmap of the features that
//! have lines, with their running count, so a lookup is one load and a count of bits.

use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::threads;
use crate::tuning::cpu::GATHER_COST;

/// A `ColumnElement` of `sparse.wgsl`: four values of a line, or an [`Entry`].
type Element = [u32; 4];

const FEATURES_PER_ENTRY: usize = u32::BITS as usize;

/// A part of a directory.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// A bit for each feature that has a line, the highest for the first.
    bits: u32,
    /// The tile's lines for these features and all earlier ones.
    n_lines: u32,
}

/// One tile's table.
struct Table {
    directory: Vec<Entry>,
    lines: Vec<Element>,
}

/// The last entry is empty. The marker that ends a row looks it up.
fn directory_len(kernel: &DotProductKernel) -> usize {
    kernel.n_features().div_ceil(FEATURES_PER_ENTRY) + 1
}

/// The most that a tile of this width takes, if its columns have so many non-zeros in all.
pub fn max_tile_bytes(kernel: &DotProductKernel, width: usize, non_zeros: usize) -> usize {
    let n_lines = 1 + non_zeros.min(kernel.n_features());
    directory_len(kernel) * size_of::<Element>() + n_lines * width * size_of::<f32>()
}

/// The most that these columns take, in tiles of this width.
pub fn max_bytes(kernel: &DotProductKernel, width: usize, columns: RowSubset<'_>) -> usize {
    let non_zeros = |tile: &[u32]| tile.iter().map(|&column| columns.prepared.sparse_len(column)).sum();
    columns.indices.chunks(width).map(|tile| max_tile_bytes(kernel, width, non_zeros(tile))).sum()
}

/// A line of zeros, then each tile's directory, and then each tile's lines.
pub fn pack(kernel: &DotProductKernel, width: usize, columns: RowSubset<'_>, n_threads: usize) -> Vec<u32> {
    let tiles: Vec<&[u32]> = columns.indices.chunks(width).collect();
    let work = GATHER_COST * kernel.mean_terms * columns.len() as f64;
    let by_thread = threads::map_apart(tiles.chunks(tiles.len().div_ceil(n_threads)), work, |tiles| {
        tiles.iter().map(|tile| Table::new(kernel, width, columns.prepared.subset(tile))).collect::<Vec<_>>()
    });
    let tables = || by_thread.iter().flatten();

    let line_len = width / 4;
    let mut first_line = line_len + tiles.len() * directory_len(kernel);
    let mut elements =
        Vec::with_capacity(first_line + tables().map(|table| table.lines.len()).sum::<usize>());
    elements.resize(line_len, Element::default());
    for table in tables() {
        let end_of_lines = |entry: &Entry| first_line + entry.n_lines as usize * line_len;
        elements.extend(table.directory.iter().map(|entry| [entry.bits, end_of_lines(entry) as u32, 0, 0]));
        first_line += table.lines.len();
    }
    for table in tables() {
        elements.extend_from_slice(&table.lines);
    }
    elements.into_flattened()
}

impl Table {
    fn new(kernel: &DotProductKernel, width: usize, columns: RowSubset<'_>) -> Self {
        let mut directory = vec![Entry::default(); directory_len(kernel)];
        for &column in columns.indices {
            let (features, _) = columns.prepared.sparse_row(column);
            for &feature in features {
                directory[feature as usize / FEATURES_PER_ENTRY].bits |= (1 << 31) >> (feature % u32::BITS);
            }
        }
        let mut n_lines = 0;
        for entry in &mut directory {
            n_lines += entry.bits.count_ones();
            entry.n_lines = n_lines;
        }

        let mut lines = vec![Element::default(); n_lines as usize * width / 4];
        let words = lines.as_flattened_mut();
        for (lane, &column) in columns.indices.iter().enumerate() {
            let (features, values) = columns.prepared.sparse_row(column);
            for (&feature, &value) in features.iter().zip(values) {
                let entry = directory[feature as usize / FEATURES_PER_ENTRY];
                let bits_from_here = entry.bits << (feature % u32::BITS);
                let line = entry.n_lines - bits_from_here.count_ones();
                words[line as usize * width + lane] = (value as f32).to_bits();
            }
        }
        Self { directory, lines }
    }
}
