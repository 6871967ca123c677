//! Explicit features that approximate a kernel.

mod projection;

use ndarray::{Array2, ArrayView1, s};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::backend::{Compute, Device, Usage};
use crate::data::{Element, IntoSamples, Samples};
use crate::error::{Result, require};
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::numeric::simd::Precision;
use crate::threads;

/// The most landmarks. Factorising their kernel matrix takes cubic time.
pub const MAX_LANDMARKS: usize = 5000;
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
        let (samples, compute): (_, Compute) = (x.into_samples()?, compute.into());
        check_count(rows.len())?;
        require(
            rows.iter().all(|&row| row < samples.n_rows()),
            "landmarks",
            "out of range",
            "rows of the samples",
        )?;
        let (kernel, landmarks) = (kernel.resolve(&samples, None)?, samples.select(&rows));
        let values = Gram::new(kernel.clone())
            .device(Compute { device: Device::Cpu, ..compute.clone() })
            .compute(&landmarks, &landmarks)?;
        let projection = threads::run(compute.threads, (rows.len() as f64).powi(3), || {
            if kernel.may_be_indefinite() || matches!(kernel, Kernel::Custom(_)) {
                threads::run_detached(move || projection::by_eigenvalues(&values))
            } else {
                projection::by_cholesky(values)
            }
        })?;
        Ok(Self { kernel, rows, landmarks, projection, compute })
    }

    /// Puts a map together again from its [`kernel`](Self::kernel), [`landmarks`](Self::landmarks) and
    /// [`projection`](Self::projection). Its rows then count from 0.
    pub fn from_parts<'a>(
        kernel: &Kernel,
        landmarks: impl IntoSamples<'a>,
        projection: Array2<f64>,
    ) -> Result<Self> {
        let landmarks = landmarks.into_samples()?.into_owned();
        let (size, shape) = (landmarks.n_rows(), projection.dim());
        check_count(size)?;
        require(
            shape == (size, size),
            "projection",
            format!("{shape:?}"),
            "square, with a row for each landmark",
        )?;
        let kernel = kernel.resolve(&landmarks, None)?;
        Ok(Self { kernel, rows: (0..size).collect(), landmarks, projection, compute: Compute::default() })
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
    /// the others, as many of the last features are zero.
    pub fn transform<'a, X: IntoSamples<'a>>(&self, x: X) -> Result<Array2<X::Element>> {
        Ok(self.features(&x.into_samples()?, self.rows.len())?.0)
    }

    /// The features that are not always zero, and at least one.
    pub(crate) fn rank(&self) -> usize {
        let is_used = |row: ArrayView1<'_, f64>| row.iter().any(|&value| value != 0.0);
        self.projection.outer_iter().rposition(is_used).map_or(1, |last| last + 1)
    }

    /// `width` is no less than the rank.
    pub(crate) fn features<T: Element>(
        &self,
        samples: &Samples<'_>,
        width: usize,
    ) -> Result<(Array2<T>, Usage)> {
        samples.check_width(self.landmarks.n_features(), "the map")?;
        let order = projection::column_order(&self.projection);
        let landmarks = self.landmarks.select(&order);
        let (n_rows, size) = (samples.n_rows(), order.len());
        let mut usage = Usage::default();
        let projection =
            Array2::from_shape_fn((self.rank(), size), |(row, at)| T::of(self.projection[[row, order[at]]]));
        let projection = (&projection).into_samples()?;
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
        let (mut features, height) = (crate::gram::zeros((n_rows, width))?, BAND_VALUES / size);
        let mut values = Array2::<T>::zeros((height.min(n_rows), size));
        let bands = features.as_slice_mut().unwrap_or_default().chunks_mut(height * width);
        for (out, first) in bands.zip((0..).step_by(height)) {
            let band = samples.slice(first..first + out.len() / width);
            let mut values = values.slice_mut(s![..band.n_rows(), ..]);
            usage.add(&kernel.compute_into(&band, &landmarks, values.view_mut())?);
            usage.add(&linear.write([(&values).into_samples()?, projection.view()], out, width)?);
        }
        Ok((features, usage))
    }
}

/// `count` of the rows at random, or all if there are fewer, in their order.
pub(crate) fn choose(rows: &[usize], count: usize, seed: u64) -> Result<Vec<usize>> {
    check_count(count)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut chosen = rand::seq::index::sample(&mut random, rows.len(), count.min(rows.len())).into_vec();
    chosen.sort_unstable();
    Ok(chosen.into_iter().map(|at| rows[at]).collect())
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    require((1..=MAX_LANDMARKS).contains(&count), "n_landmarks", count, &format!("from 1 to {MAX_LANDMARKS}"))
}
