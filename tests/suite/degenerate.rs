//! Problems with no ordinary solution.

use gramsvm::{Kernel, NuSvc, OneClass, Solver, Status, Svc, Svr};
use ndarray::{Array2, Axis, array, concatenate};

use crate::assert_ran_on;
use crate::generate::{blobs, noise};
use crate::referee::assert_within;
use crate::{assert_fails, devices};

#[test]
fn targets_inside_the_tube_give_only_an_intercept() {
    let x = noise(20, 2, 1);
    let y = (0..20).map(|row| 3.0 + 0.01 * f64::from(row % 5)).collect::<Vec<_>>();
    for (device, kernel) in
        devices().into_iter().flat_map(|device| [(device, Kernel::default()), (device, Kernel::Linear)])
    {
        let model = Svr::new().kernel(kernel).device(device).fit(&x, &y).unwrap();
        assert!(model.support().is_empty() && model.report().warnings[0].contains("epsilon"));
        let loaded = gramsvm::Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
        assert_within(&loaded.decision_function(&x).unwrap(), &Array2::from_elem((20, 1), 3.02), 1e-12);
        assert_eq!(model.scores_and_usage(&x).unwrap().1.dispatches, 0);
    }
}

#[test]
fn a_hard_margin_needs_separable_classes() {
    let (x, y) = blobs(300, 2, 2, 0.3, 2);
    let twice = concatenate![Axis(0), x, x.select(Axis(0), &[0])];
    let opposed = concatenate![Axis(0), y, array![1]];
    for device in devices() {
        let hard = Svc::new().c(f64::INFINITY).device(device);
        for solver in [Solver::Decomposition, Solver::Clarabel] {
            assert_fails(
                hard.clone().kernel(Kernel::Linear).solver(solver).fit(&x, &y),
                &["cannot be separated", "finite C"],
            );
        }
        assert_fails(
            hard.kernel(Kernel::rbf(50.0)).fit(&twice, &opposed),
            &["cannot be separated", "finite C"],
        );
    }
}

#[test]
fn an_infeasible_nu_is_refused_before_any_kernel_work() {
    let unusable = Kernel::custom(|_: &[f64], _: &[f64]| panic!("no kernel value is needed"));
    let y = ["rare", "a", "a", "a", "a", "a", "a", "a", "a", "a"];
    assert_fails(
        NuSvc::new().kernel(unusable).fit(&noise(10, 2, 3), &y),
        &["class a against class rare", "largest feasible nu is 0.2"],
    );
    assert!(NuSvc::new().nu(0.2).fit(&noise(10, 2, 3), &y).unwrap().report().converged());
}

#[test]
fn nu_without_a_margin_is_finite_or_an_accurate_error() {
    let x = noise(5, 2, 4);
    assert_fails(
        NuSvc::new().fit(&concatenate![Axis(0), x, x], &[0, 0, 0, 0, 0, 1, 1, 1, 1, 1]),
        &["overlap", "raise nu"],
    );
    let (x, y) = blobs(400, 1, 2, 0.1, 4);
    let model = NuSvc::new().nu(0.2).fit(&x, &y).unwrap();
    assert!(model.report().status == Status::Stalled && model.report().warnings[0].contains("raise nu"));
    assert!(model.decision_function(&x).unwrap().iter().all(|score| score.is_finite()));
    assert!(
        OneClass::new()
            .nu(1.0)
            .fit(&x)
            .unwrap()
            .decision_function(&x)
            .unwrap()
            .iter()
            .all(|score| score.is_finite())
    );
}

#[test]
fn nu_caps_the_training_outliers() {
    for device in devices() {
        for (x, nu) in
            [(noise(200, 3, 5), 1e-6), (noise(200, 3, 5), 0.1), (Array2::from_elem((10, 3), 0.7), 0.5)]
        {
            let model = OneClass::new().nu(nu).device(device).fit(&x).unwrap();
            assert_ran_on(device, &model.report().usage);
            let inliers = model.is_inlier(&x).unwrap();
            assert!(inliers.iter().filter(|&&is_inlier| !is_inlier).count() as f64 <= nu * x.nrows() as f64);
        }
    }
}

#[test]
fn without_a_free_vector_the_intercept_is_the_middle_of_its_interval() {
    // Both coefficients are at C, so w is 0.02, and any b from -1.02 to 0.94 is optimal.
    for solver in [Solver::Decomposition, Solver::Clarabel] {
        let model = Svc::new()
            .kernel(Kernel::Linear)
            .c(0.01)
            .solver(solver)
            .fit(&array![[1.0], [3.0]], &[0, 1])
            .unwrap();
        assert_eq!(model.support_at_bound(), [0, 1]);
        assert_within(&model.intercept(), &array![-0.04], 1e-12);
    }
}
