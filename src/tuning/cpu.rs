//! The CPU's speeds and cache sizes.

// Threads.

/// The work that takes about as long as waking a thread, some 30 microseconds.
pub const WORTH_SHARING: f64 = 2e6;
/// The work that repays entering a pool and leaving it again, which takes several wake-ups.
pub const WORTH_ENTERING_POOL: f64 = 4.0 * WORTH_SHARING;
/// Up to this much work, a few milliseconds, the caller gains by starting before the pool has woken.
pub const MAX_BRIEF_WORK: f64 = 100.0 * WORTH_SHARING;

// The cost of one kernel value.

/// Applying the kernel's formula to a dot product, which is mostly the exponential.
pub const FORMULA_COST: f64 = 10.0;
/// Each non-zero in the sparse micro-kernel, which looks up a line before it multiplies.
pub const SPARSE_TERM_COST: f64 = 2.5;
/// Reading a precomputed value, which often misses the cache.
pub const PRECOMPUTED_COST: f64 = 60.0;
/// A value that is computed alone, by a custom kernel or from differences. The first is only a guess.
pub const PAIRWISE_COST: f64 = 2000.0;
/// A float64 value costs this many float32 ones, because a register holds half as many.
pub const DOUBLE_FACTOR: f64 = 2.0;
/// A double-double value costs this many float32 ones: it is scalar, and each operation takes some twenty.
pub const DOUBLE_DOUBLE_FACTOR: f64 = 200.0;

// The cost of each value in a pass over memory.

/// Reading cached columns in order, four at a time.
pub const STREAM_COST: f64 = 8.0;
/// Reading rows once, with a float64 operation on each value.
pub const PASS_COST: f64 = 10.0;
/// Multiplying a row by a linear model's weights, which may be looked up feature by feature.
pub const WEIGHT_COST: f64 = 20.0;
/// Converting, packing or transposing into fresh memory.
pub const COPY_COST: f64 = 30.0;
/// Mirroring a large matrix, whose rows lie in different pages.
pub const MIRROR_COST: f64 = 50.0;
/// Reading at random, or testing with branches that cannot be predicted.
pub const GATHER_COST: f64 = 100.0;
/// Scanning a variable for the worst violators, in some seven passes over the second-level cache.
pub const SCAN_COST: f64 = 150.0;
/// Adding up a task's partial weight vector, which takes fresh memory, for each of its features.
pub const PARTIAL_SUM_COST: f64 = 50.0;

// The micro-kernels.

/// The rows that a micro-kernel takes at once, named as in BLIS. With four registers of columns, 24 of AVX-512's and
/// NEON's 32 registers hold sums. With two, 12 of AVX2's 16 do.
pub const MR: usize = 6;
/// A cache line, which is also the widest register.
pub const LINE_BYTES: usize = 64;
/// The width of a full panel: that of the widest micro-tile.
pub const PANEL_BYTES: usize = 4 * LINE_BYTES;
/// The rows that the sparse micro-kernel sums side by side, which hides the latency of each one's additions.
pub const UNROLL: usize = 3;
/// A sum of up to this many terms takes less time than adding up the lanes of a register does.
pub const FEW_COLUMNS: usize = 32;
/// Narrower samples gain little from integers, since the formula takes most of their time.
pub const MIN_INTEGER_FEATURES: usize = 32;
/// Rounding to integers only halves the dot products, and some rows must be scored again, so it needs more.
pub const MIN_FEATURES_TO_ROUND: usize = 48;
/// Up to this many features, training keeps a centred float32 copy. Longer rows are quick to convert, beside their
/// arithmetic.
pub const MAX_FEATURES_TO_COPY: usize = 128;
/// Up to this many features, a line of bytes for each of them fits in the first-level cache.
pub const FEW_FEATURES: usize = 512;
/// Clearing this many neighbouring slots of a scatter buffer takes as long as clearing one at random.
pub const SLOTS_PER_RANDOM_WRITE: usize = 16;
/// From this many features on, centring a row each time that training streams it takes a share of the time that shows.
pub const MANY_FEATURES_TO_CENTRE: usize = 48;

// The macro-kernel. A task is one thread's rows against all the panels.

/// The values in a dense task's rows: few enough to stay in the second-level cache.
pub const DENSE_TASK_VALUES: usize = 1 << 17;
/// Rows times outputs in a dense task, so that a register of sums for each stays in the first-level cache.
pub const DENSE_TASK_SUMS: usize = 384;
/// Fewer dense rows than this do not repay fetching each panel.
pub const MIN_DENSE_TASK_ROWS: usize = 24;
/// Rows times outputs in a sparse task. It is larger, because each task scatters each panel afresh.
pub const SPARSE_TASK_SUMS: usize = 2048;
/// Scattering a panel costs as much as some 40 rows, and this many repay it.
pub const MIN_SPARSE_TASK_ROWS: usize = 256;
/// So many groups of panels take at most some tens of milliseconds. After them a task looks for cancellation.
pub const GROUPS_BETWEEN_CHECKS: usize = 32;

