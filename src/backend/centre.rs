//! The centre that is subtracted from samples before their dot products.
//!
//! A kernel of distance, such as RBF, depends on `|x - y|² = |x|² + |y|² - 2 x · y`. A shift leaves that as it is, but the rounding error
//! grows with `|x|² + |y|²`, so the origin should lie among the data.

use crate::data::{FeatureIndex, Row, Samples};

/// Any centre near the data will do, so the mean of this many evenly spaced rows is enough.
const MAX_ROWS: usize = 1024;
/// The rows among which a typical one is sought.
const CANDIDATES: usize = 9;
/// A row is an outlier if its squared distance from a typical row is this many times both the median one and
/// `1 / gamma`. Within the latter, a row costs no digits that matter.
const OUTLIER_FACTOR: f64 = 100.0;
/// A sparse feature is centred if this share of its values is neither 0 nor 1. One that is zero in a tenth of the rows
/// has a mean within three deviations of zero. Indicators have no offset to speak of, and are quicker as they are.
const MIN_FILLED_SHARE: f64 = 0.9;

/// The mean of the typical rows.
pub fn of_dense(samples: &Samples<'_>, gamma: f64) -> Vec<f64> {
    let rows = typical_rows(samples, gamma);
    let share = 1.0 / rows.len() as f64;
    let mut centre = vec![0.0; samples.n_features()];
    for row in rows {
        row.add_to(share, &mut centre);
    }
    centre
}

/// The same for each position of the index, but zero where centring would fill in the samples' zeros for no gain.
pub fn of_sparse(samples: &Samples<'_>, feature_index: &FeatureIndex, gamma: f64) -> Vec<f64> {
    let rows = typical_rows(samples, gamma);
    let share = 1.0 / rows.len() as f64;
    let mut centre = vec![0.0; feature_index.len()];
    let mut filled_shares = vec![0.0; feature_index.len()];
    for row in rows {
        row.for_each(|feature, value| {
            let Some(position) = feature_index.position(feature) else { return };
            centre[position] += share * value;
            if value != 1.0 {
                filled_shares[position] += share;
            }
        });
    }
    for (mean, filled_share) in centre.iter_mut().zip(filled_shares) {
        if filled_share <= MIN_FILLED_SHARE {
            *mean = 0.0;
        }
    }
    centre
}

/// Evenly spaced rows without the outliers, one of which could drag the mean far from all the others.
fn typical_rows<'a>(samples: &'a Samples<'_>, gamma: f64) -> Vec<Row<'a>> {
    let stride = samples.n_rows().div_ceil(MAX_ROWS).max(1);
    let mut rows: Vec<Row<'_>> = (0..samples.n_rows()).step_by(stride).map(|row| samples.row(row)).collect();
    let stride = rows.len().div_ceil(CANDIDATES).max(1);
    let candidates: Vec<Row<'_>> = rows.iter().copied().step_by(stride).collect();
    let Some(&first) = candidates.first() else { return rows };

    // The row at the median distance from the first is typical, even if the first is not.
    let typical = at_median_distance(first, &candidates);
    let median = typical.squared_distance(at_median_distance(typical, &candidates));
    let limit = (OUTLIER_FACTOR * median).max(OUTLIER_FACTOR / gamma);
    rows.retain(|row| row.squared_distance(typical) <= limit);
    rows
}

fn at_median_distance<'a>(origin: Row<'_>, rows: &[Row<'a>]) -> Row<'a> {
    let mut by_distance: Vec<(f64, Row<'a>)> =
        rows.iter().map(|&row| (origin.squared_distance(row), row)).collect();
    by_distance.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (_, median) = by_distance[rows.len() / 2];
    median
}
