//! Splits, metrics and searches.

use gramsvm::metrics::{Confusion, r2, rmse, roc_auc};
use gramsvm::{
    ClassWeight, Gamma, Grid, Kernel, Labels, Metric, MultiClass, NuSvc, Params, Scaling, Search, Status,
    Svc, Targets, Task,
};
use gramsvm::{cross_val_predict, cross_validate, k_fold, train_test_split};
use ndarray::Axis;

use crate::assert_ran_on;
use crate::generate::{blobs, noise, params, targets};
use crate::{assert_fails, devices};

#[test]
fn splits_are_seeded_and_stratified() {
    let y = Targets::Labels(Labels::new(&(0..100).map(|row| row < 20).collect::<Vec<_>>()).unwrap());
    let folds = k_fold(100, &y, 5, 1).unwrap();
    let split = train_test_split(100, &y, 0.2, 1).unwrap();
    for split in folds.iter().chain([&split]) {
        assert_eq!(split.train.len(), 80);
        assert_eq!(split.test.len(), 20);
        assert_eq!(split.test.iter().filter(|&&row| row < 20).count(), 4);
    }
    let mut tested: Vec<usize> = folds.iter().flat_map(|fold| fold.test.clone()).collect();
    tested.sort();
    assert!(
        tested.into_iter().eq(0..100)
            && folds == k_fold(100, &y, 5, 1).unwrap()
            && folds != k_fold(100, &y, 5, 2).unwrap()
    );
    assert_fails(k_fold(100, &y, 1, 1), &["folds is 1"]);
    assert_fails(train_test_split(100, &y, f64::NAN, 1), &["test_fraction"]);
}

#[test]
fn metrics_match_hand_calculation() {
    let confusion =
        Confusion::new(&Labels::new(&[0, 0, 0, 1, 2]).unwrap(), &Labels::new(&[0, 0, 1, 1, 1]).unwrap())
            .unwrap();
    assert_eq!(confusion.accuracy(), 0.6);
    assert_eq!(confusion.recall(0), 2.0 / 3.0);
    assert_eq!(confusion.precision(1), 1.0 / 3.0);
    assert_eq!(confusion.f1(1), 0.5);
    assert_eq!(confusion.count(2, 1), 1);
    assert_eq!(roc_auc(&[false, true, false, true], &[0.0, 1.0, 1.0, 2.0]).unwrap(), 0.875);
    assert_eq!(rmse(&[0.0, 4.0], &[1.0, 3.0]).unwrap(), 1.0);
    assert_eq!(r2(&[0.0, 4.0], &[1.0, 3.0]).unwrap(), 0.75);
}

#[test]
fn a_search_scores_as_separate_fits_do() {
    // Seventy features make the kernel values worth sharing.
    let x = noise(150, 70, 1) * 0.3 + 1.0;
    let grid = Grid {
        c: vec![3.0, 0.5],
        nu: vec![0.43, 0.31],
        gamma: vec![0.1.into(), Gamma::Scale],
        ..Grid::default()
    };
    let variants: [fn(&mut Params); 6] = [
        |_| {},
        |params| {
            params.n_landmarks = Some(40);
            params.seed = 1;
        },
        |params| params.scale = Scaling::Standard,
        |params| {
            params.class_weight =
                if params.task.is_classification() { ClassWeight::Balanced } else { ClassWeight::Uniform }
        },
        |params| {
            params.multi_class =
                if params.task == Task::Svc { MultiClass::CrammerSinger } else { MultiClass::OneVsRest }
        },
        |params| params.compute = devices()[devices().len() - 1].into(),
    ];
    for (task, vary) in [Task::Svc, Task::NuSvc, Task::Svr, Task::NuSvr]
        .into_iter()
        .flat_map(|task| variants.map(|vary| (task, vary)))
    {
        let mut base = params(task, Kernel::default());
        let y = targets(task, &(&x - 1.0));
        base.tol = 1e-6;
        vary(&mut base);
        let mut search = Search::new(grid.candidates(&base), k_fold(150, &y, 3, 0).unwrap());
        search.metric = if task.is_regression() { Metric::Rmse } else { Metric::RocAuc };
        let (outcome, best) = search.fit(&x, &y, None).unwrap();
        for (params, trials) in search.candidates.iter().zip(&outcome.trials) {
            for (split, trial) in search.splits.iter().zip(trials) {
                let model =
                    params.fit(&x.select(Axis(0), &split.train), &y.select(&split.train), None).unwrap();
                assert!(trial.status == Status::Converged && trial.kkt_gap <= 1e-6);
                let expected = search
                    .metric
                    .of(&model, &x.select(Axis(0), &split.test), &y.select(&split.test))
                    .unwrap();
                approx::assert_abs_diff_eq!(trial.score, expected, epsilon = 1e-5);
            }
        }
        assert_ran_on(base.compute.device, &best.report().usage);
        let sign = if task.is_regression() { -1.0 } else { 1.0 };
        assert!(outcome.means.iter().all(|mean| sign * mean <= sign * outcome.means[outcome.best]));
        assert_eq!(best.params().c, search.candidates[outcome.best].c);
    }
}

