//! Solvers for the linear kernel. They work on the weight vector `w = Xᵀβ`, in time linear in the data, and bring the
//! decomposition loop a start that is close to the optimum.
//!
//! They see the samples through [`LinearFeatures`](crate::matrix::LinearFeatures), and never ask for a kernel value.

pub mod coordinate_descent;
pub mod ssnal;
