//! Crammer and Singer's problem.

mod block;
mod solve;

pub use super::problem::CrammerSingerProblem;
pub use solve::solve;