#[test]
fn a_fold_may_lack_a_class() {
    let (x, mut y) = blobs(30, 2, 2, 5.0, 2);
    y[0] = 2;
    let y = Targets::Labels(Labels::new(&y).unwrap());
    for params in [Svc::new(), Svc::new().multi_class(MultiClass::OneVsRest), Svc::new().probability(true)]
        .map(Params::from)
    {
        let scores =
            cross_validate(&params, &x, &y, &k_fold(30, &y, 5, 0).unwrap(), Metric::Accuracy).unwrap();
        approx::assert_abs_diff_eq!(scores.iter().sum::<f64>(), 5.0 - 1.0 / 6.0, epsilon = 1e-12);
    }
}

#[test]
fn a_candidate_that_fails_does_not_end_the_search() {
    let (x, y) = blobs(60, 2, 4, 4.0, 3);
    let y = Targets::Labels(Labels::new(&y.mapv(|label| label == 0)).unwrap());
    let search = |nu| {
        Search::new(
            Grid { nu, ..Grid::default() }.candidates(&NuSvc::new().into()),
            k_fold(60, &y, 3, 0).unwrap(),
        )
        .run(&x, &y, None)
    };
    let outcome = search(vec![0.9, 0.2]).unwrap();
    assert!(
        outcome.best == 1
            && outcome.means[0].is_nan()
            && outcome.trials[0][0].failure.as_ref().unwrap().contains("infeasible")
    );
    assert_eq!(outcome.trials[0][0].status, Status::Failed);
    assert_eq!(outcome.trials[1][0].status, Status::Converged);
    assert_fails(search(vec![0.9]), &["every candidate failed", "infeasible"]);
}

#[test]
fn trials_start_cold_where_the_start_would_matter() {
    let x = noise(120, 4, 9);
    let y = targets(Task::Svc, &x);
    let mut limited = params(Task::Svc, Kernel::rbf(0.3));
    limited.max_iterations = Some(8);
    for base in [limited, params(Task::Svc, Kernel::sigmoid(1.0, 0.0))] {
        let grid = Grid { c: vec![1.0, 2.0, 3.0], ..Grid::default() };
        let splits = k_fold(120, &y, 3, 0).unwrap();
        let along = Search::new(grid.candidates(&base), splits.clone()).run(&x, &y, None).unwrap();
        let alone = Search::new(grid.candidates(&base)[2..].to_vec(), splits[2..].to_vec())
            .run(&x, &y, None)
            .unwrap();
        let along = &along.trials[2][2];
        let alone = &alone.trials[0][0];
        assert_eq!(along.score, alone.score);
        assert_eq!(along.iterations, alone.iterations);
    }
}

#[test]
fn each_row_is_predicted_by_the_model_of_the_other_folds() {
    let x = noise(45, 2, 4);
    for task in [Task::Svc, Task::Svr] {
        let y = targets(task, &x);
        let mut params = params(task, Kernel::rbf(0.5));
        params.tol = 1e-7;
        let splits = k_fold(45, &y, 3, 0).unwrap();
        let predicted = cross_val_predict(&params, &x, &y, &splits).unwrap();
        for split in &splits {
            let model = params.fit(&x.select(Axis(0), &split.train), &y.select(&split.train), None).unwrap();
            let expected = model.predict(&x.select(Axis(0), &split.test)).unwrap();
            let found = predicted.select(&split.test);
            assert!(rmse(&expected.to_values().unwrap(), &found.to_values().unwrap()).unwrap() < 1e-5);
        }
        assert_fails(cross_val_predict(&params, &x, &y, &splits[1..]), &["45 rows", "tested once"]);
    }
}

#[test]
fn a_path_holds_the_candidates_of_one_kernel() {
    let grid = Grid { c: vec![3.0, 1.0], gamma: vec![0.1.into(), 2.0.into()], ..Grid::default() };
    let mut candidates = grid.candidates(&Params::default());
    // The first candidate carries the whole search's observer, which must not set it apart.
    candidates[0].progress =
        Params::from(Svc::new().progress(|_| std::ops::ControlFlow::Continue(()))).progress;
    assert_eq!(Search::new(candidates, Vec::new()).paths(), [[3, 1], [2, 0]]);
}
