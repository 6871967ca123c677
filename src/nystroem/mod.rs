//! Explicit features that approximate a kernel.

mod features;
mod projection;

use std::sync::Arc;

use features::{FeatureMap, on_cpu};
use ndarray::{Array2, ArrayView2};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::backend::{Compute, Usage};
use crate::data::{Element, IntoSamples, Samples};
use crate::error::{Result, require};
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::threads;

/// The most landmarks. Factorising their kernel matrix takes cubic time.
pub const MAX_LANDMARKS: usize = 20_000;
/// The same for a kernel that needs an eigendecomposition, which takes ten times as long and cannot be interrupted.
const MAX_INDEFINITE_LANDMARKS: usize = 5000;

/// The Nyström map (Williams and Seeger, 2001): features whose dot products approximate a kernel, and equal
/// it where one of the two samples is a landmark.
#[derive(Clone, Debug)]
pub struct Nystroem {
    kernel: Kernel,
    rows: Vec<usize>,
    landmarks: Samples<'static>,
    projection: Arc<Array2<f64>>,
    compute: Compute,
}

impl Nystroem {
    /// Takes `n_landmarks` rows of `x` at random, or all if there are fewer.
    pub fn fit<'a>(kernel: &Kernel, x: impl IntoSamples<'a>, n_landmarks: usize, seed: u64) -> Result<Self> {
        Self::fit_on(kernel, x, n_landmarks, seed, Compute::default())
    }

    /// The same, on this hardware.
    pub fn fit_on<'a>(
        kernel: &Kernel,
        x: impl IntoSamples<'a>,
        n_landmarks: usize,
        seed: u64,
        compute: impl Into<Compute>,
    ) -> Result<Self> {
        let samples = x.into_samples()?;
        let rows: Vec<usize> = (0..samples.n_rows()).collect();
        Self::with_landmarks(kernel, &samples, choose(&rows, n_landmarks, seed)?, compute)
    }

    /// Takes these rows of `x` as the landmarks.
    pub fn with_landmarks<'a>(
        kernel: &Kernel,
        x: impl IntoSamples<'a>,
        rows: Vec<usize>,
        compute: impl Into<Compute>,
    ) -> Result<Self> {
        let samples = x.into_samples()?;
        let compute: Compute = compute.into();
        check_count(rows.len())?;
        let are_in_range = rows.iter().all(|&row| row < samples.n_rows());
        require(are_in_range, "landmarks", "out of range", "rows of the samples")?;
        let needs_eigenvalues = kernel.may_be_indefinite() || matches!(kernel, Kernel::Custom(_));
        let expected = format!("at most {MAX_INDEFINITE_LANDMARKS} with a custom or indefinite kernel");
        require(
            !needs_eigenvalues || rows.len() <= MAX_INDEFINITE_LANDMARKS,
            "n_landmarks",
            rows.len(),
            &expected,
        )?;
        let kernel = kernel.resolve(&samples, None)?;
        let landmarks = samples.select(&rows);
        let values = Gram::new(kernel.clone()).device(on_cpu(&compute)).compute(&landmarks, &landmarks)?;
        let projection = threads::run(compute.threads, (rows.len() as f64).powi(3), || {
            if needs_eigenvalues {
                threads::run_detached(move || projection::by_eigenvalues(&values))
            } else {
                projection::by_cholesky(values)
            }
        })?;
        Ok(Self { kernel, rows, landmarks, projection: projection.into(), compute })
    }

    /// Puts a map together again from its [`kernel`](Self::kernel), [`landmarks`](Self::landmarks) and
    /// [`projection`](Self::projection). Its rows then count from 0.
    pub fn from_parts<'a>(
        kernel: &Kernel,
        landmarks: impl IntoSamples<'a>,
        projection: Array2<f64>,
    ) -> Result<Self> {
        let landmarks = landmarks.into_samples()?.into_owned();
        let size = landmarks.n_rows();
        check_shape(size, projection.dim())?;
        let kernel = kernel.resolve(&landmarks, None)?;
        Ok(Self {
            kernel,
            rows: (0..size).collect(),
            landmarks,
            projection: projection.into(),
            compute: Compute::default(),
        })
    }

    /// Chooses the hardware for [`Self::transform`].
    #[must_use]
    pub fn device(self, compute: impl Into<Compute>) -> Self {
        Self { compute: compute.into(), ..self }
    }

    /// The kernel, with gamma as a number.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The rows that the landmarks came from.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// The landmarks.
    pub fn landmarks(&self) -> &Samples<'static> {
        &self.landmarks
    }

    /// The matrix, with a row for each feature, that turns a sample's kernel values at the landmarks into its features.
    pub fn projection(&self) -> &Array2<f64> {
        &self.projection
    }

    /// The features, in the element type of `x`: one for each landmark. If some landmarks add nothing to
    /// the others, as many of the last features are zero. [`Samples`] give float64, unless they are wrapped in
    /// [`Float32`](crate::Float32).
    pub fn transform<'a, X: IntoSamples<'a>>(&self, x: X) -> Result<Array2<X::Element>> {
        let (features, _) = self.features(&x.into_samples()?, self.rows.len())?;
        Ok(features)
    }

    /// The features under the map that [`Self::from_parts`] would give, with no copy of its parts.
    pub fn transform_by_parts<'a, 'b, X: IntoSamples<'a>>(
        kernel: &Kernel,
        landmarks: impl IntoSamples<'b>,
        projection: ArrayView2<'_, f64>,
        compute: impl Into<Compute>,
        x: X,
    ) -> Result<Array2<X::Element>> {
        let landmarks = &landmarks.into_samples()?;
        check_shape(landmarks.n_rows(), projection.dim())?;
        let map = FeatureMap {
            kernel: &kernel.resolve(landmarks, None)?,
            landmarks,
            projection: projection.view(),
            compute: &compute.into(),
        };
        let (features, _) = map.features(&x.into_samples()?, landmarks.n_rows())?;
        Ok(features)
    }

    /// The same map, with its landmarks in the order that makes the projection lower triangular.
    pub(crate) fn with_triangular_projection(mut self) -> Self {
        let order = projection::triangular_order(self.projection.view());
        for mut weights in Arc::make_mut(&mut self.projection).rows_mut() {
            let ordered = weights.select(ndarray::Axis(0), &order);
            weights.assign(&ordered);
        }
        let rows = order.iter().map(|&position| self.rows[position]).collect();
        Self { rows, landmarks: self.landmarks.select(&order), ..self }
    }

    pub(crate) fn shared_projection(&self) -> Arc<Array2<f64>> {
        self.projection.clone()
    }

    /// The features that are not always zero, and at least one.
    pub(crate) fn rank(&self) -> usize {
        projection::rank(self.projection.view())
    }

    /// The first `width` features. `width` must be no less than the rank.
    pub(crate) fn features<T: Element>(
        &self,
        samples: &Samples<'_>,
        width: usize,
    ) -> Result<(Array2<T>, Usage)> {
        let Self { kernel, landmarks, projection, compute, .. } = self;
        FeatureMap { kernel, landmarks, projection: projection.view(), compute }.features(samples, width)
    }
}

fn check_shape(n_landmarks: usize, shape: (usize, usize)) -> Result<()> {
    check_count(n_landmarks)?;
    require(
        shape == (n_landmarks, n_landmarks),
        "projection",
        format!("{shape:?}"),
        "square, with a row for each landmark",
    )
}

/// `count` of the rows at random, or all if there are fewer, in their order.
pub(crate) fn choose(rows: &[usize], count: usize, seed: u64) -> Result<Vec<usize>> {
    check_count(count)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut chosen = rand::seq::index::sample(&mut random, rows.len(), count.min(rows.len())).into_vec();
    chosen.sort_unstable();
    Ok(chosen.into_iter().map(|position| rows[position]).collect())
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    require((1..=MAX_LANDMARKS).contains(&count), "n_landmarks", count, &format!("from 1 to {MAX_LANDMARKS}"))
}
