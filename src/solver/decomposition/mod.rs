//! Block decomposition (Osuna and others, 1997; Joachims, 1999), for any QP that is [`Decomposable`].

mod decomposable;
mod driver;
mod refinement;
mod schedule;
mod shrunk_rows;
mod stall;

pub use decomposable::{Assessment, BlockLimits, BlockOutcome, Decomposable, NextRound};
pub use driver::solve;
pub use refinement::typical_error;
