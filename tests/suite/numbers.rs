//! Inputs on which float32, or careless float64, goes wrong.

use gramsvm::{Device, Kernel, Solver, Status, Svc, Svr, Task};
use ndarray::{Array1, Array2, Axis, array, s};
use proptest::prelude::*;

use crate::assert_ran_on;
use crate::generate::{TASKS, blobs, kernels, noise, params, targets, thinned};
use crate::referee::{assert_certified, assert_within, scores};
use crate::{assert_fails, cases, devices};

#[test]
fn a_huge_c_on_overlapping_classes_is_certified() {
    let (x, y) = blobs(600, 5, 2, 0.3, 1);
    for device in devices() {
        assert_certified(
            &Svc::new().kernel(Kernel::rbf(0.001)).c(1e5).device(device).fit(&x, &y).unwrap(),
            &x,
            &y,
        );
    }
}

#[test]
fn offsets_and_raw_counters_give_the_same_model() {
    let (x, y) = blobs(400, 4, 2, 0.5, 2);
    for device in devices() {
        let fit = |x: &Array2<f64>, gamma: f64| {
            let model = Svc::new().kernel(Kernel::rbf(gamma)).tol(1e-5).device(device).fit(x, &y).unwrap();
            assert_certified(&model, x, &y);
            model.decision_function(x).unwrap()
        };
        assert_within(&fit(&(&x + 1000.0), 0.25), &fit(&x, 0.25), 1e-4);
        assert_within(&fit(&(&x * 1e6 + 5e6), 0.25e-12), &fit(&x, 0.25), 1e-4);
    }
}

#[test]
fn tight_clusters_far_apart_are_certified() {
    for (device, apart) in
        devices().into_iter().flat_map(|device| [30.0, 1e3, 1e9].map(|apart| (device, apart)))
    {
        let (mut x, y) = blobs(200, 3, 2, 0.5, 3);
        x.slice_mut(s![..100, ..]).mapv_inplace(|value| value + apart);
        assert_certified(
            &Svc::new().kernel(Kernel::rbf(1.0)).c(10.0).device(device).fit(&x, &y).unwrap(),
            &x,
            &y,
        );
    }
}

#[test]
fn a_kernel_of_low_rank_ends() {
    let (x, y) = blobs(3000, 1, 2, 0.5, 4);
    for coef0 in [0.0, 1.0] {
        assert_certified(
            &Svc::new().kernel(Kernel::polynomial(1.0, 4, coef0)).c(100.0).fit(&x, &y).unwrap(),
            &x,
            &y,
        );
    }
    let regression =
        Svr::new().kernel(Kernel::polynomial(1.0, 4, 0.0)).c(100.0).fit(&x, &x.column(0).mapv(f64::sin));
    assert!(regression.unwrap().report().converged());
}

/// The kernel values are near 8e17, too large for float32, so no GPU would take part. With the smaller step they
/// differ only in their last four bits, and the solver needs its double-double refinement.
#[test]
fn a_huge_constant_column_converges_to_the_exact_solution() {
    for step in [1.0f64, 1e-3] {
        let x = array![[30_000.0, 0.0], [30_000.0, step]];
        let model = Svc::new().kernel(Kernel::polynomial(1.0, 2, 0.0)).fit(&x, &[0, 1]).unwrap();
        assert_eq!(model.report().status, Status::Converged);
        // Two rows have α = 2 / (K₁₁ + K₂₂ - 2 K₁₂). Here K₁₁ = K₁₂, so the first row's score is the intercept.
        let alpha = 2.0 / (2.0 * (30_000.0 * step).powi(2) + step.powi(4));
        let machine = &model.machines()[0];
        assert_within(&(Array1::from(machine.coefficients.clone()) / alpha), &array![-1.0, 1.0], 1e-3);
        approx::assert_abs_diff_eq!(machine.intercept, -1.0, epsilon = 1e-3);
        assert_eq!(model.predict(&x).unwrap(), array![0, 1]);
    }
}

#[test]
fn a_high_degree_never_gives_nan() {
    let (x, y) = blobs(100, 4, 2, 1.0, 5);
    let estimator = Svc::new().kernel(Kernel::polynomial(1.0, 30, 0.0));
    let model = estimator.fit(&(&x * 50.0), &y).unwrap();
    assert!(model.decision_function(&(&x * 50.0)).unwrap().iter().all(|score| score.is_finite()));
    assert_fails(estimator.fit(&(&x * 1e7), &y), &["overflows", "scale"]);
    assert_fails(model.predict(&(&x * 1e9)), &["overflows", "row 0"]);
}

#[test]
fn an_indefinite_kernel_ends_at_a_kkt_point() {
    let (x, y) = blobs(300, 3, 2, 0.5, 6);
    let estimator = Svc::new().kernel(Kernel::sigmoid(2.0, -1.0)).c(10.0);
    for device in devices() {
        assert_certified(&estimator.clone().device(device).fit(&x, &y).unwrap(), &x, &y);
    }
    assert_fails(estimator.solver(Solver::Clarabel).fit(&x, &y), &["positive semi-definite"]);
}

#[test]
fn threads_do_not_change_a_bit() {
    for (features, density, kernel) in [
        (6, 1.0, Kernel::rbf(0.2)),
        (200, 1.0, Kernel::rbf(0.005)),
        (80, 0.1, Kernel::rbf(0.1)),
        (9, 1.0, Kernel::Linear),
    ] {
        let x = thinned(1600, features, density, 7);
        for task in [Task::Svc, Task::NuSvr] {
            let fit = |threads| {
                let mut params = params(task, kernel.clone());
                params.compute.device = Device::Cpu;
                params.compute.threads = Some(threads);
                let model = params.fit(&x, &targets(task, &x), None).unwrap();
                (model.machines().to_vec(), model.decision_function(&x).unwrap())
            };
            assert!(fit(1) == fit(3) && fit(3) == fit(3));
        }
    }
}

