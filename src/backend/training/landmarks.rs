//! Nyström features `φ(x) = P k(x)` that are too many to store, where `k(x)` are the kernel values at the landmarks.
//!
//! A linear solver needs few of them: `w · φ(x) = (Pᵀ w) · k(x)` and `Σ cᵢ φ(xᵢ) = P Σ cᵢ k(xᵢ)`, so a pass over the rows
//! is one fused product. It is in float64, because `P` magnifies rounding.

use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::Array2;

use crate::backend::device::Compute;
use crate::backend::dot_product::Purpose;
use crate::backend::engine::Engine;
use crate::backend::expansion::Expansion;
use crate::backend::gpu_job::GpuJob;
use crate::backend::layout::KernelLayout;
use crate::backend::resident::{Operands, ResidentExpansion, ResidentSamples};
use crate::data::{Row, Samples};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::matrix::Rounding;
use crate::numeric::linalg::{add_scaled, dot};
use crate::numeric::simd::{Precision, Values, vectorised};
use crate::threads;
use crate::tuning::cpu::{MAX_PARTIAL_SUMS, PASS_COST};
use crate::tuning::solver::{LANDMARK_BATCH_ROWS, LANDMARK_BATCH_VALUES, PRECONDITIONER_COLUMNS};

/// A fit makes about this many passes over the rows.
const PASSES: f64 = 20.0;

/// What all the problems of a fit share.
pub(crate) struct LandmarkSet<'a> {
    pub engine: Engine,
    pub samples: Samples<'a>,
    layout: KernelLayout,
    landmarks: ResidentSamples<'static>,
    /// `P`, with a row for each feature.
    projection: Arc<Array2<f64>>,
    /// For each feature that is not always zero, the columns of `P` up to the last that it uses. They ascend.
    depths: Vec<usize>,
    /// A bound on each row's `‖φ(x)‖`.
    scales: Vec<f64>,
    /// The roundoffs by which a product of features may be off.
    worst_error: f64,
}

impl<'a> LandmarkSet<'a> {
    /// `projection` must be lower triangular, and zero from its row `rank` on.
    pub fn new(
        kernel: &Kernel,
        landmarks: Samples<'static>,
        (projection, rank): (Arc<Array2<f64>>, usize),
        samples: Samples<'a>,
        compute: &Compute,
    ) -> Result<Self> {
        let (layout, landmarks) = KernelLayout::new(kernel, Arc::new(landmarks), Purpose::Training)?;
        let n_values = samples.n_rows() as f64 * landmarks.n_rows() as f64;
        let mut set = Self {
            engine: Engine::new(compute, GpuJob::new(&layout, PASSES * n_values))?,
            samples,
            layout,
            landmarks: landmarks.into(),
            projection,
            depths: Vec::new(),
            scales: Vec::new(),
            worst_error: 0.0,
        };
        let mut depth = 1;
        let mut largest_squared_norm = 0.0f64;
        for feature in 0..rank {
            let weights = set.weights_of(feature);
            depth =
                weights.iter().rposition(|&weight| weight != 0.0).map_or(depth, |last| depth.max(last + 1));
            largest_squared_norm = largest_squared_norm.max(dot(weights, weights));
            set.depths.push(depth);
        }
        // A kernel value's error reaches a feature through one row of P.
        let of_landmarks = set.landmarks.rounding.iter().map(|row| row.error).fold(0.0, f64::max);
        set.worst_error = depth as f64 + of_landmarks * largest_squared_norm.sqrt();

        let all_rows: Vec<u32> = (0..set.samples.n_rows() as u32).collect();
        let mut scales = Vec::with_capacity(all_rows.len());
        for rows in all_rows.chunks(set.batch_len()) {
            scales.extend(set.prepare(rows)?.rounding.iter().map(|row| row.scale));
        }
        Ok(Self { scales, ..set })
    }

    pub fn n_features(&self) -> usize {
        self.depths.len()
    }

    /// The cost of all of one row's kernel values.
    pub fn row_cost(&self) -> f64 {
        self.landmarks.n_rows() as f64 * self.layout.cost()
    }

    /// The work of a fit, roughly.
    pub fn work(&self) -> f64 {
        PASSES * self.samples.n_rows() as f64 * self.row_cost()
    }

    pub fn rounding(&self, sample: u32) -> Rounding {
        let scale = self.scales[sample as usize];
        Rounding { error: scale, worst_error: self.worst_error * scale, scale }
    }

