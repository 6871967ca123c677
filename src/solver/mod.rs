//! Solves a dual QP. It knows no task, no device and no kernel formula, only a
//! [`KernelMatrix`](crate::matrix::KernelMatrix).
//!
//! | Module | Job |
//! |---|---|
//! | `problem`, `solution`, `optimality`, `feasibility` | The QP, an answer to it, and the KKT conditions |
//! | `method` | The entry point, which chooses how to start |
//! | `decomposition` | The outer loop: select, solve, update, shrink, certify |
//! | `standard`, `crammer_singer` | The two forms of QP that the loop can solve, and shortcuts for small problems |
//! | `shrinking` | The rule by which every method sets variables aside |
//! | `active_set` | The Newton step that both take within a block |
//! | `kernel_sums`, `certificate` | `Kβ` with its error bounds, and the judge of `converged` |
//! | `timeline` | Which of a solve's time is serial |
//! | `linear`, `interior_point` | Methods that bring the loop a start near the optimum |

mod active_set;
mod certificate;
pub(crate) mod crammer_singer;
mod decomposition;
mod duplicates;
mod feasibility;
mod interior_point;
mod kernel_sums;
mod linear;
mod method;
mod monitor;
mod optimality;
mod problem;
mod shrinking;
mod solution;
mod standard;
mod status;
#[cfg(test)]
mod tests;
mod timeline;

pub use method::Solver;
pub(crate) use monitor::{Limits, Monitor};
pub use monitor::{Observer, Progress};
pub(crate) use problem::{Problem, Unit, Variable};
pub(crate) use solution::{Point, Solution, SolverStats};
pub(crate) use status::Failure;
pub use status::Status;
