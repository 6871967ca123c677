//! Turns samples into their features, `K(samples, landmarks) Pᵀ`.

use ndarray::{Array2, ArrayView2, s};

use super::projection;
use crate::backend::{Compute, Device, Usage};
use crate::data::{Element, IntoSamples, Row, Samples};
use crate::error::Result;
use crate::gram::{self, Gram};
use crate::kernel::Kernel;
use crate::numeric::simd::{Precision, vectorised};
use crate::tuning::cpu::{FEW_NYSTROEM_ROWS, NYSTROEM_BAND_VALUES};

/// The parts of a map.
pub struct FeatureMap<'a> {
    pub kernel: &'a Kernel,
    pub landmarks: &'a Samples<'a>,
    pub projection: ArrayView2<'a, f64>,
    pub compute: &'a Compute,
}

impl FeatureMap<'_> {
    /// The first `width` features. `width` must be no less than the rank.
    pub fn features<T: Element>(&self, samples: &Samples<'_>, width: usize) -> Result<(Array2<T>, Usage)> {
        samples.check_width(self.landmarks.n_features(), "the map")?;
        self.kernel.check_samples(samples)?;
        match self.projection.as_slice() {
            Some(projection) if samples.n_rows() <= FEW_NYSTROEM_ROWS => {
                self.of_few_rows(samples, projection, width)
            }
            _ => self.of_many_rows(samples, width),
        }
    }

    /// One pass over the projection, as it is stored.
    fn of_few_rows<T: Element>(
        &self,
        samples: &Samples<'_>,
        projection: &[f64],
        width: usize,
    ) -> Result<(Array2<T>, Usage)> {
        let n_landmarks = self.landmarks.n_rows();
        let mut values = vec![0.0; samples.n_rows() * n_landmarks];
        let kernel = Gram::new(self.kernel.clone()).device(on_cpu(self.compute));
        let usage = kernel.write(samples.view(), self.landmarks.view(), &mut values, n_landmarks)?;
        let mut features = Array2::zeros((samples.n_rows(), width));
        vectorised(
            #[inline(always)]
            || {
                for (feature, weights) in projection.chunks_exact(n_landmarks).take(width).enumerate() {
                    for (row, values) in values.chunks_exact(n_landmarks).enumerate() {
                        features[[row, feature]] = T::of(Row::Double(values).dot(weights));
                    }
                }
            },
        );
        Ok((features, usage))
    }

    /// It first copies the projection into a triangle, which halves the work of each row.
    fn of_many_rows<T: Element>(&self, samples: &Samples<'_>, width: usize) -> Result<(Array2<T>, Usage)> {
        let order = projection::column_order(self.projection);
        let landmarks = self.landmarks.select(&order);
        let n_landmarks = order.len();
        let entry = |(row, column): (usize, usize)| T::of(self.projection[[row, order[column]]]);
        let projection = Array2::from_shape_fn((projection::rank(self.projection), n_landmarks), entry);
        let projection = (&projection).into_samples()?;

        let kernel = Gram::new(self.kernel.clone()).device(self.compute.clone());
        // The product with Pᵀ is a linear Gram matrix. In float64 it stays on the CPU, because it would magnify a
        // GPU's rounding.
        let linear = Gram::new(Kernel::Linear).device(match T::PRECISION {
            Precision::Single => self.compute.clone(),
            Precision::Double => on_cpu(self.compute),
        });

        let mut usage = Usage::default();
        let mut features = gram::zeros(samples.n_rows(), width)?;
        let height = NYSTROEM_BAND_VALUES / n_landmarks;
        let mut values = Array2::<T>::zeros((height.min(samples.n_rows()), n_landmarks));
        let bands = features.as_slice_mut().unwrap_or_default().chunks_mut(height * width);
        for (out, first_row) in bands.zip((0..).step_by(height)) {
            let band = samples.slice(first_row..first_row + out.len() / width);
            let mut values = values.slice_mut(s![..band.n_rows(), ..]);
            usage.add(&kernel.compute_into(&band, &landmarks, values.view_mut())?);
            usage.add(&linear.write((&values).into_samples()?, projection.view(), out, width)?);
        }
        Ok((features, usage))
    }
}

pub fn on_cpu(compute: &Compute) -> Compute {
    Compute { device: Device::Cpu, ..compute.clone() }
}
