//! Learning batch by batch, and warm starts.

use gramsvm::{ClassWeight, Kernel, Label, Labels, Learner, Metric, Scaling, Svc, Targets, Task};
use ndarray::{Axis, s};

use crate::assert_ran_on;
use crate::generate::{TASKS, blobs, noise, params, targets, thinned};
use crate::referee::assert_within;
use crate::{assert_fails, devices};

#[test]
fn batches_and_checkpoints_give_the_model_of_one_fit() {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    for (task, device) in
        TASKS.into_iter().flat_map(|task| devices().into_iter().map(move |device| (task, device)))
    {
        for x in [noise(300, 4, 1), thinned(300, 30, 0.15, 1)] {
            let mut params = params(task, Kernel::rbf(0.2));
            let y = targets(task, &x);
            params.tol = 1e-6;
            params.compute = device.into();
            let mut learner = Learner::new(params.clone());
            for rows in [0..100, 100..101, 101..300].map(Vec::from_iter) {
                learner.params.compute = device.into();
                learner.partial_fit(&x.select(Axis(0), &rows), &y.select(&rows), None).unwrap();
                learner.save_checkpoint(&path).unwrap();
                learner = Learner::load_checkpoint(&path).unwrap();
            }
            let model = learner.model().unwrap();
            let whole = params.fit(&x, &y, None).unwrap();
            assert!(model.report().converged());
            assert_ran_on(device, &model.report().usage);
            assert_within(&model.decision_function(&x).unwrap(), &whole.decision_function(&x).unwrap(), 1e-4);
        }
    }
}

#[test]
fn the_first_batch_freezes_gamma_weights_and_scaling_and_classes_may_come_later() {
    let (x, y) = blobs(90, 2, 3, 4.0, 2);
    let labels = Targets::Labels(Labels::new(&y).unwrap());
    let first = (0..40).filter(|row| row % 3 != 0).collect::<Vec<_>>();
    let mut learner = Learner::new(Svc::new().scale(Scaling::Standard).class_weight(ClassWeight::Balanced));
    let before =
        learner.partial_fit(&x.select(Axis(0), &first), &labels.select(&first), None).unwrap().clone();
    assert_fails(learner.partial_fit(&noise(90, 3, 1), &labels, None), &["3 features"]);
    let after = learner.partial_fit(&x, &labels, None).unwrap();
    assert_eq!(after.kernel().gamma(), before.kernel().gamma());
    assert_eq!(&after.class_weights()[1..], before.class_weights());
    assert_eq!(Metric::Accuracy.of(after, &x, &labels).unwrap(), 1.0);
    assert_fails(Learner::from_bytes(&after.to_bytes().unwrap()), &["only its support vectors"]);
    assert_fails(
        learner.partial_fit(&x, &Targets::Labels(Labels::new(&["a"; 90]).unwrap()), None),
        &["another kind"],
    );
    learner.params.kernel = Kernel::Linear;
    assert_fails(learner.partial_fit(&x, &labels, None), &["cannot change"]);
}

#[test]
fn classes_and_their_weights_may_be_announced_long_before_they_come() {
    let (x, y) = blobs(16, 2, 2, 4.0, 3);
    let batch = |first: u32| {
        let codes = y.iter().map(|&class| first + class as u32).collect();
        Targets::Labels(Labels::from_codes((0..26).map(Label::Integer).collect(), codes).unwrap())
    };
    let weighing = |label| Learner::new(Svc::new().class_weight(ClassWeight::Given(vec![(label, 5.0)])));
    let mut learner = weighing(Label::Integer(30));
    let model = learner.partial_fit(&x, &batch(3), None).unwrap();
    assert_eq!(Metric::Accuracy.of(model, &x, &batch(3)).unwrap(), 1.0);

    let mut learner = Learner::from_bytes(&learner.to_bytes().unwrap()).unwrap();
    let late = Targets::Labels(Labels::new(&[30; 16]).unwrap());
    assert_eq!(learner.partial_fit(&(&x + 9.0), &late, None).unwrap().class_weights()[26], 5.0);
    assert_fails(weighing(Label::Text("30".into())).partial_fit(&x, &batch(3), None), &["class 30"]);
}

#[test]
fn a_scaled_target_stays_in_its_own_units() {
    let x = noise(200, 1, 3);
    let mut params = params(Task::Svr, Kernel::default());
    let y = |rows: std::ops::Range<usize>| {
        Targets::Values(rows.map(|row| 1e5 * x[[row, 0]].tanh() + 3e5).collect())
    };
    params.scale = Scaling::Standard;
    let mut learner = Learner::new(params);
    for rows in [0..100, 100..200] {
        assert!(
            Metric::R2
                .of(
                    learner.partial_fit(x.slice(s![rows.clone(), ..]), &y(rows), None).unwrap(),
                    &x,
                    &y(0..200)
                )
                .unwrap()
                > 0.98
        );
    }
}

