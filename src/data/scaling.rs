//! Per-feature scaling, learnt from the training samples.

use std::borrow::Cow;

use super::{Csr, FeatureIndex, Samples, Storage, for_each_with};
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
#[derive(Clone, Debug)]
pub(crate) struct Scaler {
    pub feature_index: FeatureIndex,
    pub shifts: Vec<f64>,
    pub factors: Vec<f64>,
}

/// The weighted moments of a feature's non-zeros, by Welford's update, and their extremes.
#[derive(Clone, Copy, Default)]
struct Moments {
    rows: usize,
    weight: f64,
    mean: f64,
    squares: f64,
    extremes: Option<(f64, f64)>,
}

impl Moments {
    fn add(&mut self, value: f64, weight: f64) {
        let step = value - self.mean;
        self.weight += weight;
        self.mean += step * (weight / self.weight);
        self.squares += weight * step * (value - self.mean);
        self.extremes =
            Some(self.extremes.map_or((value, value), |(low, high)| (low.min(value), high.max(value))));
        self.rows += 1;
    }
}

impl Scaler {
    pub fn fit(scaling: Scaling, samples: &Samples<'_>, weights: &[f64]) -> Result<Option<Self>> {
        if scaling == Scaling::None {
            return Ok(None);
        }
        let feature_index = samples.feature_index();
        let mut moments = vec![Moments::default(); feature_index.len()];
        let (mut rows, mut total) = (0, 0.0);
        for (row, &weight) in weights.iter().enumerate().filter(|&(_, &weight)| weight > 0.0) {
            (rows, total) = (rows + 1, total + weight);
            samples.row(row).for_each(|feature, value| {
                feature_index.position(feature).into_iter().for_each(|at| moments[at].add(value, weight));
            });
        }
        let rule = |feature: &mut Moments| {
            let stays_sparse = samples.mostly_zero() && 2 * feature.rows <= rows;
            if feature.rows < rows {
                feature.add(0.0, (total - feature.weight).max(f64::MIN_POSITIVE));
            }
            let (low, high) = feature.extremes.unwrap_or_default();
            match scaling {
                _ if low == high => (low, 1.0),
                Scaling::Range => (low / 2.0 + high / 2.0, 2.0 / (high - low)),
                _ => (if stays_sparse { 0.0 } else { feature.mean }, (total / feature.squares).sqrt()),
            }
        };
        let (shifts, factors): (Vec<f64>, Vec<f64>) = moments.iter_mut().map(rule).unzip();
        if let Some(at) = factors.iter().position(|factor| !factor.is_normal()) {
            let feature = feature_index.feature(at);
            return Err(Error::Data(format!(
                "the spread of column {feature} (counted from 0) is beyond float64"
            )));
        }
        Ok(Some(Self { feature_index, shifts, factors }))
    }

    pub fn apply(&self, samples: &Samples<'_>) -> Result<Samples<'static>> {
        let at_zero = (0..self.shifts.len()).filter(|&at| self.shifts[at] != 0.0);
        let shifted: Vec<u32> = at_zero.map(|at| self.feature_index.feature(at) as u32).collect();
        let scale = |feature: usize, value: f64| {
            self.feature_index
                .position(feature)
                .map_or(value, |at| (value - self.shifts[at]) * self.factors[at])
        };
        let (n_rows, filled) = (samples.n_rows(), samples.n_rows() * shifted.len());
        let width = samples.n_features().max(shifted.last().map_or(0, |&last| last as usize + 1));
        if samples.is_sparse() && filled > MAX_FILL + 2 * samples.non_zeros() {
            return Err(Error::TooLarge(format!(
                "this scaling would fill sparse data with {filled} values; standard scaling keeps them sparse"
            )));
        }
        let scaled = if 2 * filled.max(samples.non_zeros()) >= n_rows * width {
            let mut values = vec![0.0; n_rows * width];
            for row in 0..n_rows {
                for_each_with(samples.row(row), &shifted, |at, value| {
                    values[row * width + at] = scale(at, value)
                });
            }
            Samples::new((n_rows, width), Storage::Double(Cow::Owned(values)))
        } else {
            let mut csr = Csr::with_capacity(n_rows, filled + samples.non_zeros());
            for row in 0..n_rows {
                for_each_with(samples.row(row), &shifted, |at, value| csr.push(at, scale(at, value)));
                csr.end_row();
            }
            Samples::sparse(csr, width)
        };
        Ok(scaled?.with_implicit_width(samples.has_implicit_width()))
    }
}

/// The solver sees `(target - shift) / divisor`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct TargetScale {
    pub shift: f64,
    #[serde(rename = "spread")]
    pub divisor: f64,
}

impl TargetScale {
    pub fn fit(scaling: Scaling, targets: &[f64], weights: &[f64]) -> Result<Option<Self>> {
        let column = Samples::new((targets.len(), 1), Storage::Double(Cow::Borrowed(targets)))?;
        Ok(Scaler::fit(scaling, &column, weights)?
            .map(|scaler| Self { shift: scaler.shifts[0], divisor: 1.0 / scaler.factors[0] }))
    }

    pub fn apply(self, targets: &[f64]) -> Vec<f64> {
        targets.iter().map(|target| (target - self.shift) / self.divisor).collect()
    }
}
