//! Labels and weights.

use gramsvm::{
    ClassWeight, Classifier, Gamma, Grid, Kernel, Label, Learner, Model, MultiClass, NuSvc, Params, Scaling,
    Search, Solver, Svc, Svr, Targets, Task, k_fold,
};
use ndarray::{Array1, Axis, array, s};

use crate::assert_ran_on;
use crate::generate::{TASKS, blobs, noise, params, targets};
use crate::referee::assert_within;
use crate::{assert_fails, devices};

#[test]
fn classes_are_sorted_and_positive_scores_point_to_the_second() {
    let (x, y) = blobs(40, 2, 2, 4.0, 1);
    for order in [(0..40).collect::<Vec<_>>(), (0..40).rev().collect()] {
        let model = Svc::new().fit(&x.select(Axis(0), &order), &y.select(Axis(0), &order)).unwrap();
        assert_eq!(model.classes(), [0, 1]);
        assert_eq!(model.decision_function(&x).unwrap().column(0).mapv(|score| usize::from(score > 0.0)), y);
    }
}

#[test]
fn labels_may_be_of_any_kind() {
    let x = array![[0.0], [0.1], [5.0], [5.1]];
    assert_eq!(
        Svc::new().fit(&x, &["b", "b", "a", "a"]).unwrap().predict(&x).unwrap(),
        array!["b", "b", "a", "a"]
    );
    assert_eq!(Svc::new().fit(&x, &[0.5, 0.5, -7.25, -7.25]).unwrap().classes(), [-7.25, 0.5]);
    assert_eq!(
        Svc::new().fit(&x, &[i64::MAX, i64::MAX, i64::MAX - 1, i64::MAX - 1]).unwrap().classes(),
        [i64::MAX - 1, i64::MAX]
    );
    assert_eq!(
        Svc::new().fit(&x, &[true, true, false, false]).unwrap().predict(&x).unwrap(),
        array![true, true, false, false]
    );
}

#[test]
fn unsigned_labels_sort_by_value_and_survive_a_file() {
    let classes = [7, 1 << 63, u64::MAX - 1, u64::MAX];
    let (x, y) = blobs(24, 2, 4, 9.0, 1);
    let y = y.mapv(|class| classes[class]);
    let bytes = Svc::new().fit(&x, &y).unwrap().to_bytes().unwrap();
    let model: Classifier<u64> = Model::from_bytes(&bytes).unwrap().try_into().unwrap();
    assert_eq!(model.classes(), classes);
    assert_eq!(model.predict(&x).unwrap(), y);
    assert_eq!(model.labels()[3], Label::parse("18446744073709551615"));
}

#[test]
fn a_class_of_weight_zero_keeps_its_place_and_is_never_predicted() {
    let (x, y) = blobs(90, 2, 3, 5.0, 2);
    for (scheme, unweighted, probability) in [MultiClass::OneVsOne, MultiClass::OneVsRest]
        .into_iter()
        .flat_map(|s| (0..6).map(move |at| (s, at % 3, at < 3)))
    {
        let weights = ClassWeight::Given(vec![(Label::Integer(unweighted as i64), 0.0)]);
        let model = Svc::new()
            .multi_class(scheme)
            .class_weight(weights)
            .probability(probability)
            .fit(&x, &y)
            .unwrap();
        assert_eq!(model.classes().len(), 3);
        assert_eq!(model.decision_function(&x).unwrap().ncols(), 3);
        assert_eq!(model.n_support()[unweighted], 0);
        assert!(
            model
                .predict(&x)
                .unwrap()
                .iter()
                .zip(&y)
                .all(|(&found, &label)| found != unweighted && (label == unweighted || found == label))
        );
        assert!(!probability || model.predict_proba(&x).unwrap().column(unweighted).sum() == 0.0);
    }
}

