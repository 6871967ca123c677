//! Solvers for the linear kernel, which work on the weight vector.

pub mod coordinate_descent;
pub mod ssnal;
