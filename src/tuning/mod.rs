//! Every number that depends on the machine: speeds, cache sizes, and the sizes of tiles and batches.
//!
//! None of them belongs to the mathematics. Costs are in multiply-adds of the dense float32 micro-kernel, of which
//! one thread does some 5e10 a second.

pub mod cluster;
pub mod cpu;
pub mod gpu;
pub mod input;
pub mod prediction;
pub mod solver;
#[cfg(feature = "gpu")]
pub mod tiles;
