//! Both backends against a naive float64 loop, at sizes around the edges of strips, panels and tiles.

use gramsvm::{Compute, Device, DeviceUsed, Error, Float32, Gamma, Gram, IntoSamples, Kernel};
use ndarray::{Array2, ShapeBuilder, s};
use proptest::prelude::*;
use proptest::sample::select;

use crate::assert_ran_on;
use crate::generate::{kernels, noise, sparse, thinned};
use crate::referee::{assert_within, gram, largest};
use crate::{assert_fails, cases, devices};

/// The values rounded to float32, in that type and in float64.
fn single(x: &Array2<f64>) -> (Array2<f32>, Array2<f64>) {
    (x.mapv(|value| value as f32), x.mapv(|value| (value as f32).into()))
}

/// Checks the matrix and a product, from float32 dense samples and from float64 ones of which one set is sparse.
fn check(compute: Compute, kernel: &Kernel, x: &Array2<f64>, y: &Array2<f64>, outputs: usize) {
    const SINGLE_TOLERANCE: f64 = 5e-6;
    let device = compute.device;
    let double_tolerance = if device == Device::Cpu { 1e-13 } else { SINGLE_TOLERANCE };
    let subject = Gram::new(kernel.clone()).device(compute);
    let (x32, x) = single(x);
    let (y32, y) = single(y);

    let expected = gram(kernel, &x, &y);
    let value_size = 1.0 + largest(&expected);
    let mut values = Array2::<f32>::zeros(expected.dim());
    assert_ran_on(device, &subject.compute_into(&x32, &y32, values.view_mut()).unwrap());
    assert_within(&values, &expected, SINGLE_TOLERANCE * value_size);
    let values = subject.compute(&sparse(&x), &y).unwrap();
    assert_within(&values, &expected, double_tolerance * value_size);

    let coefficients = noise(y.nrows(), outputs, 3);
    let expected = expected.dot(&coefficients);
    let sum_size = value_size * (y.nrows() as f64).sqrt();
    let (sums, usage) = subject.product_with_usage(&x32, &y32, &coefficients).unwrap();
    assert_ran_on(device, &usage);
    assert_within(&sums, &expected, SINGLE_TOLERANCE * sum_size);
    let sums = subject.product(&x, &sparse(&y), &coefficients).unwrap();
    assert_within(&sums, &expected, double_tolerance * sum_size);
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn values_and_products_match_a_naive_loop(
        rows in select(&[1, 5, 6, 7, 63, 64, 65, 129][..]),
        columns in select(&[1, 8, 15, 17, 33, 48, 63, 64, 65, 513, 1025][..]),
        features in select(&[1, 3, 4, 5, 15, 16, 17, 127, 129, 260][..]),
        density in select(&[1.0, 0.1][..]),
        outputs in select(&[1, 4, 5, 64, 65][..]),
        seed in 0..1000u64,
    ) {
        let x = thinned(rows, features, density, seed);
        let y = thinned(columns, features, density, seed + 1);
        for device in devices() {
            for kernel in kernels() {
                check(device.into(), &kernel, &x, &y, outputs);
            }
        }
    }
}

#[test]
fn the_smallest_device_budget_cuts_every_kind_of_piece() {
    for device in devices() {
        for (rows, columns, features, density, outputs) in
            [(700, 300, 40, 1.0, 1), (70, 3000, 5, 1.0, 70), (900, 900, 200, 0.1, 3)]
        {
            let compute = Compute { device, device_memory_bytes: Some(1 << 18), ..Compute::default() };
            let x = thinned(rows, features, density, 1);
            let y = thinned(columns, features, density, 2);
            check(compute, &Kernel::rbf(0.03), &x, &y, outputs);
        }
    }
}

#[test]
fn a_matrix_of_one_set_is_symmetric_and_computed_about_once() {
    let (x32, x) = single(&noise(2200, 3, 1));
    let expected = gram(&Kernel::rbf(0.5), &x, &x);
    for device in devices() {
        let subject = Gram::new(Kernel::rbf(0.5)).device(device);
        let mut streamed = Array2::from_elem((2200, 2200), f32::NAN);
        let usage = subject.for_each_tile(&x32, &x32, |tile| {
            let (height, width) = tile.values.dim();
            streamed
                .slice_mut(s![
                    tile.first_row..tile.first_row + height,
                    tile.first_column..tile.first_column + width
                ])
                .assign(&tile.values);
            Ok::<_, Error>(())
        });
        let usage = usage.unwrap();
        assert_ran_on(device, &usage);
        assert!(usage.kernel_values < 2200 * 2200);
        assert_within(&streamed, &expected, 2e-6);
        assert_eq!(subject.compute(&x32, &x32).unwrap(), streamed.t());
    }
    let wide = noise(700, 200, 2);
    assert_within(&Gram::new(Kernel::Linear).compute(&wide, &wide).unwrap(), &wide.dot(&wide.t()), 1e-11);
}