#[test]
fn a_row_budget_keeps_the_rows_that_matter() {
    let (x, y) = blobs(3000, 2, 2, 2.0, 4);
    let mut learner = Learner::new(Svc::new().kernel(Kernel::rbf(0.2)));
    learner.max_rows = Some(500);
    for first in (0..3000).step_by(300) {
        learner
            .partial_fit(
                x.slice(s![first..first + 300, ..]),
                &Targets::Labels(Labels::new(y.slice(s![first..first + 300])).unwrap()),
                None,
            )
            .unwrap();
        assert!(learner.n_rows() <= 500);
    }
    let model = learner.model().unwrap();
    let whole = Svc::new().kernel(Kernel::rbf(0.2)).fit(&x, &y).unwrap();
    approx::assert_relative_eq!(
        model.report().dual_objective,
        whole.report().dual_objective,
        max_relative = 0.02
    );
    assert_eq!(model.support_vectors().to_dense(), x.select(Axis(0), model.support()));
}

#[test]
fn a_warm_start_gives_the_same_model_in_fewer_steps() {
    let x = noise(600, 4, 5);
    for task in TASKS {
        let mut params = params(task, Kernel::rbf(0.2));
        let y = targets(task, &x);
        params.tol = 1e-5;
        let earlier = params.fit(&x, &y, None).unwrap();
        params.c = 1.01;
        let warm = params.fit_from(Some(&earlier), &x, &y, None).unwrap();
        let cold = params.fit(&x, &y, None).unwrap();
        assert_within(&warm.decision_function(&x).unwrap(), &cold.decision_function(&x).unwrap(), 1e-3);
        assert!(warm.report().iterations < cold.report().iterations, "{task}");
    }
}

#[test]
fn a_batch_after_a_time_limit_is_certified() {
    let (x, y) = blobs(3000, 3, 2, 0.4, 6);
    let late = |progress: &gramsvm::Progress| {
        std::thread::sleep(std::time::Duration::from_millis(if progress.kkt_gap < 0.5 { 600 } else { 0 }));
        std::ops::ControlFlow::Continue(())
    };
    let mut learner =
        Learner::new(Svc::new().c(10.0).time_limit(std::time::Duration::from_millis(500)).progress(late));
    let labels = Targets::Labels(Labels::new(&y).unwrap());
    assert!(
        !learner
            .partial_fit(x.slice(s![..2999, ..]), &labels.select(&Vec::from_iter(0..2999)), None)
            .unwrap()
            .report()
            .converged()
    );
    learner.params.time_limit = None;
    learner.params.progress = None;
    crate::referee::assert_certified(
        learner.partial_fit(x.slice(s![2999.., ..]), &labels.select(&[2999]), None).unwrap(),
        &x,
        &y,
    );
}

#[test]
fn one_class_keeps_its_share_of_outliers_within_a_row_budget() {
    let x = noise(4000, 3, 7);
    let mut learner = Learner::new(gramsvm::OneClass::new().nu(0.05));
    learner.max_rows = Some(400);
    for batch in x.axis_chunks_iter(Axis(0), 200) {
        learner.partial_fit(batch, &Targets::None, None).unwrap();
    }
    let scores = learner.model().unwrap().decision_function(&x).unwrap();
    let share = scores.iter().filter(|&&score| score < 0.0).count() as f64 / 4000.0;
    approx::assert_abs_diff_eq!(share, 0.05, epsilon = 0.02);
    learner.params.nu = 2.0;
    crate::assert_fails(learner.partial_fit(&x, &Targets::None, None), &["nu is 2"]);
}

#[test]
fn one_custom_kernel_cannot_replace_another() {
    let x = noise(10, 1, 8);
    let y = targets(Task::Svr, &x);
    let scaled_product = |factor: f64| Kernel::custom(move |a: &[f64], b: &[f64]| factor * a[0] * b[0]);
    let mut learner = Learner::new(params(Task::Svr, scaled_product(1.0)));
    learner.partial_fit(&x, &y, None).unwrap();
    learner.partial_fit(&x, &y, None).unwrap();
    learner.params.kernel = scaled_product(2.0);
    assert_fails(learner.partial_fit(&x, &y, None), &["cannot change"]);
}
