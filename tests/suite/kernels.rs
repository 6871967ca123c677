//! The kernels that LIBSVM lacks.

use gramsvm::io::{LibsvmModel, Reader};
use gramsvm::{Device, Error, Gamma, Gram, Kernel, KernelFunction, Model, Scaling, Svc};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use crate::generate::{blobs, noise, sparse, thinned};
use crate::referee::{assert_certified, assert_within, gram, largest, scores};
use crate::{assert_fails, assert_ran_on, devices};

const NAMES: [&str; 7] = ["laplacian", "chi2", "cosine", "intersection", "tanimoto", "matern32", "matern52"];

/// Each kernel, with the samples as it takes them and `scale` gamma.
fn kernels_on(x: &Array2<f64>) -> impl Iterator<Item = (Kernel, Array2<f64>)> {
    NAMES.into_iter().map(|name| {
        let x = if matches!(name, "chi2" | "intersection") { x.mapv(f64::abs) } else { x.clone() };
        let samples = gramsvm::IntoSamples::into_samples(&x).unwrap();
        let kernel = Kernel::named(name, Gamma::Scale, 3, 0.0).unwrap().fitted_to(&[&samples]).unwrap();
        (kernel, x)
    })
}

#[test]
fn matrices_and_products_agree_with_a_plain_loop() {
    let binary = thinned(75, 60, 0.1, 3).mapv(|value| f64::from(value != 0.0));
    let mut with_empty_columns = noise(75, 131, 1);
    with_empty_columns.slice_mut(s![8.., 120..]).fill(0.0);
    for mut x in [with_empty_columns, thinned(75, 60, 0.1, 2), binary] {
        x.row_mut(9).fill(0.0);
        for (kernel, x) in kernels_on(&x.mapv(|value| f64::from(value as f32))) {
            let y = x.slice(s![8.., ..]).to_owned();
            let exact = gram(&kernel, &x, &y);
            let size = largest(&exact);
            assert_within(&Gram::new(kernel.clone()).compute(&sparse(&x), &y).unwrap(), &exact, 1e-12 * size);

            let single = x.mapv(|value| value as f32);
            let coefficients = noise(y.nrows(), 1, 4);
            for device in devices() {
                let subject = Gram::new(kernel.clone()).device(device);
                let mut values = Array2::<f32>::zeros(exact.dim());
                assert_ran_on(device, &subject.compute_into(&single, &y, values.view_mut()).unwrap());
                assert_within(&values, &exact, 1e-5 * size);
                let sums = subject.product(&single, &y, &coefficients).unwrap();
                assert_within(&sums, &exact.dot(&coefficients), 1e-4 * size);
            }
        }
    }
}

#[test]
fn rows_of_any_size_keep_their_digits() {
    let mut x = noise(40, 5, 5);
    for (row, factor) in [(3, 1e-25), (4, 1e-6), (5, 1e5), (6, 1e25)] {
        x.row_mut(row).mapv_inplace(|value| value * factor);
    }
    for (kernel, x) in kernels_on(&x).filter(|(kernel, _)| *kernel != Kernel::Intersection) {
        let kernel = kernel.with_gamma(0.3);
        let single = x.mapv(|value| value as f32);
        let x = single.mapv(f64::from);
        let exact = gram(&kernel, &x, &x);
        assert_within(&Gram::new(kernel.clone()).compute(&x, &x).unwrap(), &exact, 1e-8);
        assert_within(
            &Gram::new(kernel).device(Device::Cpu).compute(&single, &single).unwrap(),
            &exact,
            1e-4,
        );
    }
}