// The rows that one thread takes at a time: enough to repay handing them out, and few enough to share evenly.

/// In a pass that only reads them.
pub const ROWS_PER_PASS_TASK: usize = 2048;
/// In a pass that copies them, or adds them up.
pub const ROWS_PER_COPY_TASK: usize = 1024;
/// In a pass over several scores for each.
pub const ROWS_PER_SCORE_TASK: usize = 256;
/// In a shard of the gradient, whose scan then stays in the second-level cache.
pub const ROWS_PER_SHARD: usize = 1 << 14;
/// A sum of rows is cut into at most this many parts, each with a vector of its own.
pub const MAX_PARTIAL_SUMS: usize = 32;

// Transposing goes tile by tile, so that the cache lines of both matrices stay in the first-level cache.

/// The rows of the result in a tile: a cache line of the source's float32 values.
pub const TRANSPOSE_ROWS: usize = 16;
/// The columns of the result in a tile.
pub const TRANSPOSE_COLUMNS: usize = 64;
/// The side of a tile in which a precomputed matrix is compared with its transpose.
pub const SYMMETRY_TILE: usize = 32;

// The cache of kernel columns.

/// The default budget leaves most of the memory to the data and to other programs. Its least is scikit-learn's.
pub const CACHE_SHARE_OF_MEMORY: f64 = 0.125;
pub const LEAST_DEFAULT_CACHE_BYTES: usize = 200 << 20;
/// Above this cost, a value is cheaper to keep in fresh memory than to compute again.
pub const WORTH_CACHING: f64 = 150.0;
/// Above this cost, it is cheaper to read from memory that many problems share.
pub const WORTH_REUSING: f64 = 60.0;
/// The cost of each cached value in a product, with its share of filling the cache.
pub const CACHED_VALUE_COST: f64 = 25.0;
/// The most rows for which columns are pinned. Half the default cache holds the support vectors' columns of so many.
pub const MAX_PINNED_ROWS: usize = 7000;
/// Missing columns are computed at least this many rows at a time, which repays packing them.
pub const MIN_BAND_ROWS: usize = 512;

// Temporary buffers.

/// Missing columns and outliers are computed this many values at a time: enough to share out, and only 8 MiB.
pub const BAND_VALUES: usize = 1 << 20;
/// A custom kernel is asked for about this many values at a time, in up to so many columns. They fill 2 MiB, so that an
/// interpreter's temporary arrays stay in cache, and its overhead is small beside them.
pub const CUSTOM_TILE_VALUES: usize = 1 << 18;
pub const CUSTOM_TILE_COLUMNS: usize = 1024;
/// The side of a Gram matrix's streamed tile, which then takes at most 32 MiB.
pub const GRAM_TILE: usize = 2048;
/// Kernel values are turned into Nyström features this many at a time, which take at most 32 MiB.
pub const NYSTROEM_BAND_VALUES: usize = 1 << 22;
/// Up to this many rows take less time than it takes to copy and pack a Nyström projection.
pub const FEW_NYSTROEM_ROWS: usize = 24;
/// The columns of a step of blocked Cholesky: enough for matrix products to run near their peak, and few enough that
/// a step takes under a tenth of a second with the most landmarks.
pub const CHOLESKY_BLOCK: usize = 64;

// Symmetric Gram matrices.

/// Above this cost, mirroring a value is quicker than computing it.
pub const WORTH_MIRRORING: f64 = 200.0;
/// The matrix is cut into about this many bands of columns. With `b` bands, `1 / b` of it is computed twice.
pub const MIRROR_BANDS: usize = 16;
/// Narrower bands do not repay streaming the rows past them.
pub const MIN_MIRROR_BAND: usize = 512;

// Prediction.

/// The scores in one batch: few enough to stay in the second-level cache.
pub const BATCH_SCORES: usize = 1 << 16;
/// The rows in one batch: few enough that every thread gets several batches.
pub const MAX_BATCH_ROWS: usize = 2048;
/// Fewer rows than this do not repay reading the support vectors.
pub const MIN_BATCH_ROWS: usize = 24;
/// Unless they would have more scores than this, whose memory the allocator would take afresh from the system each time.
pub const MAX_BATCH_SCORES: usize = 3 << 20;
