//! A row that float32 cannot serve gets float64, and the other rows do not.

use gramsvm::{Device, Gram, Kernel, Svc, Usage};
use ndarray::{Array1, Array2};

use crate::generate::{blobs, noise, thinned};
use crate::referee::{assert_certified, assert_within, gram, scores};
use crate::{assert_ran_on, devices};

/// Dense and sparse samples with one odd row, and the kernel that it is odd for.
fn cases() -> Vec<(Array2<f64>, Array1<usize>, Kernel)> {
    let (dense, y) = blobs(1200, 6, 2, 0.5, 1);
    let mut cases = Vec::new();
    for x in [dense, thinned(1200, 40, 0.15, 2)] {
        let mut with_empty_row = x.clone();
        with_empty_row.row_mut(600).fill(0.0);
        cases.push((with_empty_row, y.clone(), Kernel::polynomial(0.1, 3, 0.0)));
        for cell in [1e3, 1e9, 1e25] {
            let mut with_outlier = x.clone();
            with_outlier[[600, 2]] = cell;
            cases.push((with_outlier, y.clone(), Kernel::rbf(0.2)));
        }
    }
    cases
}

#[track_caller]
fn assert_mostly_float32(device: Device, usage: &Usage, share: f64) {
    assert_ran_on(device, usage);
    assert!((usage.float64_values as f64) < share * usage.kernel_values as f64, "{usage:?}");
}

#[test]
fn one_odd_row_leaves_a_fit_and_its_predictions_in_float32() {
    for (x, y, kernel) in cases() {
        for device in devices() {
            let model = Svc::new().kernel(kernel.clone()).device(device).fit(&x, &y).unwrap();
            assert_certified(&model, &x, &y);
            assert_mostly_float32(device, &model.report().usage, 0.4);
            let (found, usage) = model.scores_and_usage(&x).unwrap();
            assert_mostly_float32(device, &usage, 0.02);
            assert_within(&found, &scores(&model, &x, &x), 1e-3);
        }
    }
}

#[test]
fn one_odd_row_leaves_a_matrix_and_its_product_in_float32() {
    for (x, _, kernel) in cases() {
        let x = x.slice_move(ndarray::s![500..800, ..]).mapv(|value| value as f32);
        let exact = gram(&kernel, &x.mapv(f64::from), &x.mapv(f64::from));
        let coefficients = noise(300, 2, 3);
        for device in devices() {
            let subject = Gram::new(kernel.clone()).device(device);
            let mut values = Array2::<f32>::zeros((300, 300));
            assert_mostly_float32(device, &subject.compute_into(&x, &x, values.view_mut()).unwrap(), 0.02);
            assert_within(&values, &exact, 1e-4);
            let (sums, usage) = subject.product_with_usage(&x, &x, &coefficients).unwrap();
            assert_mostly_float32(device, &usage, 0.02);
            assert_within(&sums, &exact.dot(&coefficients), 1e-3);
        }
    }
}

/// The kernel values are then about 10¹², and the scores are small differences between them.
#[test]
fn a_huge_constant_column_leaves_the_scores_right() {
    let (x, y) = blobs(300, 4, 2, 0.7, 4);
    let mut shifted = x.clone();
    shifted.push_column(Array1::from_elem(300, 1e6).view()).unwrap();
    // The coefficients add up to zero, so the column changes no score.
    for kernel in [Kernel::Linear, Kernel::polynomial(1.0, 1, 0.0)] {
        let estimator = Svc::new().kernel(kernel).tol(1e-4);
        let expected = estimator.fit(&x, &y).unwrap().decision_function(&x).unwrap();
        let model = estimator.fit(&shifted, &y).unwrap();
        assert_within(&model.decision_function(&shifted).unwrap(), &expected, 0.02);
    }
}
