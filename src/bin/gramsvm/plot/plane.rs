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
    for (&value, (row, feature)) in &samples.to_sparse() {
        if feature < width {
            rows[[row, feature]] = value;
        }
    }
    Ok(rows)
}

impl Plane {
    /// One or two features are shown as they are, and more by their first two principal components.
    pub fn new(model: &Model, samples: &Samples<'_>) -> Result<Self> {
        let x = dense(model, samples)?;
        if x.ncols() <= 2 {
            Ok(Self::of_features(model, &x))
        } else {
            Self::of_principal_components(model, x)
        }
    }

    fn of_features(model: &Model, x: &Array2<f64>) -> Self {
        let width = x.ncols();
        // With one feature, multiples of the golden ratio give the points heights at which they can be told apart.
        let mut coordinates =
            Array2::from_shape_fn((x.nrows(), 2), |(row, _)| (row as f64 * 0.618_034).fract());
        coordinates.slice_mut(s![.., ..width]).assign(x);
        let titles = [0, 1].map(|axis| {
            if axis < width { feature_name(model, axis) } else { "(spread out for clarity)".into() }
        });
        let steps = Array2::eye(2).slice(s![.., ..width]).to_owned();
        Self::from_coordinates(Array1::zeros(width), steps, &coordinates, titles)
    }

    /// The features are standardised first if the model scales them.
    fn of_principal_components(model: &Model, x: Array2<f64>) -> Result<Self> {
        let mean = x.mean_axis(Along(0)).context("there are no rows to draw")?;
        let is_scaled = model.params().scale != Scaling::None;
        let units =
            x.std_axis(Along(0), 0.0).mapv(|std_dev| if is_scaled && std_dev > 0.0 { std_dev } else { 1.0 });
        let centred = (x - &mean) / &units;
        let directions = principal_directions(&centred);
        let coordinates = centred.dot(&directions.t());
        let total_squares = centred.pow2().sum().max(f64::MIN_POSITIVE);
        let titles = [0, 1].map(|axis| {
            let percent = 100.0 * coordinates.column(axis).pow2().sum() / total_squares;
            format!("principal component {} ({percent:.0}% of the variance)", axis + 1)
        });
        Ok(Self::from_coordinates(mean, directions * &units, &coordinates, titles))
    }

    fn from_coordinates(
        origin: Array1<f64>,
        steps: Array2<f64>,
        coordinates: &Array2<f64>,
        titles: [String; 2],
    ) -> Self {
        let axes =
            [0, 1].map(|axis| Axis::around(titles[axis].clone(), coordinates.column(axis).iter().copied()));
        let points = coordinates.rows().into_iter().map(|row| (row[0], row[1])).collect();
        Self { is_projection: origin.len() > 2, origin, steps, points, axes }
    }

    /// The samples at these places of the picture.
    pub fn samples(&self, places: &[Point]) -> Array2<f64> {
        let coordinates: Vec<[f64; 2]> = places.iter().map(|&(x, y)| [x, y]).collect();
        Array2::from(coordinates).dot(&self.steps) + &self.origin
    }
}

/// The two leading eigenvectors of XᵀX, as rows, by orthogonal iteration: V ← orthonormalise(V XᵀX).
///
/// A few dozen steps are exact enough for a picture, and each is linear in the size of X. A full SVD of the largest
/// X that is drawn would take some hundred times the work.
fn principal_directions(centred: &Array2<f64>) -> Array2<f64> {
    let normalised = |vector: Array1<f64>| &vector / vector.dot(&vector).sqrt().max(f64::MIN_POSITIVE);
    // Any start will do that is unlikely to be orthogonal to the answer.
    let mut directions = Array2::from_shape_fn((2, centred.ncols()), |(axis, feature)| {
        ((1 + axis + 2 * feature) as f64).sin()
    });
    for _ in 0..40 {
        let product = directions.dot(&centred.t()).dot(centred);
        let first = normalised(product.row(0).to_owned());
        let second = normalised(&product.row(1) - &first * first.dot(&product.row(1)));
        directions.row_mut(0).assign(&first);
        directions.row_mut(1).assign(&second);
    }
    directions
}
