//! Work past the limits of one binding, one dispatch and one invocation, and what crosses to the device.

use gramsvm::{Compute, Device, Gram, Kernel, Svc};
use ndarray::Array2;

use crate::assert_ran_on;
use crate::generate::{blobs, noise};
use crate::referee::{assert_certified, assert_within, largest};
use crate::{assert_fails, gpu};

fn single(rows: usize, features: usize, seed: u64) -> Array2<f32> {
    noise(rows, features, seed).mapv(|value| value as f32)
}

#[derive(Clone, Copy)]
enum Operation {
    Matrix,
    Product,
}

/// Asserts that the GPU gives what the CPU does.
fn assert_agrees(rows: usize, columns: usize, features: usize, operation: Operation) {
    let Some(gpu) = gpu() else { return };
    let x = single(rows, features, 1);
    let y = single(columns, features, 2);
    let coefficients = single(columns, 1, 3);
    let [found, expected] = [gpu, Device::Cpu].map(|device| {
        let gram = Gram::new(Kernel::rbf(0.5 / features as f64)).device(device);
        let (values, usage) = match operation {
            Operation::Product => gram.product_with_usage(&x, &y, &coefficients).unwrap(),
            Operation::Matrix => {
                let mut values = Array2::zeros((rows, columns));
                let usage = gram.compute_into(&x, &y, values.view_mut()).unwrap();
                (values, usage)
            }
        };
        assert_ran_on(device, &usage);
        values
    });
    let expected = expected.mapv(f64::from);
    assert_within(&found, &expected, 1e-5 * largest(&expected));
}

#[test]
fn a_result_larger_than_one_binding() {
    assert_agrees(6000, 5900, 2, Operation::Matrix);
}

#[test]
fn input_larger_than_one_binding() {
    assert_agrees(34_000, 3, 1000, Operation::Product);
    assert_agrees(3, 34_000, 1000, Operation::Matrix);
}

#[test]
fn seventy_thousand_features() {
    assert_agrees(5, 70, 70_000, Operation::Matrix);
    assert_agrees(5, 1000, 70_000, Operation::Product);
}

#[test]
fn two_hundred_thousand_support_vectors() {
    assert_agrees(70, 200_000, 3, Operation::Product);
}

#[test]
fn more_tiles_than_one_dispatch_holds() {
    assert_agrees(64 * 66_000, 1, 1, Operation::Matrix);
}

#[test]
fn a_row_too_long_for_the_shaders_is_refused_or_left_to_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let x = Array2::from_shape_fn((2, 350_000), |(row, feature)| f32::from(feature % 5 == row));
    assert_fails(Gram::new(Kernel::Linear).device(gpu).compute(&x, &x), &["60,000 non-zeros"]);
    let named = Compute { adapter: Some(String::new()), ..Compute::default() };
    assert_eq!(Gram::new(Kernel::Linear).device(named).compute(&x, &x).unwrap(), x.dot(&x.t()));

    // A row just under the limit is summed to its end, against long columns and short ones.
    let long = Array2::from_shape_fn((1, 300_000), |(_, feature)| f32::from(feature % 5 == 4));
    let short = Array2::from_shape_fn((1, 300_000), |(_, feature)| f32::from(feature == 299_999));
    for (columns, expected) in [(&long, 60_000.0), (&short, 1.0)] {
        assert_eq!(Gram::new(Kernel::Linear).device(gpu).compute(&long, columns).unwrap()[[0, 0]], expected);
    }
}

/// Rows of very different lengths, some empty, over so many features that each tile of columns uses only some.
#[test]
fn sparse_rows_of_any_length_meet_columns_that_lack_most_features() {
    let Some(gpu) = gpu() else { return };
    let text = |n_rows: usize, seed: u64| {
        let mut x = noise(n_rows, 2049, seed);
        for ((row, feature), value) in x.indexed_iter_mut() {
            let is_kept = (feature * feature + 31 * row) % 997 < row % 23 || (row == 70 && feature % 2 == 0);
            *value = if is_kept { *value } else { 0.0 };
        }
        x
    };
    let x = text(131, 1);
    let y = text(193, 2);
    let expected = x.dot(&y.t());
    for device_memory_bytes in [None, Some(1 << 18)] {
        let gram = Gram::new(Kernel::Linear).device(Compute { device_memory_bytes, ..gpu.into() });
        assert_within(&gram.compute(&x, &y).unwrap(), &expected, 1e-5 * largest(&expected));
        for n_outputs in [1, 3, 70] {
            let coefficients = noise(193, n_outputs, 3);
            let (sums, usage) = gram.product_with_usage(&x, &y, &coefficients).unwrap();
            let expected = expected.dot(&coefficients);
            assert_within(&sums, &expected, 1e-5 * largest(&expected));
            assert_ran_on(gpu, &usage);
        }
    }
}

#[test]
fn only_a_small_linear_fit_goes_to_the_gpu() {
    let Some(gpu) = gpu() else { return };
    for (rows, expected) in [(300, Device::Gpu), (3000, Device::Cpu)] {
        let (x, y) = blobs(rows, 4, 2, 1.0, 9);
        let linear = Svc::new().kernel(Kernel::Linear);
        let model = linear.clone().device(gpu).fit(&x, &y).unwrap();
        assert!(model.report().converged());
        assert_ran_on(expected, &model.report().usage);
        if expected == Device::Cpu {
            assert_eq!(model.machines(), linear.device(Device::Cpu).fit(&x, &y).unwrap().machines());
        }
    }
}

#[test]
fn training_streams_data_that_exceed_the_budget() {
    let Some(gpu) = gpu() else { return };
    let (x, y) = blobs(900, 40, 2, 0.3, 5);
    let model = Svc::new().device(gpu).device_memory_bytes(1 << 18).fit(&x, &y).unwrap();
    assert_ran_on(gpu, &model.report().usage);
    assert_certified(&model, &x, &y);
}

#[test]
fn class_pairs_and_folds_that_run_together_give_the_same_model() {
    let Some(gpu) = gpu() else { return };
    for (classes, separation, probability) in [(12, 2.0, false), (2, 0.3, true)] {
        let (x, y) = blobs(2400, 4, classes, separation, 6);
        let [alone, together] = [1, 8].map(|threads| {
            Svc::new().device(gpu).probability(probability).threads(threads).fit(&x, &y).unwrap()
        });
        assert_eq!(alone.machines(), together.machines());
        assert_ran_on(gpu, &together.report().usage);
        assert_eq!(together.report().usage.kernel_values, alone.report().usage.kernel_values);
    }
}

#[test]
fn a_model_stays_on_the_device_and_meets_each_vector_once() {
    let Some(gpu) = gpu() else { return };
    let (x, y) = blobs(1200, 50, 6, 0.3, 7);
    let new = noise(10, 50, 8);
    let mut model = Svc::new().device(Device::Cpu).fit(&x, &y).unwrap();
    let expected = model.decision_function(&new).unwrap();
    model.set_compute(gpu);
    let (scores, first) = model.scores_and_usage(&new).unwrap();
    let (_, second) = model.scores_and_usage(&new).unwrap();
    assert_within(&scores, &expected, 1e-4);
    assert!(
        first.bytes_uploaded > 200 * model.support().len() as u64 && second.bytes_uploaded < 4000,
        "{first:?} {second:?}"
    );
    assert_eq!(second.kernel_values - second.float64_values, 10 * model.support().len() as u64);
}
