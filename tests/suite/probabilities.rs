//! Platt scaling and pairwise coupling.

use gramsvm::{ClassWeight, Kernel, Label, MultiClass, NuSvc, Solver, Svc};
use ndarray::{Array1, Axis, array};

use crate::assert_ran_on;
use crate::devices;
use crate::generate::{blobs, noise};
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
            assert_ran_on(device, &model.scores_and_usage(&x).unwrap().1);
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
    let probes = array![[-0.5], [0.0], [0.5]];
    let estimator = Svc::new().kernel(Kernel::Linear).probability(true);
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

/// A tenth of the rows are of class 1. With three classes, a fifth are of class 2.
fn imbalanced(classes: usize, separation: f64, seed: u64) -> (ndarray::Array2<f64>, Array1<usize>) {
    let y = Array1::from_shape_fn(1000, |row| [1, 2, 2, 0, 0, 0, 0, 0, 0, 0][row % 10] % classes);
    let mut x = noise(1000, 3, seed);
    y.iter().enumerate().for_each(|(row, &class)| x[[row, class]] += separation);
    (x, y)
}

#[test]
fn class_weights_move_the_predictions_and_not_the_probabilities() {
    for (classes, scheme) in
        [(2, MultiClass::OneVsOne), (3, MultiClass::OneVsOne), (3, MultiClass::OneVsRest)]
    {
        let (x, y) = imbalanced(classes, 1.0, 4);
        for class_weight in [ClassWeight::Balanced, ClassWeight::Given(vec![(Label::Integer(1), 6.0)])] {
            let estimator = Svc::new().multi_class(scheme).class_weight(class_weight).probability(true);
            let model = estimator.fit(&x, &y).unwrap();
            let probabilities = model.predict_proba(&x).unwrap();
            approx::assert_abs_diff_eq!(probabilities.column(1).mean().unwrap(), 0.1, epsilon = 0.02);

            let predicted = model.predict(&x).unwrap();
            let weighted = &probabilities * &Array1::from(model.class_weights().to_vec());
            assert!(
                weighted
                    .outer_iter()
                    .zip(&predicted)
                    .all(|(row, &class)| row.iter().all(|&value| value <= row[class]))
            );
            assert!(predicted.iter().filter(|&&class| class == 1).count() > 150);
        }
    }
}

#[test]
fn scores_that_say_nothing_give_the_base_rate() {
    for seed in 0..4 {
        let (x, y) = imbalanced(2, 0.0, seed);
        let model = Svc::new().class_weight(ClassWeight::Balanced).probability(true).fit(&x, &y).unwrap();
        approx::assert_abs_diff_eq!(
            model.predict_proba(&x).unwrap().column(1).mean().unwrap(),
            0.1,
            epsilon = 0.02
        );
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
