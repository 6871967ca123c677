//! Each shortcut, and each other way of giving a kernel, has the answer of the plain way.

use gramsvm::{Device, Gram, Kernel, Model, Scaling, Svc};
use ndarray::{Array2, Axis, concatenate, s};

use crate::assert_ran_on;
use crate::generate::{TASKS, blobs, noise, params, sparse, targets, thinned};
use crate::referee::{assert_certified, assert_linear_optimum, assert_within, gram, largest, scores};
use crate::{assert_fails, devices};

#[test]
fn binary_data_give_the_sparse_kernels_bits() {
    let ones = |features| thinned(150, features, 0.1, 1).mapv(|value| f32::from(value != 0.0));
    let subject = Gram::new(Kernel::rbf(0.02)).device(Device::Cpu);
    for x in [512, 513, 40].map(ones) {
        let spoilt = concatenate![Axis(0), x, Array2::from_elem((1, x.ncols()), 0.5)];
        assert_eq!(
            subject.compute(&x, &x).unwrap(),
            subject.compute(&spoilt, &x).unwrap().slice(s![..150, ..])
        );
    }
    // A byte cannot count 300 ones.
    let mut long = ones(400).mapv(f64::from);
    long.slice_mut(s![..2, ..300]).fill(1.0);
    assert_eq!(Gram::new(Kernel::Linear).compute(&long, &long).unwrap(), long.dot(&long.t()));
}

#[test]
fn the_cache_saves_work_and_changes_no_bit() {
    let (x, y) = blobs(2700, 200, 2, 0.12, 2);
    let [none, some, all] = [0, 2 << 20, 1 << 30]
        .map(|bytes| Svc::new().c(10.0).cache_bytes(bytes).device(Device::Cpu).fit(&x, &y).unwrap());
    assert!(none.machines() == all.machines() && some.machines() == all.machines());
    let work = [&none, &some, &all].map(|model| model.report().usage.kernel_values);
    assert!(work[0] > work[1] && work[1] > work[2], "{work:?}");
    assert_certified(&all, &x, &y);
}

/// The sizes lie on both sides of each limit: of the whole matrix, the symmetric certificate and the single block.
#[test]
fn small_problems_are_certified_at_every_size() {
    for (rows, features) in [(2, 3), (128, 3), (129, 3), (250, 200), (1280, 8), (1281, 8), (1500, 200)] {
        let (x, y) = blobs(rows, features, 2, 1.0 / (features as f64).sqrt(), 4);
        for (c, tol) in [(1.0, 1e-3), (100.0, 1e-7)] {
            assert_certified(&Svc::new().c(c).tol(tol).device(Device::Cpu).fit(&x, &y).unwrap(), &x, &y);
        }
    }
}

/// A narrow kernel in few dimensions leaves thousands of variables free, so working sets are neighbourhoods.
#[test]
fn many_free_variables_are_certified() {
    let (x, y) = blobs(4000, 3, 2, 0.3, 5);
    let model = Svc::new().kernel(Kernel::rbf(20.0)).c(10.0).device(Device::Cpu).fit(&x, &y).unwrap();
    let is_free = |coefficient: &&f64| coefficient.abs() < 10.0;
    assert!(model.machines()[0].coefficients.iter().filter(is_free).count() > 2000);
    assert_certified(&model, &x, &y);
}

#[test]
fn many_small_classes_get_the_machines_of_their_pairs() {
    let n_classes = 40;
    let (x, y) = blobs(7 * n_classes, 30, n_classes, 1.0, 6);
    let new = noise(20, 30, 7);
    for kernel in [Kernel::rbf(0.03), Kernel::Linear] {
        let estimator = Svc::new().kernel(kernel).tol(1e-8).device(Device::Cpu);
        let model = estimator.fit(&x, &y).unwrap();
        assert!(model.report().converged() && model.report().usage.kernel_values <= 2 * 280 * 280);
        let found = model.decision_function(&new).unwrap();
        assert_within(&found, &scores(&model, &x, &new), 1e-7);

        let pairs =
            (0..n_classes).flat_map(|first| (first + 1..n_classes).map(move |second| [first, second]));
        for (machine, pair) in pairs.enumerate().step_by(37) {
            let rows: Vec<usize> = (0..y.len()).filter(|&row| pair.contains(&y[row])).collect();
            let alone = estimator.fit(&x.select(Axis(0), &rows), &y.select(Axis(0), &rows)).unwrap();
            let expected = alone.decision_function(&new).unwrap();
            assert_within(&found.slice(s![.., machine..=machine]).to_owned(), &expected, 1e-6);
        }
    }
}

