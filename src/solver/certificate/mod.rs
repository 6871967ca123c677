//! The one judge of `converged`, for every solver and task.
//!
//! It takes the variables as the model will hold them, and the solver's kernel sums with their error bounds.
//!
//! 1. The variables must be within their bounds, and each group must have its sum.
//! 2. The rows that could hold an extreme gradient are computed again from those variables, in float64 or, where
//!    that is too coarse, in double-double arithmetic. So are a few others, at random.
//! 3. Each fresh sum must be within the old one's bound. If one is not, no bound is believed, and every row is
//!    computed again.
//! 4. The KKT gap, with every gradient at the worse end of its bound, must be at most the tolerance.

mod candidate;
mod extremes;
mod judge;
mod recomputation;
mod symmetric;

pub use candidate::{Candidate, Entry, Verdict};
pub use judge::Certificate;
