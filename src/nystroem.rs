//! Explicit features that approximate a kernel.

use faer::{Mat, Side};
use ndarray::{Array2, s};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::backend::{Compute, Device, Usage};
use crate::data::{Element, IntoSamples, Samples};
use crate::error::{Error, Result, require};
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::simd::Precision;
use crate::threads;

/// The most landmarks. Their eigenvalues take cubic time, about a minute at this size.
pub const MAX_LANDMARKS: usize = 5000;
/// Directions weaker than this share of the strongest are dropped: float32 would fill them with noise.
const WEAKEST: f64 = 1e-8;
/// Kernel values are turned into features this many at a time.
const BAND_VALUES: usize = 1 << 22;

/// The Nyström map (Williams and Seeger, 2001): features whose dot products approximate a kernel, and equal
/// it where one of the two samples is a landmark.
#[derive(Clone, Debug)]
pub struct Nystroem {
    kernel: Kernel,
    rows: Vec<usize>,
    landmarks: Samples<'static>,
    projection: Array2<f64>,
    compute: Compute,
}

impl Nystroem {
    /// Takes `n_landmarks` rows of `x` at random, or all if there are fewer.
    pub fn fit<'a>(kernel: &Kernel, x: impl IntoSamples<'a>, n_landmarks: usize, seed: u64) -> Result<Self> {
        let samples = x.into_samples()?;
        Self::among(
            kernel.resolve(&samples, None)?,
            &samples,
            &(0..samples.n_rows()).collect::<Vec<_>>(),
            (n_landmarks, seed),
            Compute::default(),
        )
    }

    /// Takes these rows of `x` as the landmarks.
    pub fn with_landmarks<'a>(
        kernel: &Kernel,
        x: impl IntoSamples<'a>,
        rows: Vec<usize>,
        compute: impl Into<Compute>,
    ) -> Result<Self> {
        let (samples, compute): (_, Compute) = (x.into_samples()?, compute.into());
        check_count(rows.len())?;
        require(
            rows.iter().all(|&row| row < samples.n_rows()),
            "landmarks",
            "out of range",
            "rows of the samples",
        )?;
        let (kernel, landmarks, size) = (kernel.resolve(&samples, None)?, samples.select(&rows), rows.len());
        let values = Gram::new(kernel.clone())
            .device(Compute { device: Device::Cpu, ..compute.clone() })
            .compute(&landmarks, &landmarks)?;
        let eigen = threads::run(compute.threads, f64::INFINITY, || {
            let eigen =
                Mat::from_fn(size, size, |row, column| values[[row, column]]).self_adjoint_eigen(Side::Lower);
            eigen.map_err(|_| {
                Error::Unsolvable(
                    "the landmarks' kernel matrix has no eigenvalues in float64; scale the features".into(),
                )
            })
        })?;
        let (strengths, directions) = (eigen.S().column_vector(), eigen.U());
        let floor = WEAKEST * strengths[size - 1].max(0.0);
        let projection =
            Array2::from_shape_fn((size, size), |(feature, landmark)| match size - 1 - feature {
                at if strengths[at] > floor => directions[(landmark, at)] / strengths[at].sqrt(),
                _ => 0.0,
            });
        Ok(Self { kernel, rows, landmarks, projection, compute })
    }

    pub(crate) fn among(
        kernel: Kernel,
        samples: &Samples<'_>,
        rows: &[usize],
        (count, seed): (usize, u64),
        compute: Compute,
    ) -> Result<Self> {
        check_count(count)?;
        let mut chosen = rand::seq::index::sample(
            &mut Xoshiro256PlusPlus::seed_from_u64(seed),
            rows.len(),
            count.min(rows.len()),
        )
        .into_vec();
        chosen.sort_unstable();
        Self::with_landmarks(&kernel, samples, chosen.into_iter().map(|at| rows[at]).collect(), compute)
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

    /// The features, strongest first: one for each landmark, in the element type of `x`.
    pub fn transform<'a, X: IntoSamples<'a>>(&self, x: X) -> Result<Array2<X::Element>> {
        Ok(self.features(&x.into_samples()?, || Ok(()))?.0)
    }

    /// `proceed` is asked before each band of rows.
    pub(crate) fn features<T: Element>(
        &self,
        samples: &Samples<'_>,
        proceed: impl Fn() -> Result<()>,
    ) -> Result<(Array2<T>, Usage)> {
        samples.check_width(self.landmarks.n_features(), "the map")?;
        let (size, mut usage) = (self.rows.len(), Usage::default());
        let (mut features, projection) =
            (crate::gram::zeros((samples.n_rows(), size))?, self.projection.mapv(T::of));
        // In float64 the projection stays on the CPU, because it would magnify a GPU's rounding.
        let second = if T::PRECISION == Precision::Double {
            Compute { device: Device::Cpu, ..self.compute.clone() }
        } else {
            self.compute.clone()
        };
        let [kernel, linear] = [
            Gram::new(self.kernel.clone()).device(self.compute.clone()),
            Gram::new(Kernel::Linear).device(second),
        ];
        for first in (0..samples.n_rows()).step_by(BAND_VALUES / size) {
            proceed()?;
            let band = first..samples.n_rows().min(first + BAND_VALUES / size);
            let values =
                kernel.matrix::<T>(samples.slice(band.clone()), self.landmarks.view(), &mut usage)?;
            features.slice_mut(s![band, ..]).assign(&linear.matrix(
                (&values).into_samples()?,
                (&projection).into_samples()?,
                &mut usage,
            )?);
        }
        Ok((features, usage))
    }
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    require((1..=MAX_LANDMARKS).contains(&count), "n_landmarks", count, &format!("from 1 to {MAX_LANDMARKS}"))
}