#[test]
fn integer_weights_give_the_model_of_the_repeated_rows() {
    let x = noise(60, 3, 3);
    let weights = (0..60).map(|row| f64::from(row % 4)).collect::<Vec<_>>();
    let repeated: Vec<usize> = (0..60).flat_map(|row| vec![row; row % 4]).collect();
    for (task, device) in
        TASKS.into_iter().flat_map(|task| devices().into_iter().map(move |device| (task, device)))
    {
        for solver in [Solver::Decomposition, Solver::Clarabel] {
            let mut params = params(task, Kernel::rbf(0.5));
            let y = targets(task, &x);
            params.tol = 1e-7;
            params.solver = solver;
            params.compute = device.into();
            params.scale = Scaling::Standard;
            let weighted = params.fit(&x, &y, Some(&weights)).unwrap();
            if solver == Solver::Decomposition {
                assert_ran_on(device, &weighted.report().usage);
            }
            let copied = params.fit(&x.select(Axis(0), &repeated), &y.select(&repeated), None).unwrap();
            assert_within(
                &weighted.decision_function(&x).unwrap(),
                &copied.decision_function(&x).unwrap(),
                1e-5,
            );
        }
    }
}

#[test]
fn scale_gamma_counts_each_row_of_positive_weight_once() {
    let (x, y) = blobs(30, 2, 2, 1.0, 9);
    let weights: Vec<f64> = (0..30).map(|row| if row < 10 { 3.0 } else { f64::from(row < 20) }).collect();
    let weighted = Svc::new().tol(1e-7).sample_weight(&weights).fit(&x, &y).unwrap();
    let Some(Gamma::Value(gamma)) = weighted.kernel().gamma() else { panic!("gamma is no number") };
    approx::assert_relative_eq!(gamma, 0.5 / x.slice(s![..20, ..]).var(0.0), max_relative = 1e-12);

    let repeated: Vec<usize> = (0..30).flat_map(|row| vec![row; weights[row] as usize]).collect();
    let estimator = Svc::new().tol(1e-7).kernel(Kernel::rbf(gamma));
    let copied = estimator.fit(&x.select(Axis(0), &repeated), &y.select(Axis(0), &repeated)).unwrap();
    assert_within(&weighted.decision_function(&x).unwrap(), &copied.decision_function(&x).unwrap(), 1e-5);
}

#[test]
fn rows_of_weight_zero_are_as_good_as_absent() {
    let (mut x, y) = blobs(60, 3, 2, 1.0, 4);
    x.slice_mut(s![..20, ..]).mapv_inplace(|value| 50.0 * value);
    let weights: Array1<f64> = (0..60).map(|row| f64::from(row >= 20)).collect();
    let weighted = Svc::new().tol(1e-7).sample_weight(&weights).fit(&x, &y).unwrap();
    let others = Svc::new().tol(1e-7).fit(x.slice(s![20.., ..]), y.slice(s![20..])).unwrap();
    assert_within(&weighted.decision_function(&x).unwrap(), &others.decision_function(&x).unwrap(), 1e-5);
    assert_eq!(weighted.support(), others.support().iter().map(|row| row + 20).collect::<Vec<_>>());
}

#[test]
fn class_weights_reach_the_class_that_they_name() {
    let (x, y) = blobs(100, 2, 3, 1.0, 5);
    let by_row = |factors: [f64; 3]| y.mapv(|label| factors[label]).to_vec();
    let balanced = [100.0 / 102.0, 100.0 / 99.0, 100.0 / 99.0];
    for task in [Task::Svc, Task::NuSvc] {
        for (class_weight, factors) in [
            (ClassWeight::Given(vec![(Label::Number(2.0), 2.5)]), [1.0, 1.0, 2.5]),
            (ClassWeight::Balanced, balanced),
        ] {
            let mut params = params(task, Kernel::rbf(1.0));
            let y = gramsvm::Targets::Values(y.iter().map(|&label| label as f64).collect());
            params.tol = 1e-7;
            let expected = params.fit(&x, &y, Some(&by_row(factors))).unwrap().decision_function(&x).unwrap();
            params.class_weight = class_weight;
            assert_within(&params.fit(&x, &y, None).unwrap().decision_function(&x).unwrap(), &expected, 1e-5);
        }
    }
}

