//! The training samples as a [`KernelMatrix`], of whichever kind is quickest for them.

mod budget;
mod cached;
mod column_cache;
mod column_store;
mod direct;
mod gpu_matrix;
mod gpu_shards;
mod landmark_matrix;
mod landmarks;
mod linear;
mod precomputed;
mod stored;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use budget::default_cache_bytes;
use cached::CachedMatrix;
pub(super) use direct::DirectMatrix;
use gpu_matrix::GpuMatrix;
pub(super) use gpu_shards::GpuShards;
pub(crate) use landmark_matrix::LandmarkMatrix;
pub(crate) use landmarks::LandmarkSet;
pub(super) use linear::LinearMatrix;
use precomputed::PrecomputedMatrix;
use stored::StoredMatrix;

use super::device::{Compute, Device};
use super::dot_product::Purpose;
use super::engine::Engine;
use super::gpu_job::GpuJob;
use super::layout::KernelLayout;
use super::resident::{Operands, ResidentSamples};
use super::rounding::Method;
use crate::data::{Samples, first_copies};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::matrix::{KernelMatrix, LARGEST_SINGLE_SCALE};
use crate::numeric::simd::Precision;
use crate::tuning::cpu::{WORTH_CACHING, WORTH_REUSING};
use crate::tuning::gpu::MAX_LINEAR_ROWS;

/// What all the problems of a fit share.
pub(crate) struct TrainingSet<'a> {
    pub engine: Engine,
    /// For the work that never goes to a GPU.
    cpu_engine: Engine,
    layout: KernelLayout,
    resident: ResidentSamples<'a>,
    lowest_safe_precision: Precision,
    /// Whether products go through the linear kernel's weight vector, and need no kernel values.
    by_weight_vector: bool,
    /// That of a precomputed matrix, and otherwise infinite.
    asymmetry: f64,
}

impl<'a> TrainingSet<'a> {
    /// `kernel` must be resolved.
    pub fn new(kernel: &Kernel, samples: Samples<'a>, compute: &Compute) -> Result<Self> {
        let n_rows = samples.n_rows();
        let (layout, mut prepared) = KernelLayout::new(kernel, Arc::new(samples), Purpose::Training)?;
        let asymmetry = match kernel {
            Kernel::Precomputed => precomputed::check(&prepared.samples, &prepared.rounding)?,
            _ => f64::INFINITY,
        };
        let is_small_on_gpu = compute.device_or_default()? == Device::Gpu && n_rows <= MAX_LINEAR_ROWS;
        let by_weight_vector = matches!(kernel, Kernel::Linear) && !is_small_on_gpu;
        let lowest_safe_precision =
            if by_weight_vector { Precision::Double } else { prepared.lowest_safe_precision() };
        let gpu_job = match lowest_safe_precision {
            Precision::Single => GpuJob::new(&layout, (n_rows as f64).powi(2) / 2.0),
            Precision::Double => GpuJob::default(),
        };
        let engine = Engine::new(compute, gpu_job)?;
        if let (KernelLayout::DotProduct(kernel), Precision::Single) = (&layout, lowest_safe_precision)
            && !engine.has_gpu()
        {
            prepared.copy_for_training(kernel);
        }
        Ok(Self {
            cpu_engine: engine.without_gpus(),
            engine,
            layout,
            resident: prepared.into(),
            lowest_safe_precision,
            by_weight_vector,
            asymmetry,
        })
    }

    pub fn samples(&self) -> &Samples<'a> {
        &self.resident.samples
    }

    pub fn into_samples(self) -> Samples<'a> {
        Arc::unwrap_or_clone(self.resident.prepared.samples)
    }

    /// The work of the whole matrix, as a rough size of a fit.
    pub fn work(&self) -> f64 {
        (self.samples().n_rows() as f64).powi(2) * self.layout.cost()
    }

    /// A matrix that may keep `cache_bytes` of kernel values. One that `is_reused` serves many problems over the same
    /// rows.
    pub fn matrix(&self, cache_bytes: usize, is_reused: bool) -> Box<dyn KernelMatrix + '_> {
        let direct = self.direct();
        let min_cost_to_cache = if is_reused { WORTH_REUSING } else { WORTH_CACHING };
        let asymmetry = self.asymmetry;
        let may_transpose = asymmetry <= precomputed::MOST_ASYMMETRY_TO_TRANSPOSE;
        if self.by_weight_vector {
            Box::new(LinearMatrix(direct))
        } else if may_transpose && let Some(values) = self.samples().dense_values::<f32>() {
            Box::new(PrecomputedMatrix { direct, values, asymmetry })
        } else if may_transpose && let Some(values) = self.samples().dense_values::<f64>() {
            Box::new(PrecomputedMatrix { direct, values, asymmetry })
        } else if self.layout.cost() > min_cost_to_cache && self.can_cache() {
            Box::new(CachedMatrix::new(direct, cache_bytes, is_reused))
        } else if let KernelLayout::DotProduct(kernel) = &self.layout
            && self.engine.has_gpu()
        {
            Box::new(GpuMatrix {
                engine: &self.engine,
                on_gpus: direct,
                on_cpu: self.direct_on(&self.cpu_engine),
                shards: GpuShards::new(&self.engine, kernel, &self.resident),
                has_only_dot_products: self.resident.max_method < Method::Differences,
            })
        } else {
            Box::new(direct)
        }
    }

    /// A matrix for the pairs of a class of the first side with one of the second. See [`StoredMatrix::new`].
    pub fn stored_matrix(
        &self,
        first_side: &[Vec<u32>],
        second_side: &[Vec<u32>],
    ) -> Result<impl KernelMatrix> {
        StoredMatrix::new(self.direct(), first_side, second_side)
    }

    /// Whether the folds of a problem should run at once, each with a matrix of its own, so that they keep a GPU
    /// busy. Otherwise they should take turns with one matrix, and so share its cached columns.
    pub fn runs_folds_together(&self) -> bool {
        self.engine.has_gpu() && !self.by_weight_vector
    }

    /// For each sample, the first one that equals it. Equal samples can share their kernel values.
    pub fn first_copies(&self) -> Vec<u32> {
        if matches!(self.layout, KernelLayout::Pairwise(_)) {
            return self.resident.all_indices();
        }
        let direct = self.direct();
        first_copies(self.samples().n_rows(), self.samples().non_zeros(), |row| direct.row(row as u32))
    }

    /// Float32 columns are not cached if a GPU computes them, or if some would overflow.
    fn can_cache(&self) -> bool {
        let fit_float32 = || self.resident.rounding.iter().all(|row| row.scale <= LARGEST_SINGLE_SCALE);
        self.lowest_safe_precision == Precision::Double || (!self.engine.has_gpu() && fit_float32())
    }

    fn direct(&self) -> DirectMatrix<'_> {
        self.direct_on(&self.engine)
    }

    fn direct_on<'s>(&'s self, engine: &'s Engine) -> DirectMatrix<'s> {
        let operands = Operands { layout: &self.layout, rows: &self.resident, columns: &self.resident };
        DirectMatrix::new(engine, operands, self.lowest_safe_precision)
    }
}