#[test]
fn any_layout_gives_the_same_bits() {
    let x = noise(20, 6, 1);
    let subject = Gram::new(Kernel::default());
    let mut by_column = Array2::zeros((20, 6).f());
    by_column.assign(&x);
    let expected = subject.compute(&x, &x).unwrap();
    assert_eq!(subject.compute(&by_column, &by_column).unwrap(), expected);
    assert_eq!(subject.compute(x.slice(s![..;-2, ..]), &x).unwrap(), expected.slice(s![..;-2, ..]));
}

#[test]
fn samples_can_be_computed_in_float32() {
    let (x, _) = single(&noise(20, 6, 1));
    let samples = (&x).into_samples().unwrap();
    let subject = Gram::new(Kernel::rbf(0.5)).device(Device::Cpu);
    assert_eq!(subject.compute(Float32(&samples), &samples).unwrap(), subject.compute(&x, &x).unwrap());
    let (_, usage) = subject.product_with_usage(Float32(&samples), &samples, &x).unwrap();
    assert_eq!(usage.kernel_values, 20 * 20);
    assert_eq!(usage.float64_values, 0);
}

#[test]
fn gamma_does_not_depend_on_which_set_comes_first() {
    let x = noise(20, 4, 1);
    let y = noise(30, 4, 2) * 5.0;
    let default = Gram::new(Kernel::default());
    assert_within(&default.compute(&x, &y).unwrap(), &gram(&Kernel::rbf(0.25), &x, &y), 1e-12);

    let both = ndarray::concatenate![ndarray::Axis(0), x, y];
    let x = (&x).into_samples().unwrap();
    let y = (&y).into_samples().unwrap();
    let gamma = Kernel::default().fitted_to(&[&x, &y]).unwrap().gamma();
    assert_eq!(gamma, Kernel::default().fitted_to(&[&y, &x]).unwrap().gamma());
    let Some(Gamma::Value(gamma)) = gamma else { panic!("gamma is no number") };
    approx::assert_relative_eq!(gamma, 0.25 / both.var(0.0), max_relative = 1e-12);
}

#[test]
fn offsets_and_far_clusters_cost_no_digits() {
    for (offset, apart) in [(1000.0, 0.0), (0.0, 3000.0), (1e9, 1e9)] {
        let mut x = noise(40, 4, 1) + offset;
        x.slice_mut(s![..25, ..]).mapv_inplace(|value| value + apart);
        for device in devices() {
            let subject = Gram::new(Kernel::rbf(0.5)).device(device);
            let mut values = Array2::<f64>::zeros((40, 40));
            assert_ran_on(device, &subject.compute_into(&x, &x, values.view_mut()).unwrap());
            assert_within(&values, &gram(&Kernel::rbf(0.5), &x, &x), 2e-6);
        }
    }
}

#[test]
fn empty_samples_give_empty_results() {
    for device in devices() {
        let x = noise(3, 2, 1);
        let none = Array2::<f64>::zeros((0, 2));
        let subject = Gram::new(Kernel::rbf(1.0)).device(device);
        assert_eq!(subject.compute(&none, &x).unwrap().dim(), (0, 3));
        assert_eq!(subject.compute(&x, &none).unwrap().dim(), (3, 0));
        assert_eq!(subject.product(&x, &none, &none).unwrap(), Array2::<f64>::zeros((3, 2)));
    }
}

#[test]
fn kernels_are_equal_by_their_parameters_and_custom_ones_by_identity() {
    assert_eq!(Kernel::polynomial(0.5, 2, 1.0), Kernel::polynomial(0.5, 2, 1.0));
    assert_ne!(Kernel::polynomial(0.5, 2, 1.0), Kernel::polynomial(0.5, 3, 1.0));
    assert_ne!(Kernel::rbf(0.5), Kernel::rbf(Gamma::Auto));
    assert_ne!(Kernel::rbf(0.5), Kernel::sigmoid(0.5, 0.0));
    let custom = || Kernel::custom(|x: &[f64], y: &[f64]| x[0] * y[0]);
    let kernel = custom();
    assert_eq!(kernel, kernel.clone());
    assert_ne!(kernel, custom());
}

#[test]
fn the_device_used_is_stored_as_it_is_displayed() {
    let gpu = DeviceUsed::Gpu("A 100".into());
    for (device, text) in [(DeviceUsed::Unknown, ""), (DeviceUsed::Cpu, "cpu"), (gpu, "gpu: A 100")] {
        assert_eq!(device.to_string(), text);
        assert_eq!(serde_json::to_value(&device).unwrap(), text);
        assert_eq!(serde_json::from_value::<DeviceUsed>(text.into()).unwrap(), device);
    }
}

#[test]
fn bad_arguments_are_named() {
    let x = noise(3, 2, 1);
    let subject = Gram::new(Kernel::Linear);
    assert_fails(subject.compute(&x, &noise(3, 4, 1)), &["2 features", "has 4"]);
    assert_fails(subject.product(&x, &x, &noise(4, 1, 1)), &["[4, 1]", "3 rows"]);
    assert_fails(subject.product(&x, &x, &ndarray::array![0.0, f64::NAN, 0.0]), &["NaN", "row 1"]);
    let huge = Array2::from_elem((2, 2), 1e10f32);
    assert_fails(Gram::new(Kernel::polynomial(1.0, 4, 0.0)).compute(&huge, &huge), &["overflows"]);
}