    /// `w · φ(x)` for each of these rows.
    pub fn project(&self, rows: &[u32], w: &[f64]) -> Result<Vec<f64>> {
        let n_landmarks = self.landmarks.n_rows();
        // The chunks depend on the data alone, so that the sum does not depend on the threads.
        let chunk_len = w.len().div_ceil(MAX_PARTIAL_SUMS);
        let chunks = w.chunks(chunk_len).zip((0..).step_by(chunk_len));
        let partial_sums = threads::map(chunks, self.projection_work(), |(w, first)| {
            let mut sum = vec![0.0; n_landmarks];
            vectorised(
                #[inline(always)]
                || {
                    for (feature, &factor) in (first..).zip(w) {
                        Row::Double(&self.weights_of(feature)[..self.depths[feature]])
                            .add_to(factor, &mut sum);
                    }
                },
            );
            sum
        });
        let mut coefficients = vec![0.0; n_landmarks];
        partial_sums.iter().for_each(|sum| add_scaled(&mut coefficients, 1.0, sum));

        let terms =
            ResidentExpansion::single_use(Expansion::vector(&self.landmarks.all_indices(), &coefficients));
        let mut products = Vec::with_capacity(rows.len());
        for rows in rows.chunks(self.batch_len()) {
            let batch = self.prepare(rows)?;
            let operands = Operands { layout: &self.layout, rows: &batch, columns: &self.landmarks };
            products.extend(self.engine.product(
                operands,
                &batch.all_indices(),
                &terms,
                Precision::Double,
            )?);
        }
        Ok(products)
    }

    /// `Σ factorᵢ φ(xᵢ)` over these rows.
    pub fn combine(&self, rows: &[u32], factors: &[f64]) -> Result<Vec<f64>> {
        let landmarks = self.landmarks.all_indices();
        let mut sums = vec![0.0; landmarks.len()];
        for (rows, factors) in rows.chunks(self.batch_len()).zip(factors.chunks(self.batch_len())) {
            let batch = self.prepare(rows)?;
            let terms = ResidentExpansion::single_use(Expansion::vector(&batch.all_indices(), factors));
            let operands = Operands { layout: &self.layout, rows: &self.landmarks, columns: &batch };
            add_scaled(
                &mut sums,
                1.0,
                &self.engine.product(operands, &landmarks, &terms, Precision::Double)?,
            );
        }
        Ok(threads::map(self.depths.iter().enumerate(), self.projection_work(), |(feature, &depth)| {
            dot(&self.weights_of(feature)[..depth], &sums[..depth])
        }))
    }

    /// The features of a few rows, feature by feature.
    pub fn features(&self, rows: &[u32]) -> Result<Vec<f64>> {
        let n_landmarks = self.landmarks.n_rows();
        let batch = self.prepare(rows)?;
        let operands = Operands { layout: &self.layout, rows: &batch, columns: &self.landmarks };
        let mut values = vec![0.0; rows.len() * n_landmarks];
        let landmarks = self.landmarks.all_indices();
        self.engine.block(
            operands,
            &batch.all_indices(),
            &landmarks,
            Values::Double(&mut values),
            n_landmarks,
        )?;

        let values = MatRef::from_column_major_slice(&values, n_landmarks, rows.len());
        let projection = self.projection.as_slice().unwrap_or_default();
        let projection = MatRef::from_row_major_slice(projection, n_landmarks, n_landmarks);
        let mut features = vec![0.0; self.n_features() * rows.len()];
        let bands = features.chunks_mut(PRECONDITIONER_COLUMNS * rows.len().max(1));
        let work = (rows.len() * self.n_features() * n_landmarks) as f64;
        threads::try_for_each(bands.zip((0..).step_by(PRECONDITIONER_COLUMNS)), work, |(band, first)| {
            let height = band.len() / rows.len();
            let depth = self.depths[first + height - 1];
            let out = MatMut::from_row_major_slice_mut(band, height, rows.len());
            let weights = projection.submatrix(first, 0, height, depth);
            matmul(out, Accum::Replace, weights, values.subrows(0, depth), 1.0, Par::Seq);
            Ok(())
        })?;
        Ok(features)
    }

    fn weights_of(&self, feature: usize) -> &[f64] {
        self.projection.row(feature).to_slice().unwrap_or_default()
    }

    fn projection_work(&self) -> f64 {
        PASS_COST * (self.n_features() * self.landmarks.n_rows()) as f64
    }

    fn batch_len(&self) -> usize {
        let row_len = self.samples.non_zeros() / self.samples.n_rows().max(1);
        (LANDMARK_BATCH_VALUES / row_len.max(1)).clamp(1, LANDMARK_BATCH_ROWS)
    }

    /// Preparing rows takes little time beside their kernel values, and keeping them prepared would take memory.
    fn prepare(&self, rows: &[u32]) -> Result<ResidentSamples<'static>> {
        let rows: Vec<usize> = rows.iter().map(|&row| row as usize).collect();
        match self.layout.prepare(Arc::new(self.samples.select(&rows))) {
            Err(Error::Overflow { row }) => Err(Error::Overflow { row: rows[row] }),
            prepared => prepared.map(ResidentSamples::from),
        }
    }
}