#[test]
fn fits_are_certified_and_survive_a_file() {
    let (x, y) = blobs(300, 6, 2, 0.8, 6);
    for (kernel, x) in kernels_on(&(x + 0.5)) {
        for device in devices() {
            assert_certified(&Svc::new().kernel(kernel.clone()).device(device).fit(&x, &y).unwrap(), &x, &y);
        }
        // This tolerance needs double-double.
        let model = Svc::new().kernel(kernel.clone()).tol(1e-11).device(Device::Cpu).fit(&x, &y).unwrap();
        assert!(model.report().converged(), "{kernel}: {:?}", model.report());
        let loaded = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
        assert_eq!(loaded.kernel(), &kernel);
        assert_within(&loaded.decision_function(&x).unwrap(), &scores(&model, &x, &x), 1e-10);

        let on_landmarks = Svc::new().kernel(kernel.clone()).n_landmarks(300).tol(1e-5).fit(&x, &y).unwrap();
        assert_within(&on_landmarks.decision_function(&x).unwrap(), &scores(&model, &x, &x), 0.02);
        let folder = tempfile::tempdir().unwrap();
        assert_fails(
            LibsvmModel { model: loaded, probability_parameters: Vec::new() }
                .save(folder.path().join("model")),
            &["its own tasks and kernels"],
        );
    }
}

#[test]
fn a_feature_that_the_columns_lack_counts_as_zero_there() {
    let wide = Reader::new().read_from(&b"1 1:1 2:2 3:4\n1 1:2 2:1 3:1\n"[..], "wide.svm").unwrap().samples;
    let narrow = ndarray::array![[1.0, 3.0], [0.5, 1.0]];
    let padded = ndarray::array![[1.0, 3.0, 0.0], [0.5, 1.0, 0.0]];
    for (kernel, _) in kernels_on(&narrow) {
        let exact = gram(&kernel, &wide.to_dense(), &padded);
        assert_within(&Gram::new(kernel).compute(&wide, &narrow).unwrap(), &exact, 1e-12);
    }
}

#[test]
fn scale_gamma_leaves_typical_values_far_from_0_and_1() {
    for x in [noise(60, 40, 7) * 1e3, noise(60, 40, 7) + 50.0, thinned(60, 2000, 0.01, 8)] {
        for (kernel, x) in kernels_on(&x).filter(|(kernel, _)| kernel.gamma().is_some()) {
            let mean = gram(&kernel, &x, &x).mean().unwrap();
            assert!((0.08..0.6).contains(&mean), "{kernel}: {mean}");
        }
    }
}

#[test]
fn negative_values_are_refused_where_they_mean_nothing() {
    let (x, y) = blobs(5000, 3, 2, 3.0, 9);
    let x = x.mapv(f64::abs);
    let mut spoilt = x.clone();
    spoilt[[4321, 2]] = -0.5;
    for kernel in [Kernel::Intersection, Kernel::Chi2 { gamma: Gamma::Scale }] {
        let words = ["-0.5 at row 4321, column 2", kernel.name()];
        let estimator = Svc::new().kernel(kernel.clone());
        assert_fails(estimator.fit(&spoilt, &y), &words);
        let model = estimator.fit(x.slice(s![..50, ..]), y.slice(s![..50])).unwrap();
        assert_fails(model.predict(&spoilt), &words);
        assert_fails(Gram::new(kernel.clone()).compute(&x.slice(s![..2, ..]), &spoilt), &words);
        assert_fails(estimator.scale(Scaling::Standard).fit(&x, &y), &["scale is standard", kernel.name()]);
    }
}

#[test]
fn a_kernel_of_blocks_gives_its_own_error() {
    struct Failing;
    impl KernelFunction for Failing {
        fn value(&self, _: &[f64], _: &[f64]) -> f64 {
            unreachable!("only blocks are asked for")
        }

        fn block(
            &self,
            _: ArrayView2<f64>,
            y: ArrayView2<f64>,
            mut out: ArrayViewMut2<f64>,
        ) -> gramsvm::Result<()> {
            out.fill(1.0);
            if y.nrows() > 100 { Err(Error::Kernel("too many columns".into())) } else { Ok(()) }
        }
    }
    let (x, y) = blobs(300, 2, 2, 1.0, 10);
    assert_fails(Svc::new().kernel(Kernel::custom(Failing)).fit(&x, &y), &["too many columns"]);
}
