//! The kernel operator, and kernel ridge.

use gramsvm::{
    Compute, Device, Gram, Kernel, Learner, Model, Ridge, Scaling, Split, Status, Targets, cross_validate,
};
use ndarray::{Array1, Array2, Axis, s};

use crate::generate::{noise, sparse, thinned};
use crate::referee::{assert_within, gram};
use crate::{assert_fails, assert_ran_on, devices};

fn norm(vector: ndarray::ArrayView1<'_, f64>) -> f64 {
    vector.dot(&vector).sqrt()
}

/// A smooth target, noise, a huge target and zeros.
fn targets(x: &Array2<f64>) -> Array2<f64> {
    let mut targets = noise(x.nrows(), 4, 9);
    targets.column_mut(0).assign(&x.column(0).mapv(f64::sin));
    targets.column_mut(2).mapv_inplace(|value| value * 1e100);
    targets.column_mut(3).fill(0.0);
    targets
}

#[test]
fn an_operator_multiplies_from_both_sides() {
    for (density, device) in
        [1.0, 0.1].into_iter().flat_map(|density| devices().into_iter().map(move |device| (density, device)))
    {
        let [x, y] = [90, 70].map(|rows| thinned(rows, 40, density, rows as u64));
        let kernel = Kernel::Laplacian { gamma: 0.05.into() };
        let exact = gram(&kernel, &x, &y);
        let operator = Gram::new(kernel).device(device).operator(&sparse(&x), &y).unwrap();
        let [right, left] = [70, 90].map(|rows| noise(rows, 2, 1));
        assert_within(&operator.product(&right).unwrap(), &exact.dot(&right), 1e-4);
        assert_within(&operator.transposed_product(&left).unwrap(), &exact.t().dot(&left), 1e-4);
        // After the first product with a vector, the samples are not sent again.
        let uploads = [0, 1].map(|column| {
            let before = operator.usage().bytes_uploaded;
            let vector = right.column(column);
            assert_within(&operator.product(&vector).unwrap(), &exact.dot(&vector), 1e-4);
            operator.usage().bytes_uploaded - before
        });
        assert!(4 * uploads[1] <= uploads[0], "{uploads:?}");
        assert_ran_on(device, &operator.usage());
        assert_fails(operator.product(&left), &["70 rows"]);
        assert_fails(operator.solve(&left, 1.0, 1e-6), &["with themselves"]);
    }
}

#[test]
fn solutions_meet_the_tolerance_that_they_report() {
    let cases = [
        (200, 3, Kernel::rbf(0.5), 0.01, 1e-10),
        (200, 3, Kernel::sigmoid(1.0, -1.0), 0.01, 1e-8),
        (1600, 6, Kernel::rbf(0.5), 0.01, 1e-9),
        (1600, 3, Kernel::rbf(0.1), 1e-6, 1e-6),
        (1600, 3, Kernel::Linear, 1.0, 1e-9),
        (1600, 70, Kernel::Matern32 { gamma: 0.01.into() }, 0.1, 1e-9),
    ];
    for (n_rows, n_features, kernel, ridge, tol) in cases {
        let x = noise(n_rows, n_features, 2);
        let b = targets(&x);
        let subject = Gram::new(kernel.clone()).device(Device::Cpu);
        let found = subject.operator(&x, &x).unwrap().solve(&b, ridge, tol).unwrap();
        assert!(
            found.status == Status::Converged && found.n_products < 500,
            "{kernel}: {}",
            found.n_products
        );
        let c = &found.coefficients;
        let residuals = subject.product(&x, &x, c).unwrap() + ridge * c - &b;
        for (residual, target) in residuals.columns().into_iter().zip(b.columns()) {
            assert!(norm(residual) <= 1.05 * tol * norm(target), "{kernel}: {}", norm(residual));
        }
    }
}

#[test]
fn every_device_and_thread_count_solves_alike() {
    let x = noise(1600, 4, 3);
    let b = x.column(1).mapv(f64::cos);
    let solve = |compute: Compute| {
        let operator = Gram::new(Kernel::rbf(0.5)).device(compute).operator(&x, &x).unwrap();
        (operator.solve(&b, 0.1, 1e-8).unwrap().coefficients, operator.usage())
    };
    let [one, three] = [1, 3].map(|count| solve(Compute { threads: Some(count), ..Device::Cpu.into() }).0);
    assert_eq!(one, three);
    for device in devices() {
        let (found, usage) = solve(device.into());
        assert_ran_on(device, &usage);
        assert_within(&found, &one, 1e-5);
    }
}

#[test]
fn a_tolerance_beyond_float64_stalls() {
    let x = noise(1600, 3, 4);
    let operator = Gram::new(Kernel::rbf(0.2)).operator(&x, &x).unwrap();
    let found = operator.solve(&noise(1600, 1, 5), 0.01, 1e-18).unwrap();
    assert!(found.status == Status::Stalled && found.residual < 1e-10 && found.n_products < 200, "{found:?}");
    assert_fails(operator.solve(&noise(1600, 1, 5), -1.0, 1e-6), &["ridge is -1"]);
}

#[test]
fn a_ridge_model_takes_weights_as_copies_and_survives_a_file() {
    let x = noise(90, 3, 6);
    let y = x.column(0).mapv(|value| 100.0 + 20.0 * value.sin());
    let weights = Array1::from_shape_fn(90, |row| (row % 3) as f64);
    let rows: Vec<usize> = (0..90).flat_map(|row| std::iter::repeat_n(row, row % 3)).collect();
    let estimator = Ridge::new().kernel(Kernel::rbf(0.3)).alpha(0.05).scale(Scaling::Standard);
    let copied = estimator.fit(&x.select(Axis(0), &rows), &y.select(Axis(0), &rows)).unwrap();
    let model = estimator.clone().sample_weight(&weights).fit(&x, &y).unwrap();
    let report = model.report();
    assert!(report.converged() && model.r2(&x, &y).unwrap() > 0.95);
    approx::assert_relative_eq!(report.primal_objective, copied.report().dual_objective, max_relative = 1e-8);

    let loaded = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_within(
        &loaded.decision_function(&x).unwrap().slice_move(s![.., 0]),
        &copied.predict(&x).unwrap(),
        1e-4,
    );

    let targets = Targets::Values(y.to_vec());
    let split = Split { train: (0..70).collect(), test: (70..90).collect() };
    let params = estimator.into();
    assert!(cross_validate(&params, &x, &targets, &[split], gramsvm::Metric::R2).unwrap()[0] > 0.9);
    assert_fails(Learner::new(params).partial_fit(&x, &targets, None), &["task is ridge"]);
}