#[test]
fn duplicate_rows_share_their_kernel_values() {
    let (x, y) = blobs(3000, 2, 2, 0.5, 3);
    let x = x.mapv(f64::round);
    let model = Svc::new().fit(&x, &y).unwrap();
    assert_certified(&model, &x, &y);
    assert!(model.report().usage.kernel_values < 100_000);
}

#[test]
fn the_weight_vector_gives_the_kernel_matrixs_optimum() {
    for (x, task) in [noise(1800, 6, 4) + 0.5, thinned(1800, 50, 0.1, 4), thinned(1600, 5200, 0.004, 4)]
        .iter()
        .flat_map(|x| TASKS.map(|task| (x, task)))
    {
        let [by_weights, by_matrix] = [Kernel::Linear, Kernel::polynomial(1.0, 1, 0.0)].map(|kernel| {
            let mut params = params(task, kernel);
            params.tol = 1e-5;
            params.nu = 0.8;
            params.fit(x, &targets(task, x), None).unwrap()
        });
        let found = by_weights.report();
        let expected = by_matrix.report();
        assert!(
            found.converged() && found.usage.kernel_values < expected.usage.kernel_values,
            "{task}: {found:?}"
        );
        approx::assert_relative_eq!(
            found.dual_objective,
            expected.dual_objective,
            max_relative = 1e-5,
            epsilon = 1e-5
        );
        let scores = x.dot(&by_weights.weights().unwrap().t()) + by_weights.intercept();
        assert_within(&by_weights.decision_function(x).unwrap(), &scores, 1e-9 * (1.0 + largest(&scores)));
    }
}

/// These are tall enough to start from a sample of the rows, and to screen out most of them.
#[test]
fn tall_data_leave_little_to_decomposition() {
    for (x, task) in [noise(13_000, 12, 8) + 0.5, thinned(13_000, 60, 0.1, 8)]
        .iter()
        .flat_map(|x| TASKS.map(|task| (x, task)))
    {
        let mut params = params(task, Kernel::Linear);
        let y = targets(task, x);
        // A few heavy rows, and some without weight, make a sample unlike the whole.
        let weights: Vec<f64> =
            (0..x.nrows()).map(|row| if row % 997 == 5 { 50.0 } else { (row % 3) as f64 }).collect();
        params.nu = 0.8;
        for weights in [None, Some(&weights[..])] {
            let model = params.fit(x, &y, weights).unwrap();
            let report = model.report();
            assert!(report.converged() && report.rounds <= 30, "{task}: {report:?}");
            assert_linear_optimum(&model, x, &y, weights.unwrap_or(&vec![1.0; x.nrows()]));
        }
    }
    let (x, y) = blobs(9000, 5, 2, 1.5, 9);
    assert_certified(&Svc::new().kernel(Kernel::Linear).fit(&x, &y).unwrap(), &x, &y);
}

/// The sizes end within a strip, at a band's edge, and past one band for each task.
#[test]
fn a_symmetric_product_is_the_plain_one() {
    for (rows, density) in [(1, 1.0), (192, 1.0), (451, 0.1), (6200, 1.0)] {
        let x = thinned(rows, 20, density, 3);
        let vector = noise(rows, 1, 4);
        let subject = Gram::new(Kernel::rbf(0.05)).device(Device::Cpu);
        let twice = subject.product(&x, &x, &concatenate![Axis(1), vector, vector]).unwrap();
        let expected = twice.slice_move(s![.., ..1]);
        assert_within(&subject.product(&x, &x, &vector).unwrap(), &expected, 1e-11);
        let single = x.mapv(|value| value as f32);
        assert_within(&subject.product(&single, &single, &vector).unwrap(), &expected, 2e-4);
    }
}

