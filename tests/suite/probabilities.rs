//! Platt scaling and pairwise coupling.

use gramsvm::{Kernel, MultiClass, NuSvc, Solver, Svc};
use ndarray::{Array1, Axis, array};

use crate::devices;
use crate::generate::blobs;
use crate::referee::assert_within;

#[test]
fn predictions_are_the_most_probable_class_and_scores_do_not_change() {
    for (classes, scheme) in
        [(2, MultiClass::OneVsOne), (4, MultiClass::OneVsOne), (4, MultiClass::OneVsRest)]
    {
        let (x, y) = blobs(200, 3, classes, 1.0, 1);
        for (device, solver) in devices()
            .into_iter()
            .flat_map(|device| [(device, Solver::Decomposition), (device, Solver::Clarabel)])
        {
            let plain = NuSvc::new().nu(0.45).multi_class(scheme).device(device).solver(solver);
            let model = plain.clone().probability(true).fit(&x, &y).unwrap();
            let probabilities = model.predict_proba(&x).unwrap();
            assert_within(&probabilities.sum_axis(Axis(1)), &Array1::ones(200), 1e-12);
            for (row, label) in probabilities.rows().into_iter().zip(model.predict(&x).unwrap()) {
                assert!(row.iter().all(|&probability| 0.0 < probability && probability <= row[label]));
            }
            assert_within(
                &model.decision_function(&x).unwrap(),
                &plain.fit(&x, &y).unwrap().decision_function(&x).unwrap(),
                1e-3,
            );
        }
    }
}

#[test]
fn probabilities_are_near_the_true_ones_and_follow_weights() {
    // The classes are unit clouds at 1 and -1, so the true log-odds of the second are about -2x.
    let (x, y) = blobs(4000, 1, 2, 1.0, 2);
    let (probes, estimator) =
        (array![[-0.5], [0.0], [0.5]], Svc::new().kernel(Kernel::Linear).probability(true));
    for prior in [1.0, 3.0] {
        let model = estimator
            .clone()
            .sample_weight(&y.mapv(|label| if label == 1 { prior } else { 1.0 }))
            .fit(&x, &y)
            .unwrap();
        let truth = probes.column(0).mapv(|x: f64| 1.0 / (1.0 + (2.0 * x).exp() / prior));
        assert_within(&model.predict_proba(&probes).unwrap().column(1).to_owned(), &truth, 0.04);
    }
}

#[test]
fn the_seed_decides_the_folds() {
    let (x, y) = blobs(100, 2, 2, 0.7, 3);
    let fit = |seed| Svc::new().probability(true).seed(seed).fit(&x, &y).unwrap().machines()[0].sigmoid;
    assert!(fit(1) == fit(1) && fit(1) != fit(2));
}

#[test]
fn a_handful_of_rows_is_never_reversed() {
    for (rows, seed) in (2..16).flat_map(|rows| (0..10).map(move |seed| (rows, seed))) {
        let (x, y) = blobs(rows, 2, 2, 6.0, seed);
        assert_eq!(Svc::new().probability(true).fit(&x, &y).unwrap().predict(&x).unwrap(), y);
        let (x, y) = blobs(rows, 2, 2, 0.0, seed);
        assert!(Svc::new().probability(true).fit(&x, &y).unwrap().machines()[0].sigmoid.unwrap().slope > 0.0);
    }
}
