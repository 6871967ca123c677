//! Reading files, and choosing how samples are stored.

/// Samples with a smaller share of non-zeros go to the sparse micro-kernel. A non-zero costs it two to three times
/// what a feature costs the dense one.
pub const MAX_SPARSE_DENSITY: f64 = 0.25;

/// Narrower samples stay dense: their rows are too short to repay the sparse micro-kernel's work on indices.
pub const MIN_SPARSE_FEATURES: usize = 16;

/// A table over this many features fits in the first-level cache, so renumbering them would only add a search.
pub const MIN_INDEXED_FEATURES: usize = 1 << 12;

/// A file is read this much at a time: enough for all the threads, and little beside the data that it holds. It is
/// a multiple of the size of every element of an array.
pub const READ_BYTES: usize = 8 << 20;

/// A thread parses this much text at a time, so that one read gives each of many threads a few pieces.
pub const PIECE_BYTES: usize = 128 << 10;

/// Parsing a byte of text takes as long as this many multiply-adds. It decides whether threads are woken.
pub const PARSE_WORK_PER_BYTE: f64 = 200.0;