#[test]
fn a_row_scores_alike_alone_and_in_a_batch() {
    let (x, y) = blobs(300, 4, 4, 1.0, 8);
    for device in devices() {
        let model = Svc::new().c(100.0).device(device).fit(&x, &y).unwrap();
        let (all, usage) = model.scores_and_usage(&x).unwrap();
        assert_ran_on(device, &usage);
        let labels = model.predict(&x).unwrap();
        for row in (0..300).step_by(23) {
            let alone = x.slice(s![row..=row, ..]);
            assert_eq!(model.decision_function(alone).unwrap().row(0), all.row(row));
            assert_eq!(model.predict(alone).unwrap()[0], labels[row]);
        }
    }
}

#[test]
fn labels_at_the_boundary_do_not_depend_on_rounding() {
    let (x, y) = blobs(300, 2, 2, 1.0, 9);
    for device in devices() {
        let model = Svc::new().device(device).fit(&x, &y).unwrap();
        assert_ran_on(device, &model.scores_and_usage(&x).unwrap().1);
        let along = |share: f64| array![[4.0 * share - 2.0, 0.0]];
        let mut low = 0.0;
        let mut high = 1.0;
        for _ in 0..50 {
            let middle = (low + high) / 2.0;
            if scores(&model, &x, &along(middle))[[0, 0]] > 0.0 {
                low = middle;
            } else {
                high = middle;
            }
        }
        assert_eq!(
            (model.predict(&along(low - 1e-10)).unwrap()[0], model.predict(&along(high + 1e-10)).unwrap()[0]),
            (1, 0)
        );
    }
}

proptest! {
    #![proptest_config(cases(30))]

    /// With `tol` at each power of ten in turn, some rows are just within the error estimate.
    #[test]
    fn scores_are_within_tol_of_float64(
        task in 0..5usize, kernel in 1..3usize, c in -1..4i32, tol in 2..6i32, features in 1..40usize, is_discrete: bool, seed in 0..1000u64,
    ) {
        let x = noise(500, features, seed).mapv(|value| if is_discrete { value.round() } else { value + 1.0 });
        let train = x.slice(s![..300, ..]).to_owned();
        let task = TASKS[task];
        for device in devices() {
            let mut params = params(task, kernels()[kernel].clone());
            params.c = 10f64.powi(c);
            params.tol = 0.1f64.powi(tol);
            params.compute = device.into();
            params.max_iterations = Some(20_000);
            let model = params.fit(&train, &targets(task, &train), None).unwrap();
            assert_ran_on(device, &model.report().usage);
            assert_within(&model.decision_function(&x).unwrap(), &scores(&model, &train, &x), params.tol);
        }
    }

    #[test]
    fn random_fits_are_certified(rows in 2..900usize, features in 1..30usize, kernel in 0..4usize, c in -2..3i32, seed in 0..1000u64) {
        let (x, y) = blobs(rows, features, 2, 0.3, seed);
        for device in devices() {
            let model = Svc::new().kernel(kernels()[kernel].clone()).c(10f64.powi(c)).device(device).fit(&x, &y).unwrap();
            assert_certified(&model, &x, &y);
            prop_assert!(model.report().primal_objective >= model.report().dual_objective);
        }
    }
}

#[test]
fn the_objectives_are_those_of_the_coefficients() {
    let (x, y) = blobs(500, 3, 2, 0.5, 10);
    let model = Svc::new().c(3.0).fit(&x, &y).unwrap();
    let scores = scores(&model, &x, &x).remove_axis(Axis(1));
    let machine = &model.machines()[0];
    let terms = machine.vectors.iter().zip(&machine.coefficients);
    let half_norm: f64 = terms
        .map(|(&at, value)| value * (scores[model.support()[at as usize]] - machine.intercept) / 2.0)
        .sum();
    let loss: Array1<f64> =
        (1.0 - y.mapv(|label| 2.0 * label as f64 - 1.0) * scores).mapv(|miss| miss.max(0.0));
    approx::assert_relative_eq!(
        model.report().primal_objective,
        half_norm + 3.0 * loss.sum(),
        max_relative = 1e-5
    );
    let total: f64 = machine.coefficients.iter().map(|value| value.abs()).sum();
    approx::assert_relative_eq!(model.report().dual_objective, total - half_norm, max_relative = 1e-5);
}

#[test]
fn errors_that_share_a_cause_stay_within_tol() {
    let noisy = noise(30_000, 3, 11);
    for (x, task) in [
        (noisy.clone(), Task::OneClass),
        (noisy.mapv(f64::round), Task::OneClass),
        (noisy.mapv(f64::round), Task::Svr),
    ] {
        let mut params = params(task, Kernel::rbf(0.03));
        let probes = noise(100, 3, 12);
        params.tol = 3e-4;
        params.compute = Device::Cpu.into();
        let mut model = params.fit(&x, &targets(task, &noisy), None).unwrap();
        for device in devices() {
            model.set_compute(device);
            let (found, usage) = model.scores_and_usage(&probes).unwrap();
            // The estimate of the error may send every row to float64.
            if usage.float64_values < usage.kernel_values {
                assert_ran_on(device, &usage);
            }
            assert_within(&found, &scores(&model, &x, &probes), params.tol);
        }
    }
}
