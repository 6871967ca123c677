//! Arithmetic that knows nothing of SVMs.

pub mod arithmetic;
pub mod double_double;
pub mod exp2;
pub mod integer_dot;
pub mod linalg;
pub mod simd;
