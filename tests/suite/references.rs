//! Results that scikit-learn and LIBSVM give. `tests/fixtures/make.py` makes the fixtures.

use gramsvm::io::Reader;
use gramsvm::{Kernel, Model, MultiClass, Solver, Svc, Targets, Task};
use ndarray::{Array1, Array2, Axis, array, s};
use serde::Deserialize;

use crate::assert_ran_on;
use crate::devices;
use crate::generate::{params, sparse};
use crate::referee::{assert_within, largest};

fn read(path: &str) -> (Array2<f64>, Array1<usize>) {
    let data = Reader::new().read(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    (
        data.samples.to_dense(),
        data.targets.to_labels().unwrap().codes().iter().map(|&code| code as usize).collect(),
    )
}

#[test]
fn overlapping_classes() {
    let (x2, y2) = read("tests/fixtures/overlap2.gz");
    let (x4, y4) = read("tests/fixtures/overlap4.gz");
    for device in devices() {
        let model = Svc::new().kernel(Kernel::rbf(1.0)).device(device).fit(&x2, &y2).unwrap();
        assert_ran_on(device, &model.report().usage);
        assert_eq!(model.accuracy(&x2, &y2).unwrap(), 0.9108);
        let model = Svc::new()
            .kernel(Kernel::rbf(4.0))
            .multi_class(MultiClass::OneVsRest)
            .device(device)
            .fit(&x4, &y4)
            .unwrap();
        assert_eq!(model.accuracy(&x4, &y4).unwrap(), 0.65);
    }
}

#[test]
fn iris_hyperplanes() {
    let (train, train_labels) = read("data/iris.train");
    let (test, test_labels) = read("data/iris.test");
    let x = ndarray::concatenate![Axis(0), train.slice(s![.., ..2]), test.slice(s![.., ..2])];
    let x = (&x - x.mean_axis(Axis(0)).unwrap()) / x.std_axis(Axis(0), 0.0);
    let y: Vec<i32> =
        train_labels.iter().chain(&test_labels).map(|&label| if label == 0 { -1 } else { 1 }).collect();
    for (device, solver) in
        devices().into_iter().flat_map(|device| [(device, Solver::Decomposition), (device, Solver::Clarabel)])
    {
        let linear = Svc::new().kernel(Kernel::Linear).device(device).solver(solver).tol(1e-5);
        let soft = linear.fit(&x, &y).unwrap();
        let hard = linear.c(f64::INFINITY).fit(&x, &y).unwrap();
        if solver == Solver::Decomposition {
            assert_ran_on(device, &soft.report().usage);
        }
        assert_within(&soft.weights().unwrap(), &array![[2.3380, -1.4915]], 1e-3);
        assert_within(&soft.intercept(), &array![1.4925], 1e-3);
        assert_within(&hard.weights().unwrap(), &array![[7.074, -3.103]], 3e-3);
        assert_within(&hard.intercept(), &array![5.105], 3e-3);
        assert_eq!((hard.support_on_margin().len(), hard.support_at_bound().len()), (3, 0));
        assert!(!soft.support_at_bound().is_empty());
    }
}

#[derive(Deserialize)]
struct Fixture {
    x: Vec<Vec<f64>>,
    values: Vec<f64>,
    labels: Vec<f64>,
    weights: Vec<f64>,
    runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    task: Task,
    kernel: String,
    gamma: f64,
    degree: u32,
    coef0: f64,
    weighted: bool,
    scores: Vec<f64>,
}

#[test]
fn every_task_and_kernel_scores_as_scikit_learn_does() {
    let json = flate2::read::GzDecoder::new(&include_bytes!("../fixtures/scikit-learn.json.gz")[..]);
    for fixture in serde_json::from_reader::<_, Vec<Fixture>>(json).unwrap() {
        let x = Array2::from_shape_vec((80, fixture.x[0].len()), fixture.x.concat()).unwrap();
        let train = x.slice(s![..60, ..]).to_owned();
        assert_eq!(fixture.runs.len(), 40);
        for (run, device) in
            fixture.runs.iter().flat_map(|run| devices().into_iter().map(move |device| (run, device)))
        {
            let mut params = params(
                run.task,
                Kernel::named(&run.kernel, run.gamma.into(), run.degree, run.coef0).unwrap(),
            );
            params.c = 2.0;
            params.nu = 0.57;
            params.tol = 1e-7;
            params.compute = device.into();
            let targets = Targets::Values(
                if run.task.is_regression() { &fixture.values } else { &fixture.labels }.clone(),
            );
            // scikit-learn's pair scores point to the first class.
            let expected = Array2::from_shape_vec((80, run.scores.len() / 80), run.scores.clone()).unwrap();
            let expected = if run.task.is_classification() { -expected } else { expected };
            let weights = run.weighted.then_some(&fixture.weights[..]);
            let mut models = vec![
                params.fit(&train, &targets, weights).unwrap(),
                params.fit(&sparse(&train), &targets, weights).unwrap(),
            ];
            models.iter().for_each(|model| assert_ran_on(device, &model.report().usage));
            params.solver = Solver::Clarabel;
            models.extend((run.kernel != "sigmoid").then(|| params.fit(&train, &targets, weights).unwrap()));
            for model in models {
                println!(
                    "{} {} weighted {} on {device} by {}",
                    run.task,
                    run.kernel,
                    run.weighted,
                    model.params().solver
                );
                assert!(model.report().converged());
                let loaded = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
                assert_within(&model.decision_function(&x).unwrap(), &expected, 1e-4 * largest(&expected));
                assert_within(
                    &loaded.decision_function(&sparse(&x)).unwrap(),
                    &expected,
                    1e-4 * largest(&expected),
                );
            }
        }
    }
}
