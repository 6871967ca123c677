//! Landmarks.

use gramsvm::{Kernel, Model, Nystroem, Svc};
use ndarray::{Array2, s};

use crate::assert_ran_on;
use crate::generate::{TASKS, blobs, noise, params, targets};
use crate::referee::{assert_within, gram, largest};
use crate::{assert_fails, devices};

#[test]
fn features_reproduce_the_kernel_at_the_landmarks() {
    let x = noise(200, 5, 1);
    let kernel = Kernel::rbf(0.3);
    let map = Nystroem::fit(&kernel, &x, 30, 7).unwrap();
    let landmarks = map.landmarks().to_dense();
    let other = Nystroem::fit(&kernel, &x, 30, 8).unwrap();
    for device in devices() {
        let map = map.clone().device(device);
        assert_within(
            &map.transform(&x).unwrap().dot(&map.transform(&landmarks).unwrap().t()),
            &gram(&kernel, &x, &landmarks),
            1e-4,
        );
    }
    assert_ne!(map.rows(), other.rows());
    assert_fails(Nystroem::fit(&kernel, &x, 0, 7), &["n_landmarks is 0"]);
}

#[test]
fn a_few_rows_get_the_features_that_they_get_among_many() {
    let x = noise(200, 5, 2);
    let map = Nystroem::fit(&Kernel::rbf(0.3), &x, 60, 7).unwrap().device(gramsvm::Device::Cpu);
    let all = map.transform(&x).unwrap();
    for n_rows in [1, 24, 25] {
        let first = s![..n_rows, ..];
        assert_within(&map.transform(&x.slice(first)).unwrap(), &all.slice(first).to_owned(), 1e-9);
    }
}

#[test]
fn many_nearly_dependent_landmarks_reproduce_the_kernel() {
    let x = noise(400, 2, 5);
    let kernel = Kernel::rbf(1.0);
    let map = Nystroem::fit(&kernel, &x, 400, 0).unwrap();
    let features = map.transform(&x).unwrap();
    assert!(features.column(130).iter().any(|&value| value != 0.0), "the rank should span several blocks");
    assert!(features.column(399).iter().all(|&value| value == 0.0));
    assert_within(&features.dot(&features.t()), &gram(&kernel, &x, &x), 2e-7);
    let features = map.transform(&x.mapv(|value| value as f32)).unwrap().mapv(f64::from);
    assert_within(&features.dot(&features.t()), &gram(&kernel, &x, &x), 1e-4);
}

#[test]
fn with_every_row_a_landmark_the_model_is_the_exact_one() {
    let x = noise(90, 5, 2);
    for task in TASKS {
        let y = targets(task, &x);
        for device in devices() {
            let mut params = params(task, Kernel::rbf(0.3));
            params.tol = 1e-5;
            params.nu = 0.47;
            params.compute = device.into();
            let expected = params.fit(&x, &y, None).unwrap().decision_function(&x).unwrap();
            params.n_landmarks = Some(100);
            let model = Model::from_bytes(&params.fit(&x, &y, None).unwrap().to_bytes().unwrap()).unwrap();
            assert!(model.is_approximate());
            assert_ran_on(device, &model.report().usage);
            assert_within(&model.decision_function(&x).unwrap(), &expected, 1e-3 * largest(&expected));
        }
    }
}

/// A budget of zero stores no features.
#[test]
fn features_that_are_not_stored_give_the_same_model() {
    let x = noise(1300, 4, 3);
    let classes = gramsvm::Targets::Labels(gramsvm::Labels::new(&blobs(1300, 1, 3, 0.0, 0).1).unwrap());
    let joint = (
        gramsvm::MultiClass::CrammerSinger,
        gramsvm::Task::Svc,
        classes,
        x.clone() + blobs(1300, 4, 3, 1.0, 0).0,
    );
    let others = TASKS.map(|task| (gramsvm::MultiClass::OneVsOne, task, targets(task, &x), x.clone()));
    for (multi_class, task, y, x) in others.into_iter().chain([joint]) {
        let [stored, computed] = [None, Some(0)].map(|cache_bytes| {
            let mut params = params(task, Kernel::rbf(0.2));
            params.multi_class = multi_class;
            params.n_landmarks = Some(if task == gramsvm::Task::Svr { 150 } else { 15 });
            params.tol = 1e-5;
            params.nu = 0.7;
            params.cache_bytes = cache_bytes;
            params.fit(&x, &y, None).unwrap()
        });
        let report = computed.report();
        assert!(report.converged() && report.warnings.is_empty(), "{task}: {report:?}");
        assert_eq!(report.usage.float64_values, report.usage.kernel_values);
        assert_eq!(stored.support(), computed.support());
        let expected = stored.decision_function(&x).unwrap();
        assert_within(&computed.decision_function(&x).unwrap(), &expected, 1e-2 * largest(&expected));
    }
}

#[test]
fn a_few_landmarks_come_close() {
    let (x, y) = blobs(4000, 3, 5, 2.0, 3);
    let exact = Svc::new().fit(&x, &y).unwrap();
    let approximate = Svc::new().n_landmarks(60).fit(&x, &y).unwrap();
    assert_eq!(approximate.support().len(), 60);
    approx::assert_abs_diff_eq!(
        approximate.accuracy(&x, &y).unwrap(),
        exact.accuracy(&x, &y).unwrap(),
        epsilon = 0.01
    );
}

#[test]
fn landmarks_that_add_nothing_give_zeros() {
    let x = noise(50, 3, 4);
    let map = Nystroem::fit(&Kernel::Linear, &x, 20, 0).unwrap();
    let features = map.transform(&x).unwrap();
    assert_within(&features.dot(&features.t()), &x.dot(&x.t()), 1e-10);
    assert_eq!(features.slice(s![.., 3..]), Array2::<f64>::zeros((50, 17)));

    let again = Nystroem::from_parts(map.kernel(), map.landmarks(), map.projection().clone()).unwrap();
    assert_eq!(again.transform(&x).unwrap(), features);
    assert_fails(Nystroem::from_parts(map.kernel(), &x, map.projection().clone()), &["projection"]);

    let nothing = Array2::<f64>::zeros((4, 3));
    let map = Nystroem::fit(&Kernel::Linear, &nothing, 3, 0).unwrap();
    assert_eq!(map.transform(&nothing).unwrap(), nothing);
}

#[test]
fn an_indefinite_kernel_gets_a_warning() {
    let (x, y) = blobs(100, 3, 2, 2.0, 3);
    let model = Svc::new().kernel(Kernel::sigmoid(0.1, 0.0)).n_landmarks(20).fit(&x, &y).unwrap();
    assert!(model.report().warnings[0].contains("indefinite"));
}
