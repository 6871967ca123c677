//! The batches of a brief prediction, and the costs of preparing a fit or a model.

/// A brief prediction has this many batches for each thread, so that a thread that wakes late delays little.
pub const BRIEF_BATCHES_PER_THREAD: usize = 4;
/// It is not cut into batches of fewer rows than this, since each batch has a fixed cost.
pub const FEWEST_BRIEF_BATCH_ROWS: usize = 100;

/// Up to this many one-vs-one machines share one dense matrix of coefficients. A third of it is then zeros,
/// which costs less than a product for each class.
pub const MOST_MACHINES_IN_ONE_PART: usize = 3;

/// The work of preparing one stored value of the support vectors, in the units of `threads::run`.
pub const PREPARATION_WORK_PER_VALUE: f64 = 30.0;
/// The same for the training samples, which are also scaled, and searched for duplicates.
pub const TRAINING_PREPARATION_WORK_PER_VALUE: f64 = 100.0;

/// So many weights are quick to compute and to apply, however few the support vectors.
pub const FEW_WEIGHTS: usize = 1 << 18;

/// A fit checks that its model is no constant. It first predicts so few rows that they cost next to nothing, and usually
/// sees two classes in them.
pub const FIRST_DIAGNOSIS_ROWS: usize = 24;
/// It then predicts this many at a time, which is efficient and still lets it stop early.
pub const DIAGNOSIS_BATCH_ROWS: usize = 4096;