#[test]
fn a_triangular_matrix_gives_the_full_product() {
    let x = noise(20, 300, 1);
    let mut y = noise(300, 300, 2);
    y.indexed_iter_mut().for_each(|((row, feature), value)| *value *= f64::from(feature <= row && row >= 40));
    for kernel in [Kernel::Linear, Kernel::sigmoid(0.05, 0.5)] {
        assert_within(&Gram::new(kernel.clone()).compute(&x, &y).unwrap(), &gram(&kernel, &x, &y), 1e-11);
    }
}

#[test]
fn the_container_does_not_matter() {
    for (density, scale) in
        [(1.0, Scaling::None), (0.1, Scaling::None), (0.1, Scaling::Standard), (0.1, Scaling::Range)]
    {
        let x = thinned(100, 30, density, 5);
        let y = blobs(100, 1, 2, 0.0, 0).1;
        let estimator = Svc::new().kernel(Kernel::rbf(0.05)).scale(scale);
        let from_dense = estimator.fit(&x, &y).unwrap();
        let from_sparse = estimator.fit(&sparse(&x).to_csc(), &y).unwrap();
        assert_eq!(from_dense.machines(), from_sparse.machines());
        assert_eq!(from_sparse.support_vectors().is_sparse(), scale != Scaling::Range);
    }
}

#[test]
fn precomputed_and_custom_kernels_match_the_built_in_one() {
    let x = noise(120, 3, 6);
    let new = noise(30, 3, 7);
    let rbf = Kernel::rbf(0.5);
    let custom = Kernel::custom(|x: &[f64], y: &[f64]| {
        (-0.5 * x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f64>()).exp()
    });
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    for (task, device) in
        TASKS.into_iter().flat_map(|task| devices().into_iter().map(move |device| (task, device)))
    {
        let fit = |kernel: &Kernel, samples: &Array2<f64>| {
            let mut params = params(task, kernel.clone());
            params.tol = 1e-7;
            params.compute = device.into();
            params.fit(samples, &targets(task, &x), None).unwrap()
        };
        let built_in = fit(&rbf, &x);
        assert_ran_on(device, &built_in.report().usage);
        let expected = built_in.decision_function(&new).unwrap();
        fit(&Kernel::Precomputed, &gram(&rbf, &x, &x)).save(&path).unwrap();
        assert_within(
            &Model::load(&path).unwrap().decision_function(&gram(&rbf, &new, &x)).unwrap(),
            &expected,
            1e-5,
        );
        fit(&custom, &x).save(&path).unwrap();
        assert_fails(Model::load(&path), &["custom kernel", "load_with_kernel"]);
        assert_within(
            &Model::load_with_kernel(&path, custom.clone()).unwrap().decision_function(&new).unwrap(),
            &expected,
            1e-5,
        );
    }
}

/// Scores read the matrix by rows and training by columns, which differ where it is symmetric only up to rounding.
#[test]
fn a_large_precomputed_matrix_may_be_a_little_asymmetric() {
    let (x, y) = blobs(1500, 4, 2, 0.7, 8);
    let rbf = Kernel::rbf(0.3);
    let matrix = gram(&rbf, &x, &x) + noise(1500, 1500, 9) * 1e-9;
    let expected = Svc::new().kernel(rbf).tol(1e-5).fit(&x, &y).unwrap().decision_function(&x).unwrap();
    let model = Svc::new().kernel(Kernel::Precomputed).tol(1e-5).fit(&matrix, &y).unwrap();
    assert!(model.report().converged());
    assert_within(&model.decision_function(&matrix).unwrap(), &expected, 1e-3);
}
