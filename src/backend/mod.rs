//! Computes kernel values, on the CPU or a GPU.
//!
//! A [`KernelLayout`] says how samples are laid out for a kernel, and turns them into [`PreparedSamples`]s. An [`Engine`]
//! computes blocks and products of two operands on the chosen device. Training reaches it through
//! [`TrainingSet`], and prediction through [`Evaluator`].

mod cache;
mod cpu;
mod device;
mod engine;
mod evaluator;
mod expansion;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod layout;
mod linear;
mod outliers;
mod pairwise;
mod precise;
mod rounding;
mod spot_check;
mod training;

pub use device::{Adapter, AdapterKind, Compute, Cpu, Device, DeviceUsed, Usage, adapters, cpu};
pub(crate) use engine::Engine;
pub(crate) use evaluator::Evaluator;
pub(crate) use expansion::{Expansion, Part};
pub(crate) use layout::{KernelLayout, PreparedSamples, RowSubset};
pub(crate) use training::TrainingSet;
