//! Crammer and Singer's problem, against Clarabel.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultSettings, DefaultSolver, IPSolver, SupportedConeT};
use gramsvm::{Kernel, MultiClass, Svc};
use ndarray::{Array1, Array2};

use crate::assert_ran_on;
use crate::generate::blobs;
use crate::referee::{assert_within, gram};
use crate::{assert_fails, devices};

/// The optimum, and the values sample by sample.
fn exact(
    kernel: &Array2<f64>,
    y: &Array1<usize>,
    classes: usize,
    bounds: &Array1<f64>,
) -> (f64, Array2<f64>) {
    let rows = y.len();
    let size = y.len() * classes;
    let quadratic: Vec<Vec<f64>> = (0..size)
        .map(|a| {
            (0..size)
                .map(|b| {
                    if a <= b && a % classes == b % classes {
                        kernel[[a / classes, b / classes]]
                    } else {
                        0.0
                    }
                })
                .collect()
        })
        .collect();
    let is_own = |at: usize| f64::from(y[at / classes] == at % classes);
    let constraints: Vec<Vec<f64>> = (0..rows + size)
        .map(|row| (0..size).map(|at| f64::from(row == at / classes || row == rows + at)).collect())
        .collect();
    let limits: Vec<f64> =
        vec![0.0; rows].into_iter().chain((0..size).map(|at| bounds[at / classes] * is_own(at))).collect();
    let linear = (0..size).map(|at| -is_own(at)).collect::<Vec<_>>();
    let cones = [SupportedConeT::ZeroConeT(rows), SupportedConeT::NonnegativeConeT(size)];
    let settings = DefaultSettings {
        verbose: false,
        tol_gap_abs: 1e-11,
        tol_gap_rel: 1e-11,
        ..DefaultSettings::default()
    };
    let mut solver = DefaultSolver::new(
        &CscMatrix::from(&quadratic),
        &linear,
        &CscMatrix::from(&constraints),
        &limits,
        &cones,
        settings,
    )
    .unwrap();
    solver.solve();
    (solver.solution.obj_val, Array2::from_shape_vec((rows, classes), solver.solution.x).unwrap())
}

#[test]
fn it_reaches_clarabels_optimum() {
    for (classes, kernel) in [
        (2, Kernel::rbf(0.5)),
        (3, Kernel::Linear),
        (4, Kernel::rbf(0.5)),
        (5, Kernel::polynomial(0.3, 2, 1.0)),
    ] {
        let (x, y) = blobs(60, 3, classes, 1.0, 1);
        let weights = Array1::from_shape_fn(60, |row| 1.0 + (row % 7) as f64 / 4.0);
        let matrix = gram(&kernel, &x, &x);
        let (optimum, values) = exact(&matrix, &y, classes, &(&weights * 2.0));
        let scores =
            matrix.dot(&if classes == 2 { values.dot(&ndarray::array![[-1.0], [1.0]]) } else { values });
        for device in devices() {
            let joint = Svc::new()
                .multi_class(MultiClass::CrammerSinger)
                .kernel(kernel.clone())
                .c(2.0)
                .sample_weight(&weights);
            let model = joint.tol(1e-7).device(device).fit(&x, &y).unwrap();
            assert!(model.report().converged());
            assert_ran_on(device, &model.report().usage);
            approx::assert_relative_eq!(model.report().dual_objective, -optimum, max_relative = 1e-7);
            approx::assert_relative_eq!(model.report().primal_objective, -optimum, max_relative = 1e-5);
            assert_within(
                &gramsvm::Model::from_bytes(&model.to_bytes().unwrap())
                    .unwrap()
                    .decision_function(&x)
                    .unwrap(),
                &scores,
                1e-4,
            );
        }
    }
}

#[test]
fn it_converges_over_many_blocks_and_refuses_what_it_cannot_do() {
    let (x, y) = blobs(2000, 4, 4, 1.0, 2);
    let joint = Svc::new().multi_class(MultiClass::CrammerSinger);
    let report = joint.fit(&x, &y).unwrap().report().clone();
    assert!(
        report.converged() && report.primal_objective - report.dual_objective < 1e-3 * report.dual_objective
    );
    assert_fails(joint.probability(true).fit(&x, &y), &["crammer_singer", "no probabilities"]);
}

/// The duality gap, from the scores alone, proves these optimal.
#[test]
fn a_large_c_and_unscaled_features_converge() {
    let (x, y) = blobs(240, 4, 4, 1.0, 3);
    let unscaled = &x * &ndarray::array![1.0, 0.1, 30.0, 300.0] + 5.0;
    let (tall, classes) = blobs(6000, 8, 5, 1.0, 4);
    for (x, y, kernel, c) in [
        (&x, &y, Kernel::polynomial(0.3, 2, 1.0), 1e4),
        (&x, &y, Kernel::rbf(0.05), 1e4),
        (&unscaled, &y, Kernel::Linear, 100.0),
        (&tall, &classes, Kernel::Linear, 1.0),
    ] {
        let model = Svc::new().multi_class(MultiClass::CrammerSinger).kernel(kernel).c(c).fit(x, y).unwrap();
        let report = model.report();
        let scores = model.decision_function(x).unwrap();
        assert!(report.converged() && report.rounds < 200, "{report:?}");
        let mut square = 0.0;
        let mut own = 0.0;
        let mut sums = vec![0.0; y.len()];
        for (class, machine) in model.machines().iter().enumerate() {
            for (&at, &value) in machine.vectors.iter().zip(&machine.coefficients) {
                let row = model.support()[at as usize];
                assert!(value <= if y[row] == class { c } else { 0.0 });
                square += value * scores[[row, class]];
                sums[row] += value;
                own += if y[row] == class { value } else { 0.0 };
            }
        }
        assert!(sums.iter().all(|sum| sum.abs() < 1e-9 * c));
        let loss = |(scores, &label): (ndarray::ArrayView1<'_, f64>, &usize)| {
            let worst = scores.indexed_iter().map(|(class, score)| score + f64::from(class != label));
            worst.fold(f64::MIN, f64::max) - scores[label]
        };
        let primal = square / 2.0 + c * scores.outer_iter().zip(y).map(loss).sum::<f64>();
        approx::assert_relative_eq!(primal, own - square / 2.0, max_relative = 2e-3);
    }
}
