//! Per-feature scaling, learnt from the training samples.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::moments::{FeatureMoments, Moments};
use super::samples::{Samples, Storage};
use super::sparse::{Csr, FeatureIndex, for_each_with};
use crate::choice::choice;
use crate::error::{Error, Result};

choice! {
    /// How features are scaled before the kernel sees them. A regression's target is scaled alike for the
    /// solver, so `c`, `epsilon` and `tol` refer to the scaled target; predictions are in its own units.
    Scaling as "scale" {
        /// Features stay as they are.
        None = "none",
        /// Each feature gets mean 0 and variance 1. In sparse data, features that are mostly zero are
        /// not centred, so the data stay sparse.
        Standard = "standard",
        /// Each feature's range maps to [-1, 1]. This fills in sparse data.
        Range = "range",
    }
}

/// Range scaling may turn at most this many zeros into stored values, some 3 GB.
const MAX_FILL: usize = 1 << 28;

/// Maps each feature to `(value - shift) * factor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scaler {
    pub feature_index: FeatureIndex,
    pub shifts: Vec<f64>,
    pub factors: Vec<f64>,
}

impl Scaler {
    /// Rows of weight zero are left out. There is no scaler for [`Scaling::None`].
    pub fn fit(scaling: Scaling, samples: &Samples<'_>, weights: &[f64]) -> Result<Option<Self>> {
        Self::from_moments(scaling, samples.mostly_zero(), || Ok(FeatureMoments::of(samples, weights)))
    }

    /// The same for samples that are elsewhere. `moments` is called only if there is a scaler.
    pub fn from_moments(
        scaling: Scaling,
        is_mostly_zero: bool,
        moments: impl FnOnce() -> Result<FeatureMoments>,
    ) -> Result<Option<Self>> {
        if scaling == Scaling::None {
            return Ok(None);
        }
        let FeatureMoments { feature_index, of_non_zeros, n_rows, total_weight } = moments()?;
        let shift_and_factor = |mut moments: Moments| {
            let stays_sparse = is_mostly_zero && 2 * moments.count <= n_rows;
            // All the feature's zeros enter as one value, with the weight that is left.
            if moments.count < n_rows {
                moments.add(0.0, (total_weight - moments.weight).max(f64::MIN_POSITIVE));
            }
            let (low, high) = moments.range.unwrap_or_default();
            if low == high {
                return (low, 1.0);
            }
            if scaling == Scaling::Range {
                return (low / 2.0 + high / 2.0, 2.0 / (high - low));
            }
            let inverse_std_dev = (total_weight / moments.squared_deviations).sqrt();
            (if stays_sparse { 0.0 } else { moments.mean }, inverse_std_dev)
        };
        let (shifts, factors): (Vec<f64>, Vec<f64>) = of_non_zeros.into_iter().map(shift_and_factor).unzip();
        if let Some(position) = factors.iter().position(|factor| !factor.is_normal()) {
            let feature = feature_index.feature(position);
            return Err(Error::Data(format!(
                "the spread of column {feature} (counted from 0) is beyond float64"
            )));
        }
        Ok(Some(Self { feature_index, shifts, factors }))
    }

    pub fn apply(&self, samples: &Samples<'_>) -> Result<Samples<'static>> {
        let shifted = self.shifted_features();
        let n_rows = samples.n_rows();
        let width = samples.n_features().max(shifted.last().map_or(0, |&last| last as usize + 1));
        // A shifted feature has a value in every row, even where the row had a zero.
        let filled = n_rows * shifted.len();
        if samples.is_sparse() && filled > MAX_FILL + 2 * samples.non_zeros() {
            return Err(Error::TooLarge(format!(
                "this scaling would fill sparse data with {filled} values; standard scaling keeps them sparse"
            )));
        }
        let is_half_full = 2 * filled.max(samples.non_zeros()) >= n_rows * width;
        let scaled = if is_half_full {
            let mut values = vec![0.0; n_rows * width];
            for row in 0..n_rows {
                for_each_with(samples.row(row), &shifted, |feature, value| {
                    values[row * width + feature] = self.scale(feature, value);
                });
            }
            Samples::new((n_rows, width), Storage::Double(Cow::Owned(values)))?
        } else {
            let mut csr = Csr::with_capacity(n_rows, filled + samples.non_zeros());
            for row in 0..n_rows {
                for_each_with(samples.row(row), &shifted, |feature, value| {
                    csr.push(feature, self.scale(feature, value));
                });
                csr.end_row();
            }
            Samples::sparse(csr, width)?
        };
        Ok(scaled.with_implicit_width(samples.has_implicit_width()))
    }

    /// A feature that the training samples lack stays as it is.
    #[inline(always)]
    fn scale(&self, feature: usize, value: f64) -> f64 {
        match self.feature_index.position(feature) {
            Some(position) => (value - self.shifts[position]) * self.factors[position],
            None => value,
        }
    }

    /// The features whose zeros do not stay zero, ascending.
    fn shifted_features(&self) -> Vec<u32> {
        let positions = (0..self.shifts.len()).filter(|&position| self.shifts[position] != 0.0);
        positions.map(|position| self.feature_index.feature(position) as u32).collect()
    }
}

/// The solver sees `(target - shift) / divisor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TargetScale {
    pub shift: f64,
    /// The standard deviation, or half the range.
    #[serde(rename = "spread")]
    pub divisor: f64,
}

impl TargetScale {
    pub fn fit(scaling: Scaling, targets: &[f64], weights: &[f64]) -> Result<Option<Self>> {
        let column = Samples::new((targets.len(), 1), Storage::Double(Cow::Borrowed(targets)))?;
        let scaler = Scaler::fit(scaling, &column, weights)?;
        Ok(scaler.map(|scaler| Self { shift: scaler.shifts[0], divisor: 1.0 / scaler.factors[0] }))
    }

    pub fn apply(self, targets: &[f64]) -> Vec<f64> {
        targets.iter().map(|target| (target - self.shift) / self.divisor).collect()
    }
}
