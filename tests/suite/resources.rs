//! Limits, cancellation, width and concurrency.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gramsvm::{Device, Error, Gram, Kernel, Progress, Scaling, Solver, Status, Svc};
use ndarray::{Array1, Array2};
use sprs::CsMat;

use crate::assert_ran_on;
use crate::devices;
use crate::generate::{blobs, sparse, thinned};
use crate::referee::{assert_within, kkt_gap};

#[test]
fn an_iteration_limit_gives_a_usable_model_that_says_so() {
    let (x, y) = blobs(400, 2, 2, 2.0, 1);
    for (solver, steps) in [(Solver::Decomposition, 20), (Solver::Clarabel, 4)] {
        let model = Svc::new().solver(solver).max_iterations(steps).fit(&x, &y).unwrap();
        assert_eq!((model.report().status, model.report().iterations), (Status::IterationLimit, steps));
        approx::assert_relative_eq!(model.report().kkt_gap, kkt_gap(&model, &x, &y), max_relative = 1e-6);
        assert!(
            model.report().warnings[0].contains("stopped early") && model.accuracy(&x, &y).unwrap() > 0.8
        );
    }
}

#[test]
fn a_time_limit_gives_a_usable_model_that_says_so() {
    let (x, y) = blobs(400, 2, 2, 2.0, 1);
    // The callback uses up the time after the first round. Where a busy machine has let the limit pass before that
    // round, the fit shows nothing, and the next limit is tried.
    for limit in [0.05, 1.0, 20.0].map(Duration::from_secs_f64) {
        let has_slept = Arc::new(AtomicBool::new(false));
        let sleep_once = {
            let has_slept = has_slept.clone();
            move |progress: &Progress| {
                if progress.iterations > 0 && !has_slept.swap(true, Relaxed) {
                    std::thread::sleep(limit);
                }
                ControlFlow::Continue(())
            }
        };
        let model = Svc::new().time_limit(limit).tol(1e-9).progress(sleep_once).fit(&x, &y).unwrap();
        assert_eq!(model.report().status, Status::TimeLimit);
        if has_slept.load(Relaxed) {
            assert!(model.accuracy(&x, &y).unwrap() > 0.8);
            return;
        }
    }
    panic!("no fit finished a round");
}

#[test]
fn the_callback_hears_of_inner_fits_and_can_cancel_them() {
    let (x, y) = blobs(600, 2, 3, 0.5, 2);
    let calls = Arc::new(AtomicUsize::new(0));
    let after = calls.clone();
    let outcome = Svc::new().probability(true).threads(1).progress(move |progress| {
        assert_eq!(progress.problems, 3 * 6);
        if progress.problems_done < 2 {
            ControlFlow::Continue(())
        } else {
            after.fetch_add(1, Relaxed);
            ControlFlow::Break(())
        }
    });
    assert!(matches!(outcome.fit(&x, &y), Err(Error::Cancelled)));
    assert_eq!(calls.load(Relaxed), 1);
}

#[test]
fn an_index_near_the_limit_costs_no_memory() {
    let x = thinned(80, 40, 0.1, 3);
    let y = blobs(80, 1, 2, 0.0, 0).1;
    let (starts, features, values) = sparse(&x).into_raw_storage();
    let wide = CsMat::new(
        (80, 1 << 31),
        starts,
        features.into_iter().map(|feature| (1 << 31) - 1 - (39 - feature) * 50_000_000).collect(),
        values,
    );
    for device in devices() {
        for kernel in [Kernel::Linear, Kernel::rbf(0.05)] {
            let estimator = Svc::new().kernel(kernel).scale(Scaling::Standard).tol(1e-6).device(device);
            let model =
                gramsvm::Model::from_bytes(&estimator.fit(&wide, &y).unwrap().to_bytes().unwrap()).unwrap();
            assert_ran_on(device, &model.report().usage);
            assert_within(
                &model.decision_function(&wide).unwrap(),
                &estimator.fit(&x, &y).unwrap().decision_function(&x).unwrap(),
                1e-4,
            );
        }
    }
}

#[test]
fn more_than_four_billion_kernel_values_add_up() {
    let x = Array2::from_shape_fn((66_000, 1), |(row, _)| (row % 3) as f32);
    let gram = Gram::new(Kernel::Linear).device(Device::Cpu);
    let (sums, usage) =
        gram.product_with_usage(&x, x.slice(ndarray::s![1.., ..]), &Array1::<f32>::ones(65_999)).unwrap();
    assert_eq!((usage.kernel_values, usage.float64_values), (66_000 * 65_999, 0));
    assert_eq!(sums, &x.column(0) * 66_000.0);
}

#[test]
fn fits_from_several_threads_agree() {
    let (x, y) = blobs(700, 4, 3, 1.0, 4);
    for device in devices() {
        let fit = || {
            let model = Svc::new().device(device).fit(&x, &y).unwrap();
            assert_ran_on(device, &model.report().usage);
            model.predict(&x).unwrap()
        };
        let all = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(fit)).map(|thread| thread.join().unwrap())
        });
        assert!(all.iter().all(|labels| *labels == all[0]));
    }
}

#[test]
fn a_tall_linear_fit_that_stops_early_is_usable() {
    let (x, y) = blobs(20_000, 6, 2, 0.7, 5);
    let whole = Svc::new().kernel(gramsvm::Kernel::Linear).fit(&x, &y).unwrap();
    let cut = Svc::new().kernel(gramsvm::Kernel::Linear).max_iterations(whole.report().iterations * 3 / 4);
    let cut = cut.fit(&x, &y).unwrap();
    assert_eq!(cut.report().status, Status::IterationLimit);
    approx::assert_abs_diff_eq!(
        cut.accuracy(&x, &y).unwrap(),
        whole.accuracy(&x, &y).unwrap(),
        epsilon = 0.01
    );
}
