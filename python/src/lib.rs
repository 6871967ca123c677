//! The native module of the Python package. It converts types, and leaves the logic to the library.

mod callable;
mod cluster;
mod convert;
mod fit;
mod gram;
mod interrupt;
mod model;
mod operator;
mod settings;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::{
        cluster::{Worker, fit_on_cluster},
        fit::{Learner, fit, paths, search},
        gram::{devices, gram, gram_product, nystroem, nystroem_features},
        model::{Model, from_bytes, load},
        operator::Operator,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
