//! Arithmetic that knows nothing of SVMs.

pub mod double_double;
pub mod integer_dot;
pub mod linalg;
pub mod simd;
