//! Stopping calls before they are done.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gramsvm::{Error, Gram, Kernel, Nystroem, Result, Status, Svc, cancellable};
use ndarray::Array1;

use crate::assert_ran_on;
use crate::devices;
use crate::generate::{blobs, noise};

/// A linear kernel, and how many of its values have been computed.
fn counting_kernel() -> (Kernel, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let kernel = Kernel::custom(move |x: &[f64], y: &[f64]| {
        counter.fetch_add(1, Relaxed);
        x.iter().zip(y).map(|(x, y)| x * y).sum()
    });
    (kernel, count)
}

/// Cancels after 5,000 kernel values, and asserts that far fewer than the call's half a million or more follow.
#[track_caller]
fn assert_stops_early<T>(count: &Arc<AtomicUsize>, call: impl FnOnce() -> Result<T>) {
    count.store(0, Relaxed);
    let watched = count.clone();
    let outcome = cancellable(move || watched.load(Relaxed) > 5000, call);
    assert!(matches!(outcome, Err(Error::Cancelled)));
    assert!(count.load(Relaxed) < 250_000, "{count:?} kernel values were computed");
}

#[test]
fn every_long_call_stops_early() {
    let (kernel, count) = counting_kernel();
    let (x, y) = blobs(1000, 2, 2, 0.1, 1);
    let gram = Gram::new(kernel.clone());
    assert_stops_early(&count, || gram.compute(&x, &x));
    assert_stops_early(&count, || gram.product(&x, &x, &Array1::<f64>::ones(1000)));
    assert_stops_early(&count, || Nystroem::fit(&kernel, &x, 1000, 0));
    assert_stops_early(&count, || Svc::new().kernel(kernel.clone()).n_landmarks(1000).fit(&x, &y));

    let many = noise(20_000, 2, 2);
    let map = Nystroem::fit(&kernel, &x, 50, 0).unwrap();
    assert_stops_early(&count, || map.transform(&many));
    let (x, y) = blobs(100, 2, 2, 0.1, 1);
    let model = Svc::new().kernel(kernel).fit(&x, &y).unwrap();
    assert_stops_early(&count, || model.predict(&many));
}

#[test]
fn a_call_cancelled_at_any_point_fails_and_spoils_nothing() {
    let (x, y) = blobs(300, 4, 2, 0.5, 3);
    for device in devices() {
        let estimator = Svc::new().device(device);
        let (expected, usage) = estimator.fit(&x, &y).unwrap().scores_and_usage(&x).unwrap();
        assert_ran_on(device, &usage);
        for checks_before_stop in 0.. {
            let model = estimator.fit(&x, &y).unwrap();
            let asked = AtomicUsize::new(0);
            let outcome = cancellable(
                move || asked.fetch_add(1, Relaxed) == checks_before_stop,
                || model.decision_function(&x),
            );
            assert_eq!(model.decision_function(&x).unwrap(), expected);
            match outcome {
                Ok(scores) => {
                    assert!(checks_before_stop > 0 && scores == expected);
                    break;
                }
                Err(error) => assert!(matches!(error, Error::Cancelled)),
            }
        }
    }
}

#[test]
fn the_time_limit_and_the_callback_cut_landmarks_short() {
    let (x, y) = blobs(400, 5, 2, 2.0, 4);
    let estimator = Svc::new().n_landmarks(400);
    let model = estimator.clone().time_limit(Duration::ZERO).fit(&x, &y).unwrap();
    assert_eq!((model.report().status, model.support().len()), (Status::TimeLimit, 32));
    assert!(model.report().warnings[0].contains("time limit"));

    let outcome = estimator.progress(|_| ControlFlow::Break(())).fit(&x, &y);
    assert!(matches!(outcome, Err(Error::Cancelled)));
}

#[test]
fn a_large_fit_that_runs_out_of_time_gives_a_samples_model() {
    let limit = Duration::from_secs(4);
    let (mut x, y) = blobs(32_768, 3, 2, 2.0, 1);
    // The sample is every fourth row of each class. The last feature marks the other rows, which use up the time.
    x.column_mut(2).indexed_iter_mut().for_each(|(row, mark)| *mark = f64::from(row / 2 % 4 != 0));
    let deadline = Instant::now() + limit + limit / 10;
    let n_marked_values = AtomicUsize::new(0);
    let kernel = Kernel::custom(move |first: &[f64], second: &[f64]| {
        // A few values of every row are computed before any fit.
        if first[2] + second[2] > 0.0 && n_marked_values.fetch_add(1, Relaxed) > 200_000 {
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        }
        (-0.5 * ((first[0] - second[0]).powi(2) + (first[1] - second[1]).powi(2))).exp()
    });
    let model = Svc::new().kernel(kernel).time_limit(limit).fit(&x, &y).unwrap();
    let report = model.report();
    assert!(report.status == Status::TimeLimit && report.warnings[0].contains("8192 rows"), "{report:?}");
    assert!(model.support().iter().all(|&row| x[[row, 2]] == 0.0));
    let found = model.decision_function(x.slice(ndarray::s![..200, ..])).unwrap();
    assert!(found.iter().zip(&y).filter(|&(&score, &class)| usize::from(score > 0.0) == class).count() > 190);
}