#[test]
fn bad_weights_and_labels_say_which() {
    let (x, y) = blobs(4, 2, 2, 1.0, 6);
    let with = |weights: [f64; 4]| Svc::new().sample_weight(&weights).fit(&x, &y);
    assert_fails(with([1.0, -2.0, 1.0, 1.0]), &["row 1", "-2", "negative"]);
    assert_fails(with([1.0, 1.0, f64::NAN, 1.0]), &["row 2", "NaN"]);
    assert_fails(with([0.0; 4]), &["all sample weights are zero"]);
    assert_fails(with([1.0, 0.0, 1.0, 0.0]), &["only one class, 0, has any weight"]);
    assert_fails(NuSvc::new().fit(&x, &[7; 4]), &["only one class, 7"]);
    assert_fails(
        Svc::new().class_weight(ClassWeight::Given(vec![(Label::Integer(9), 2.0)])).fit(&x, &y),
        &["class 9"],
    );
}

#[test]
fn a_label_for_every_row_works_and_suggests_regression() {
    let x = noise(30, 2, 7);
    let y = Array1::from_iter(0..30);
    let model = Svc::new().fit(&x, &y).unwrap();
    assert_eq!(model.predict(&x).unwrap(), y);
    assert!(model.report().warnings[0].contains("regression"));

    let x = noise(100_000, 1, 7);
    assert_fails(Svc::new().fit(&x, &x), &["different labels", "regression"]);
}

#[test]
fn a_builders_sample_weights_reach_fits_learners_and_searches() {
    let x = noise(40, 2, 8);
    let y = targets(Task::Svr, &x);
    let weights: Vec<f64> = (0..40).map(|row| f64::from(row % 4)).collect();
    let plain = Params::from(Svr::new());
    let builder = Svr::new().sample_weight(&weights);
    let weighted = Params::from(builder.clone());
    let expected = plain.fit(&x, &y, Some(&weights)).unwrap();
    assert_eq!(weighted.fit(&x, &y, None).unwrap().to_bytes().unwrap(), expected.to_bytes().unwrap());
    assert_fails(weighted.fit(&x, &y, Some(&weights)), &["sample_weight"]);

    let mut learner = Learner::new(builder);
    assert_eq!(learner.partial_fit(&x, &y, None).unwrap().support(), expected.support());
    learner.partial_fit(&array![[0.0, 0.0]], &Targets::Values(vec![1.0]), None).unwrap();

    let grid = Grid { c: vec![0.1, 1.0], ..Grid::default() };
    let search = |candidates| Search::new(candidates, k_fold(40, &y, 3, 0).unwrap());
    let (found, best) = search(grid.candidates(&weighted)).fit(&x, &y, None).unwrap();
    let (outcome, model) = search(grid.candidates(&plain)).fit(&x, &y, Some(&weights)).unwrap();
    assert_eq!(found.means, outcome.means);
    assert_eq!(best.machines(), model.machines());
    assert_fails(search(vec![plain, weighted]).run(&x, &y, None), &["different between candidates"]);
}

#[test]
fn params_keep_their_kernel_and_weights_through_serde() {
    let params = Params::from(Svr::new().kernel(Kernel::polynomial(0.5, 2, 1.0)).sample_weight(&[1.0, 3.0]));
    let again: Params = serde_json::from_str(&serde_json::to_string(&params).unwrap()).unwrap();
    assert_eq!(again, params);
    let custom = Params::from(Svr::new().kernel(Kernel::custom(|_: &[f64], _: &[f64]| 1.0)));
    assert!(serde_json::to_string(&custom).is_err());
}
