//! Both backends against a naive float64 loop, at sizes around the edges of strips, panels and tiles.

use gramsvm::{Compute, Device, Error, Gamma, Gram, IntoSamples, Kernel};
use ndarray::{Array2, ShapeBuilder, s};
use proptest::prelude::*;
use proptest::sample::select;

use crate::assert_ran_on;
use crate::generate::{kernels, noise, sparse, thinned};
use crate::referee::{assert_within, gram, largest};
use crate::{assert_fails, cases, devices};

fn single(x: &Array2<f64>) -> (Array2<f32>, Array2<f64>) {
    (x.mapv(|value| value as f32), x.mapv(|value| (value as f32).into()))
}

fn check(compute: Compute, kernel: &Kernel, (x, y): (&Array2<f64>, &Array2<f64>), outputs: usize) {
    let ((x32, x), (y32, y), coefficients) = (single(x), single(y), noise(y.nrows(), outputs, 3));
    let (expected, on_cpu) = (gram(kernel, &x, &y), compute.device == Device::Cpu);
    let device = compute.device;
    let (subject, size) = (Gram::new(kernel.clone()).device(compute), 1.0 + largest(&expected));
    let mut values = Array2::<f32>::zeros(expected.dim());
    assert_ran_on(device, &subject.compute_into(&x32, &y32, values.view_mut()).unwrap());
    assert_within(&values, &expected, 5e-6 * size);
    assert_within(
        &subject.compute(&sparse(&x), &y).unwrap(),
        &expected,
        if on_cpu { 1e-13 } else { 5e-6 } * size,
    );
    let (sums, size) = (expected.dot(&coefficients), size * (y.nrows() as f64).sqrt());
    let (found, usage) = subject.product_with_usage(&x32, &y32, &coefficients).unwrap();
    assert_ran_on(device, &usage);
    assert_within(&found, &sums, 5e-6 * size);
    assert_within(
        &subject.product(&x, &sparse(&y), &coefficients).unwrap(),
        &sums,
        if on_cpu { 1e-13 } else { 5e-6 } * size,
    );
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
        let (x, y) = (thinned(rows, features, density, seed), thinned(columns, features, density, seed + 1));
        for (device, kernel) in devices().into_iter().flat_map(|device| kernels().map(|kernel| (device, kernel))) {
            check(device.into(), &kernel, (&x, &y), outputs);
        }
    }
}

#[test]
fn the_smallest_device_budget_crosses_every_seam() {
    for device in devices() {
        for (rows, columns, features, density, outputs) in
            [(700, 300, 40, 1.0, 1), (70, 3000, 5, 1.0, 70), (900, 900, 200, 0.1, 3)]
        {
            let compute = Compute { device, device_memory_bytes: Some(1 << 18), ..Compute::default() };
            let (x, y) = (thinned(rows, features, density, 1), thinned(columns, features, density, 2));
            check(compute, &Kernel::rbf(0.03), (&x, &y), outputs);
        }
    }
}

#[test]
fn a_matrix_of_one_set_is_symmetric_and_computed_about_once() {
    let (x32, x) = single(&noise(2200, 3, 1));
    let expected = gram(&Kernel::rbf(0.5), &x, &x);
    for device in devices() {
        let (subject, mut streamed) =
            (Gram::new(Kernel::rbf(0.5)).device(device), Array2::from_elem((2200, 2200), f32::NAN));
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
    let (x, subject) = (noise(20, 6, 1), Gram::new(Kernel::default()));
    let mut by_column = Array2::zeros((20, 6).f());
    by_column.assign(&x);
    let expected = subject.compute(&x, &x).unwrap();
    assert_eq!(subject.compute(&by_column, &by_column).unwrap(), expected);
    assert_eq!(subject.compute(x.slice(s![..;-2, ..]), &x).unwrap(), expected.slice(s![..;-2, ..]));
}

#[test]
fn gamma_does_not_depend_on_which_set_comes_first() {
    let (x, y) = (noise(20, 4, 1), noise(30, 4, 2) * 5.0);
    let default = Gram::new(Kernel::default());
    assert_within(&default.compute(&x, &y).unwrap(), &gram(&Kernel::rbf(0.25), &x, &y), 1e-12);

    let both = ndarray::concatenate![ndarray::Axis(0), x, y];
    let (x, y) = ((&x).into_samples().unwrap(), (&y).into_samples().unwrap());
    let gamma = Kernel::default().fitted_to(&[&x, &y]).unwrap().gamma();
    assert_eq!(gamma, Kernel::default().fitted_to(&[&y, &x]).unwrap().gamma());
    let Some(Gamma::Value(gamma)) = gamma else { panic!("gamma is no number") };
    approx::assert_relative_eq!(gamma, 0.25 / both.var(0.0), max_relative = 1e-12);
}

#[test]
fn offsets_and_far_clusters_cost_no_digits() {
    for (device, (offset, apart)) in devices()
        .into_iter()
        .flat_map(|device| [(1000.0, 0.0), (0.0, 3000.0), (1e9, 1e9)].map(|case| (device, case)))
    {
        let mut x = noise(40, 4, 1) + offset;
        x.slice_mut(s![..25, ..]).mapv_inplace(|value| value + apart);
        let mut values = Array2::<f64>::zeros((40, 40));
        let usage =
            Gram::new(Kernel::rbf(0.5)).device(device).compute_into(&x, &x, values.view_mut()).unwrap();
        assert_ran_on(device, &usage);
        assert_within(&values, &gram(&Kernel::rbf(0.5), &x, &x), 2e-6);
    }
}

#[test]
fn empty_sides_give_empty_results() {
    for device in devices() {
        let (x, none, subject) =
            (noise(3, 2, 1), Array2::<f64>::zeros((0, 2)), Gram::new(Kernel::rbf(1.0)).device(device));
        assert_eq!(subject.compute(&none, &x).unwrap().dim(), (0, 3));
        assert_eq!(subject.compute(&x, &none).unwrap().dim(), (3, 0));
        assert_eq!(subject.product(&x, &none, &none).unwrap(), Array2::<f64>::zeros((3, 2)));
    }
}

#[test]
fn bad_arguments_are_named() {
    let (x, subject) = (noise(3, 2, 1), Gram::new(Kernel::Linear));
    assert_fails(subject.compute(&x, &noise(3, 4, 1)), &["2 features", "has 4"]);
    assert_fails(subject.product(&x, &x, &noise(4, 1, 1)), &["[4, 1]", "3 rows"]);
    assert_fails(subject.product(&x, &x, &ndarray::array![0.0, f64::NAN, 0.0]), &["NaN", "row 1"]);
    let huge = Array2::from_elem((2, 2), 1e10f32);
    assert_fails(Gram::new(Kernel::polynomial(1.0, 4, 0.0)).compute(&huge, &huge), &["overflows"]);
}
