//! Computes kernel values, on the CPU or a GPU.
//!
//! From the lowest layer to the highest:
//!
//! 1. A [`KernelLayout`] says how a kernel's values are computed, and turns samples into
//!    [`PreparedSamples`](prepared::PreparedSamples). `rounding` says which arithmetic each row needs.
//! 2. `cpu`, `gpu` and `pairwise` each compute *blocks* `K(rows, columns)` and *products* `K(rows, columns) Cᵀ`,
//!    where the coefficients `C` are an [`Expansion`]. The first two define caches for their packed operands.
//! 3. [`ResidentSamples`] and [`ResidentExpansion`] keep those caches beside their operands. An [`Engine`] sends
//!    each block and product to a device.
//! 4. Training reaches the engine through [`TrainingSet`], and prediction through [`Evaluator`].
//! 5. `cluster` trains on rows that stay on other machines, each of which has an engine of its own.
//!
//! A *cost* is that of one value and *work* that of many, both in multiply-adds: see [`crate::tuning`].

mod centre;
pub(crate) mod cluster;
mod cpu;
mod custom;
mod device;
mod dot_product;
mod engine;
mod evaluator;
mod expansion;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod gpu_job;
mod integers;
mod layout;
mod on_gpus;
mod outliers;
mod pairwise;
mod precise;
mod prepared;
mod resident;
mod rounding;
mod spot_check;
mod training;

pub use device::{Adapter, AdapterKind, Candidate, Compute, Cpu, Device, DeviceUsed, Usage, cpu};
pub(crate) use dot_product::Purpose;
pub(crate) use engine::Engine;
pub(crate) use evaluator::{Evaluator, Need};
pub(crate) use expansion::{Expansion, Part};
pub(crate) use gpu::CoefficientCache;
pub use gpu::{adapters, candidates};
pub(crate) use gpu_job::GpuJob;
pub(crate) use layout::KernelLayout;
pub(crate) use resident::{Operands, ResidentExpansion, ResidentSamples};
pub(crate) use training::{LandmarkMatrix, LandmarkSet, TrainingSet, default_cache_bytes};
