//! Arithmetic that knows nothing of SVMs.

pub mod double_double;
pub mod linalg;
pub mod simd;
