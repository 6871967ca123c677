//! Kinds of input on which a certificate is easily fooled, or a solver easily stalls.

use gramsvm::{Gamma, Kernel, Model, MultiClass, NuSvc, NuSvr, Status, Svc, Svr};
use ndarray::{Array1, Array2};

use super::assert_truthful;
use super::exact::{Training, judge};
use crate::generate::{blobs, noise};

#[track_caller]
fn assert_optimal(model: &Model, x: &Array2<f64>, y: &[f64], weights: Option<&[f64]>) {
    let ones = vec![1.0; y.len()];
    let ruling = judge(model, &Training { x, y, weights: weights.unwrap_or(&ones) });
    assert_truthful(model, ruling, "the fit");
    assert!(model.report().converged(), "{:?} {ruling:?}", model.report());
}

fn classes(rows: usize, features: usize, n_classes: usize, spread: f64) -> (Array2<f64>, Vec<f64>) {
    let (x, y) = blobs(rows, features, n_classes, spread, 1);
    (x, y.iter().map(|&class| class as f64).collect())
}

/// Each feature in a unit of its own, from a hundredth to a thousand.
fn units(features: usize) -> Array1<f64> {
    Array1::from_shape_fn(features, |feature| 10f64.powf((7 * feature % 11) as f64 / 2.0 - 2.0))
}

/// The coefficients end far below C, after first steps that were not.
#[test]
fn a_cubic_kernel_on_unscaled_measurements() {
    let (x, y) = classes(400, 30, 2, 0.6);
    let x = (x + 3.0) * units(30);
    for c in [1.0, 100.0] {
        let model = Svc::new().kernel(Kernel::polynomial(Gamma::Auto, 3, 0.0)).c(c).fit(&x, &y).unwrap();
        assert_optimal(&model, &x, &y, None);
    }
}

#[test]
fn a_cubic_kernel_far_from_the_origin() {
    let (x, y) = classes(20, 30, 2, 0.0);
    let x = x + 2000.0;
    let model = Svc::new().kernel(Kernel::polynomial(Gamma::Scale, 3, 0.0)).fit(&x, &y).unwrap();
    assert_optimal(&model, &x, &y, None);
}

#[test]
fn crammer_singer_with_weights_over_nine_orders_is_feasible() {
    let (x, y) = classes(300, 20, 6, 0.2);
    let weights: Vec<f64> = (0..300).map(|row| 10f64.powf(f64::from(row * 37 % 91) / 10.0 - 5.0)).collect();
    let joint = Svc::new().kernel(Kernel::Linear).multi_class(MultiClass::CrammerSinger).c(100.0);
    assert_optimal(&joint.sample_weight(&weights).fit(&x, &y).unwrap(), &x, &y, Some(&weights));
}

#[test]
fn crammer_singer_on_unscaled_features() {
    let (x, y) = classes(400, 22, 6, 0.2);
    let x = x * units(22);
    let joint = Svc::new().kernel(Kernel::Linear).multi_class(MultiClass::CrammerSinger);
    assert_optimal(&joint.max_iterations(3_000_000).fit(&x, &y).unwrap(), &x, &y, None);
}

#[test]
fn linear_regression_at_a_huge_c_on_repeated_binary_rows() {
    for seed in 0..20 {
        let x = noise(60, 5, seed).mapv(|value| f64::from(value > 0.0));
        let y = noise(60, 1, seed + 100).column(0).to_vec();
        assert_optimal(&Svr::new().kernel(Kernel::Linear).c(1e6).fit(&x, &y).unwrap(), &x, &y, None);
    }
}

#[test]
fn nu_svr_whose_tube_has_no_width() {
    let x = noise(60, 20, 1);
    let y = noise(60, 1, 2).column(0).to_vec();
    let model = NuSvr::new().c(1e6).fit(&x, &y).unwrap();
    assert_optimal(&model, &x, &y, None);
    assert!(model.report().tube.unwrap() < 1e-3);
}

#[test]
fn nu_svc_without_a_margin_ends_soon_and_names_the_remedy() {
    let (x, y) = blobs(2000, 3, 2, 0.3, 1);
    let model = NuSvc::new().nu(0.2).fit(&x, &y).unwrap();
    let report = model.report();
    assert!(report.status == Status::Stalled && report.warnings[0].contains("raise nu"), "{report:?}");
    assert!(report.iterations < 50 * 2000, "{report:?}");
}
