//! Crammer and Singer's QP (2001), as the decomposition loop sees it. A member is a sample, with a variable for each
//! class. Those add up to zero, and each has an upper bound only: `C` for the sample's own class, and otherwise zero.

mod block;
mod qp;
mod sample;

pub use super::problem::CrammerSingerProblem;
pub use qp::solve;
