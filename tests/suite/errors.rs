//! Bad parameters and shapes give errors that name the place.

use gramsvm::{Device, Kernel, NuSvr, OneClass, Scaling, Solver, Svc, Svr};
use ndarray::{Array2, array};

use crate::assert_fails;
use crate::generate::{blobs, noise, sparse};

#[test]
fn parameters_out_of_range_are_named() {
    let x = noise(4, 2, 1);
    let y = [0, 1, 0, 1];
    let values = [0.0, 1.0, 2.0, 3.0];
    for bad in [f64::NAN, -1.0, f64::NEG_INFINITY] {
        assert_fails(Svc::new().c(bad).fit(&x, &y), &["c is", "positive"]);
        assert_fails(Svc::new().tol(bad).fit(&x, &y), &["tol is"]);
        assert_fails(Svc::new().score_tol(bad).fit(&x, &y), &["score_tol is"]);
        assert_fails(Svc::new().kernel(Kernel::rbf(bad)).fit(&x, &y), &["gamma is"]);
        assert_fails(Svr::new().epsilon(bad).fit(&x, &values), &["epsilon is"]);
        assert_fails(OneClass::new().nu(bad).fit(&x), &["nu is"]);
    }
    assert_fails(Svc::new().kernel(Kernel::sigmoid(1.0, f64::INFINITY)).fit(&x, &y), &["coef0 is inf"]);
    assert_fails(Svc::new().kernel(Kernel::polynomial(1.0, 1001, 0.0)).fit(&x, &y), &["degree is 1001"]);
    assert_fails(NuSvr::new().c(f64::INFINITY).fit(&x, &values), &["finite in regression"]);
    assert_fails(Svc::new().threads(0).fit(&x, &y), &["threads is 0"]);
    assert_fails("tpu".parse::<Device>(), &["device", "auto, cpu, gpu"]);
}

#[test]
fn values_that_are_not_finite_are_placed() {
    let (mut x, y) = blobs(6, 3, 2, 1.0, 1);
    let model = Svc::new().fit(&x, &y).unwrap();
    assert_fails(Svr::new().fit(&x, &[0.0, 0.0, f64::NAN, 0.0, 0.0, 0.0]), &["row 2", "NaN"]);
    assert_fails(Svc::new().fit(&x, &[0.0, 1.0, 0.0, f64::INFINITY, 0.0, 0.0]), &["row 3", "inf"]);
    x[[4, 1]] = f64::INFINITY;
    assert_fails(Svc::new().fit(&x, &y), &["inf", "row 4, column 1"]);
    assert_fails(model.predict(&sparse(&x)), &["inf", "row 4, column 1"]);
}

#[test]
fn shapes_must_agree() {
    let (x, y) = blobs(6, 3, 2, 1.0, 1);
    assert_fails(Svc::new().fit(&x, &[0, 1]), &["6 samples", "2 labels"]);
    assert_fails(Svc::new().sample_weight(&[1.0]).fit(&x, &y), &["6 samples", "1 weights"]);
    assert_fails(Svc::new().fit(&Array2::<f32>::zeros((6, 0)), &y), &["at least one row and one feature"]);
    let model = Svc::new().fit(&x, &y).unwrap();
    assert_fails(model.predict(&noise(2, 4, 1)), &["4 features", "has 3"]);
    assert_fails(model.predict_proba(&x), &["no probabilities"]);
    assert!(model.predict(&Array2::<f64>::zeros((0, 3))).unwrap().is_empty());
}

#[test]
fn a_precomputed_kernel_must_be_square_symmetric_and_unscaled() {
    let precomputed = Svc::new().kernel(Kernel::Precomputed);
    assert_fails(precomputed.fit(&noise(2, 3, 1), &[0, 1]), &["square", "2 by 3"]);
    assert_fails(
        precomputed.fit(&array![[1.0, 0.5], [0.1, 1.0]], &[0, 1]),
        &["symmetric", "0.5 at row 0, column 1"],
    );
    assert_fails(precomputed.scale(Scaling::Range).fit(&Array2::<f64>::eye(2), &[0, 1]), &["scale is range"]);
}

#[test]
fn clarabel_refuses_what_it_cannot_finish() {
    let (x, y) = blobs(4001, 1, 2, 1.0, 1);
    assert_fails(Svc::new().solver(Solver::Clarabel).fit(&x, &y), &["4000", "4001", "decomposition"]);
}

#[test]
fn a_missing_adapter_is_an_error() {
    let (x, y) = blobs(6, 3, 2, 1.0, 1);
    assert!(matches!(Svc::new().adapter("no such GPU").fit(&x, &y), Err(gramsvm::Error::Device(_))));
    assert_eq!(Svc::new().fit(&x, &y).unwrap().report().usage.device, gramsvm::DeviceUsed::Cpu);
}

#[test]
fn a_missing_file_has_the_systems_error_as_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let error = gramsvm::Model::load(folder.path().join("absent")).unwrap_err();
    let source = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotFound);
    assert!(error.to_string().contains("absent") && error.to_string().contains(&source.to_string()));
}
