//! Integer arithmetic is exact on pixels and counts, and elsewhere changes no label.

use gramsvm::{Device, Kernel, Model, Svc};
use ndarray::{Array1, Array2};

use crate::generate::{blobs, noise};
use crate::referee::{assert_certified, assert_within, scores};

/// Two classes of whole numbers from 0 to 255.
fn pixels(rows: usize, features: usize, seed: u64) -> (Array2<f64>, Array1<usize>) {
    let (x, y) = blobs(rows, features, 2, 0.2, seed);
    (x.mapv(|value| (128.0 + 60.0 * value).round().clamp(0.0, 255.0)), y)
}

fn fit(x: &Array2<f64>, y: &Array1<usize>) -> Model {
    Svc::new().c(10.0).device(Device::Cpu).fit(x, y).unwrap().into()
}

#[track_caller]
fn assert_exact_labels(model: &Model, train: &Array2<f64>, x: &Array2<f64>) {
    let expected = scores(model, train, x).column(0).mapv(|score| f64::from(score > 0.0));
    assert_eq!(model.predict(x).unwrap().to_values().unwrap()[..], expected.to_vec());
}

#[test]
fn pixels_are_certified_in_any_unit() {
    // These widths leave a word partly filled.
    for (features, unit, origin) in [(33, 1.0, 0.0), (67, 1.0 / 255.0, 0.0), (130, 0.3, -40.0)] {
        let (levels, y) = pixels(1400, features, 1);
        let x = levels * unit + origin;
        let model = fit(&x, &y);
        assert_certified(&model, &x, &y);
        assert_exact_labels(&model, &x, &x);
    }
}

#[test]
fn rows_off_the_lattice_are_not_rounded() {
    let (clean, y) = pixels(1400, 40, 2);
    let mut spoilt = clean.clone();
    for (row, cell) in [(701, 100.5), (702, 256.0), (703, -1.0), (704, 1e5)] {
        spoilt[[row, 7]] = cell;
    }
    let gamma = Kernel::rbf(1e-5);
    for train in [&clean, &spoilt] {
        let model = Svc::new().kernel(gamma.clone()).c(10.0).device(Device::Cpu).fit(train, &y).unwrap();
        assert_certified(&model, train, &y);
        for new in [&spoilt, &(&clean + 0.4)] {
            assert_within(&model.decision_function(new).unwrap(), &scores(&model, train, new), 1e-3);
            assert_exact_labels(&model, train, new);
        }
    }
}

#[test]
fn rounding_changes_no_label_even_at_the_boundary() {
    let (x, y) = blobs(600, 96, 2, 0.2, 3);
    let model = fit(&x, &y);
    let score_of = |points: &Array2<f64>| scores(&model, &x, points).column(0).to_owned();

    // Bisection between rows of opposite classes brings both ends far nearer the boundary than rounding moves them.
    let mut ends = [0, 1].map(|class| x.slice(ndarray::s![class..100;2, ..]).to_owned());
    for _ in 0..16 {
        let middle = (&ends[0] + &ends[1]) / 2.0;
        for (row, score) in score_of(&middle).iter().enumerate() {
            ends[usize::from(*score > 0.0)].row_mut(row).assign(&middle.row(row));
        }
    }
    let far = noise(20, 96, 4) * 50.0;
    let new = ndarray::concatenate![ndarray::Axis(0), noise(2000, 96, 5), ends[0], ends[1], far];
    assert_exact_labels(&model, &x, &new);
}
