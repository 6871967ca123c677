//! Each feature's weighted moments, which a scaler is made from. Those of several sets of rows merge.

use serde::{Deserialize, Serialize};

use super::samples::Samples;
use super::sparse::FeatureIndex;

/// The weighted moments and the range of some values.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    pub count: usize,
    pub weight: f64,
    pub mean: f64,
    /// Σ w (x - mean)².
    pub squared_deviations: f64,
    /// The least and the greatest value.
    pub range: Option<(f64, f64)>,
}

impl Moments {
    /// Welford's update, in its weighted form.
    pub fn add(&mut self, value: f64, weight: f64) {
        let deviation = value - self.mean;
        self.weight += weight;
        self.mean += deviation * (weight / self.weight);
        self.squared_deviations += weight * deviation * (value - self.mean);
        self.widen_range(value);
        self.count += 1;
    }

    /// The other values enter as their mean, and then bring their own spread (Chan, Golub and LeVeque, 1979).
    fn merge(&mut self, other: Self) {
        let Some((low, high)) = other.range else { return };
        let count = self.count + other.count;
        self.add(other.mean.clamp(low, high), other.weight);
        self.squared_deviations += other.squared_deviations;
        self.widen_range(low);
        self.widen_range(high);
        self.count = count;
    }

    fn widen_range(&mut self, value: f64) {
        let (low, high) = self.range.unwrap_or((value, value));
        self.range = Some((low.min(value), high.max(value)));
    }
}

/// The moments of each feature's non-zeros, over the rows that have weight.
#[derive(Serialize, Deserialize)]
pub(crate) struct FeatureMoments {
    pub(super) feature_index: FeatureIndex,
    /// For each position of the index.
    pub(super) of_non_zeros: Vec<Moments>,
    pub(super) n_rows: usize,
    pub(super) total_weight: f64,
}

impl FeatureMoments {
    pub fn of(samples: &Samples<'_>, weights: &[f64]) -> Self {
        let mut moments = Self::empty(samples.feature_index());
        for (row, &weight) in weights.iter().enumerate().filter(|&(_, &weight)| weight > 0.0) {
            moments.n_rows += 1;
            moments.total_weight += weight;
            samples.row(row).for_each(|feature, value| {
                if let Some(position) = moments.feature_index.position(feature) {
                    moments.of_non_zeros[position].add(value, weight);
                }
            });
        }
        moments
    }

    /// The moments of all the parts' rows together.
    pub fn merged(parts: &[Self]) -> Self {
        let mut whole = Self::empty(FeatureIndex::union(parts.iter().map(|part| &part.feature_index)));
        for part in parts {
            whole.n_rows += part.n_rows;
            whole.total_weight += part.total_weight;
            for (position_in_part, &moments) in part.of_non_zeros.iter().enumerate() {
                let feature = part.feature_index.feature(position_in_part);
                if let Some(position) = whole.feature_index.position(feature) {
                    whole.of_non_zeros[position].merge(moments);
                }
            }
        }
        whole
    }

    fn empty(feature_index: FeatureIndex) -> Self {
        let of_non_zeros = vec![Moments::default(); feature_index.len()];
        Self { feature_index, of_non_zeros, n_rows: 0, total_weight: 0.0 }
    }
}
