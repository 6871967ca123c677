//! The plane of feature space that a picture shows.

use anyhow::{Context, Result, ensure};
use gramsvm::ndarray::{Array1, Array2, Axis as Along, s};
use gramsvm::{Kernel, Model, Samples, Scaling};

use super::canvas::{Axis, Point};

/// The pictured rows are held densely.
const MOST_FEATURES: usize = 10_000;

pub struct Plane {
    origin: Array1<f64>,
    /// A step along each of the picture's axes, in feature space.
    steps: Array2<f64>,
    pub points: Vec<Point>,
    pub axes: [Axis; 2],
    pub is_projection: bool,
}

pub fn feature_name(model: &Model, feature: usize) -> String {
    let names = model.schema().and_then(|schema| schema.feature_names());
    names.and_then(|names| names.get(feature).cloned()).unwrap_or_else(|| format!("feature {}", feature + 1))
}

/// The samples at the model's width.
pub fn dense(model: &Model, samples: &Samples<'_>) -> Result<Array2<f64>> {
    ensure!(!matches!(model.kernel(), Kernel::Precomputed), "a precomputed kernel has no features to draw");
    let width = model.n_features();
    ensure!(
        width <= MOST_FEATURES,
        "a picture takes at most {MOST_FEATURES} features, and the model has {width}"
    );
    let mut rows = Array2::zeros((samples.n_rows(), width));
    samples
        .to_sparse()
        .iter()
        .filter(|(_, (_, column))| *column < width)
        .for_each(|(&value, at)| rows[at] = value);
    Ok(rows)
}

impl Plane {
    /// One or two features are shown as they are, and more by their first two principal components.
    pub fn new(model: &Model, samples: &Samples<'_>) -> Result<Self> {
        let (x, width) = (dense(model, samples)?, model.n_features());
        let (origin, steps, coordinates, titles) = if width <= 2 {
            // A single feature's points are spread out upwards, so that they can be told apart.
            let mut coordinates =
                Array2::from_shape_fn((x.nrows(), 2), |(row, _)| (row as f64 * 0.618_034).fract());
            coordinates.slice_mut(s![.., ..width]).assign(&x);
            let titles = [0, 1].map(|at| {
                if at < width { feature_name(model, at) } else { "(spread out for clarity)".into() }
            });
            (Array1::zeros(width), Array2::eye(2).slice(s![.., ..width]).to_owned(), coordinates, titles)
        } else {
            let origin = x.mean_axis(Along(0)).context("there are no rows to draw")?;
            let units = x.std_axis(Along(0), 0.0).mapv(|spread| {
                if spread > 0.0 && model.params().scale != Scaling::None { spread } else { 1.0 }
            });
            let centred = (x - &origin) / &units;
            let directions = principal_directions(&centred);
            let (coordinates, total) =
                (centred.dot(&directions.t()), centred.pow2().sum().max(f64::MIN_POSITIVE));
            let titles = [0, 1].map(|at| {
                format!(
                    "principal component {} ({:.0}% of the variance)",
                    at + 1,
                    100.0 * coordinates.column(at).pow2().sum() / total
                )
            });
            (origin, directions * &units, coordinates, titles)
        };
        let axes = [0, 1].map(|at| Axis::around(titles[at].clone(), coordinates.column(at).iter().copied()));
        Ok(Self {
            origin,
            steps,
            points: coordinates.rows().into_iter().map(|row| (row[0], row[1])).collect(),
            axes,
            is_projection: width > 2,
        })
    }

    /// The samples at these places of the picture.
    pub fn samples(&self, places: &[Point]) -> Array2<f64> {
        Array2::from_shape_fn(
            (places.len(), 2),
            |(row, axis)| if axis == 0 { places[row].0 } else { places[row].1 },
        )
        .dot(&self.steps)
            + &self.origin
    }
}

/// By orthogonal iteration, which is exact enough for a picture after a few dozen steps.
fn principal_directions(centred: &Array2<f64>) -> Array2<f64> {
    let mut directions = Array2::from_shape_fn((2, centred.ncols()), |(which, feature)| {
        ((1 + which + 2 * feature) as f64).sin()
    });
    for _ in 0..40 {
        let unit = |vector: Array1<f64>| &vector / vector.dot(&vector).sqrt().max(f64::MIN_POSITIVE);
        let image = directions.dot(&centred.t()).dot(centred);
        let first = unit(image.row(0).to_owned());
        directions.row_mut(1).assign(&unit(&image.row(1) - &first * first.dot(&image.row(1))));
        directions.row_mut(0).assign(&first);
    }
    directions
}
