//! Saving and loading.

use gramsvm::{Classifier, Detector, Gamma, Kernel, Learner, Model, Regressor, Scaling, Svc, Task};
use ndarray::{Array2, array};
use proptest::prelude::*;

use crate::generate::{blobs, noise, params, sparse, targets, thinned};
use crate::referee::assert_within;
use crate::{assert_fails, cases};

fn example() -> Classifier<String> {
    let names: Vec<String> = blobs(30, 1, 3, 0.0, 0).1.iter().map(|label| format!("Äpfel {label}")).collect();
    Svc::new()
        .probability(true)
        .scale(Scaling::Standard)
        .fit(&sparse(&thinned(30, 20, 0.2, 1)), &names)
        .unwrap()
}

#[test]
fn a_model_comes_back_whole() {
    let model = example();
    let folder = tempfile::tempdir().unwrap();
    let x = thinned(9, 20, 0.5, 2);
    model.save(folder.path().join("m")).unwrap();
    let loaded = Classifier::<String>::load(folder.path().join("m")).unwrap();
    assert_eq!(loaded.classes(), model.classes());
    assert_eq!(loaded.machines(), model.machines());
    assert_eq!(loaded.support(), model.support());
    assert_eq!(loaded.predict_proba(&x).unwrap(), model.predict_proba(&x).unwrap());
    assert_eq!(loaded.to_bytes().unwrap(), example().to_bytes().unwrap());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_fails(Regressor::load(folder.path().join("m")), &["svc", "not regression"]);
    assert_fails(Detector::load(folder.path().join("m")), &["svc", "not novelty detection"]);
}

#[test]
fn timestamps_two_apart_survive() {
    let x = array![[1_700_000_001.0], [1_700_000_003.0]];
    let model = Svc::new().kernel(Kernel::rbf(1.0)).c(f64::INFINITY).fit(&x, &[0, 1]).unwrap();
    let loaded: Classifier<i32> = Model::from_bytes(&model.to_bytes().unwrap()).unwrap().try_into().unwrap();
    assert_eq!(loaded.predict(&x).unwrap(), array![0, 1]);
    assert_eq!(loaded.params().c, f64::INFINITY);
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m");
    std::fs::write(&path, "old").unwrap();
    let half = |file: &mut std::fs::File| {
        std::io::Write::write_all(file, b"ne").unwrap();
        Err(gramsvm::Error::Cancelled)
    };
    assert_fails(gramsvm::io::write_atomically(&path, half), &["cancelled"]);
    assert_eq!(std::fs::read(&path).unwrap(), b"old".to_vec());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

/// Changes one array of a file, and mends its checksum, as another program might.
fn rewritten(bytes: &[u8], pick: impl Fn(&[&str]) -> usize, change: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    use safetensors::tensor::TensorView;
    let file = safetensors::SafeTensors::deserialize(bytes).unwrap();
    let mut arrays: Vec<_> = file
        .iter()
        .filter(|(name, _)| *name != "checksum")
        .map(|(name, view)| (name, view.dtype(), view.data().to_vec()))
        .collect();
    arrays.sort_by_key(|array| array.0);
    let at = pick(&arrays.iter().map(|array| array.0).collect::<Vec<_>>());
    let mut crc = flate2::Crc::new();
    change(&mut arrays[at].2);
    arrays.iter().for_each(|array| crc.update(&array.2));
    arrays.push(("checksum", safetensors::Dtype::U32, crc.sum().to_le_bytes().to_vec()));
    let views = arrays.iter().map(|(name, dtype, data)| {
        (name, TensorView::new(*dtype, vec![data.len() * 8 / dtype.bitsize()], data).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

#[test]
fn cut_foreign_and_newer_files_say_so() {
    let bytes = example().to_bytes().unwrap();
    for len in [0, 5, 100, bytes.len() - 1] {
        assert_fails(Model::from_bytes(&bytes[..len]), &["cut short"]);
    }
    assert_fails(Model::from_bytes(b"1 1:0.5 2:1.25\n"), &["not a model file"]);
    let header = |names: &[&str]| names.iter().position(|&name| name == "gramsvm").unwrap();
    assert_fails(
        Model::from_bytes(&rewritten(&bytes, header, |json| *json = br#"{"version":3}"#.to_vec())),
        &["version 3", "newer"],
    );
}

#[test]
fn the_first_format_still_opens() {
    let model =
        Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1.gramsvm")).unwrap();
    let flowers = array![[5.1, 3.5, 1.4, 0.2], [5.7, 2.8, 4.1, 1.3], [7.7, 3.0, 6.1, 2.3]];
    assert_eq!(model.predict(&flowers).unwrap().to_labels().unwrap().codes(), [0, 1, 2]);
    assert!(model.predict_proba(&flowers).unwrap().diag().iter().all(|&probability| probability > 0.9));
}

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// `tests/fixtures/make_models.py` wrote these checkpoints, and recorded what they predicted then.
#[test]
fn stored_models_with_class_weights_predict_as_they_did() {
    let x = Array2::from_shape_fn((9, 1), |(row, _)| row as f64 / 2.0 - 1.0);
    for name in ["version-1-class-weights", "version-2-class-weights"] {
        let recorded = std::fs::read(fixture(&format!("{name}.json"))).unwrap();
        let (classes, probabilities): (Vec<u32>, Vec<f64>) = serde_json::from_slice(&recorded).unwrap();
        let path = fixture(&format!("{name}.gramsvm"));
        let model = Model::load(&path).unwrap();
        let saved_again = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
        let learner = Learner::load_checkpoint(&path).unwrap();
        for model in [&model, &saved_again, learner.model().unwrap()] {
            assert_eq!(model.predict(&x).unwrap().to_labels().unwrap().codes(), classes);
            let found = model.predict_proba(&x).unwrap().column(1).to_owned();
            assert_within(&found, &probabilities.clone().into(), 1e-4);
        }
    }
}

#[test]
fn a_fit_whose_objectives_overflow_loads_again() {
    let x = noise(40, 2, 3);
    for task in [Task::Svc, Task::Svr] {
        let mut params = params(task, Kernel::default());
        params.c = 1e308;
        params.max_iterations = Some(5);
        let mut learner = Learner::new(params);
        let model = learner.partial_fit(&x, &targets(task, &x), None).unwrap().clone();
        assert!(task != Task::Svc || !model.report().primal_objective.is_finite());
        let bytes = model.to_bytes().unwrap();
        let loaded = Model::from_bytes(&bytes).unwrap();
        assert_eq!(loaded.report().primal_objective.to_bits(), model.report().primal_objective.to_bits());
        assert_eq!(loaded.to_bytes().unwrap(), bytes);
        let checkpoint = learner.to_bytes().unwrap();
        assert_eq!(Learner::from_bytes(&checkpoint).unwrap().to_bytes().unwrap(), checkpoint);
    }
    // Here the constraint itself, C ν W, is past float64.
    assert_fails(gramsvm::NuSvr::new().c(1e308).fit(&x, x.column(0)), &["overflows", "lower C"]);
    assert!(Model::load(fixture("version-1-overflow.gramsvm")).unwrap().report().primal_objective.is_nan());
}

/// The scores of an RBF model without a scaler, from its public parts, by a plain loop.
fn plain_scores(model: &Model, x: &Array2<f64>) -> Array2<f64> {
    let Kernel::Rbf { gamma: Gamma::Value(gamma) } = *model.kernel() else { panic!("the kernel is not RBF") };
    let vectors = model.support_vectors().to_dense();
    Array2::from_shape_fn((x.nrows(), model.machines().len()), |(row, machine)| {
        let machine = &model.machines()[machine];
        let mut score = machine.intercept;
        for (&vector, coefficient) in machine.vectors.iter().zip(&machine.coefficients) {
            let squared_distance = (&vectors.row(vector as usize) - &x.row(row)).pow2().sum();
            score += coefficient * (-gamma * squared_distance).exp();
        }
        score
    })
}

#[test]
fn score_tol_bounds_the_scores_and_is_saved_only_when_set() {
    let (x, y) = blobs(200, 30, 2, 0.3, 1);
    let loose = Svc::new().tol(0.1).fit(&x, &y).unwrap();
    let tight = Svc::new().tol(0.1).score_tol(1e-10).fit(&x, &y).unwrap();
    assert_eq!(tight.machines(), loose.machines());

    let loaded = Model::from_bytes(&tight.to_bytes().unwrap()).unwrap();
    let exact = plain_scores(&loaded, &x);
    assert_within(&loaded.decision_function(&x).unwrap(), &exact, 1e-10);
    let loose_errors = loose.decision_function(&x).unwrap() - &exact;
    assert!(loose_errors.iter().any(|error| error.abs() > 1e-10));
    assert!(!serde_json::to_string(loose.params()).unwrap().contains("score_tol"));
}

/// A file whose checksum is right may still contradict itself. It must then be refused, or else predict what its
/// own coefficients say.
#[test]
fn a_wrong_index_is_refused_or_gives_the_scores_that_it_implies() {
    let (x, y) = blobs(12, 2, 4, 1.0, 1);
    let model = Svc::new().fit(&x, &y).unwrap();
    let bytes = model.to_bytes().unwrap();
    let n_terms: usize = model.machines().iter().map(|machine| machine.vectors.len()).sum();
    let array = |names: &[&str]| names.iter().position(|&name| name == "machines.vectors").unwrap();

    let mut n_refused = 0;
    let mut n_accepted = 0;
    for term in 0..n_terms {
        for position in 0..=model.support().len() as u8 {
            match Model::from_bytes(&rewritten(&bytes, array, |data| data[4 * term] = position)) {
                Ok(loaded) => {
                    assert_within(&loaded.decision_function(&x).unwrap(), &plain_scores(&loaded, &x), 1e-3);
                    n_accepted += 1;
                }
                Err(error) => {
                    assert!(error.to_string().contains("machines and support vectors"), "{error}");
                    n_refused += 1;
                }
            }
        }
    }
    assert!(n_accepted > n_terms && n_refused > n_terms);
}

#[test]
fn an_array_that_is_cut_short_is_refused() {
    let bytes = example().to_bytes().unwrap();
    assert_eq!(rewritten(&bytes, |_| 0, |_| {}), bytes);
    let n_arrays = safetensors::SafeTensors::deserialize(&bytes).unwrap().len();
    // The checksum is the one array that `rewritten` does not offer.
    for array in 0..n_arrays - 1 {
        let cut = rewritten(&bytes, |_| array, |data| data.truncate(data.len() - 8));
        assert_fails(Model::from_bytes(&cut), &["damaged"]);
    }
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn damage_gives_an_error_or_a_model_that_works(array: usize, at: usize, byte: u8) {
        let bytes = example().to_bytes().unwrap();
        let mut flipped = bytes.clone();
        flipped[bytes.len() - 1 - at % 2000] ^= byte.max(1);
        prop_assert!(Model::from_bytes(&flipped).is_err());

        let overwrite = |data: &mut Vec<u8>| {
            let len = data.len();
            data[at % len] = byte;
        };
        let damaged = rewritten(&bytes, |names| array % names.len(), overwrite);
        let Ok(model) = Model::from_bytes(&damaged) else { return Ok(()) };
        prop_assert_eq!(model.machines().len(), model.class_pairs().count());
        prop_assert_eq!(model.support_vectors().n_rows(), model.n_support().iter().sum::<usize>());
        prop_assert_eq!(model.dual_coefficients().dim(), (2, model.support().len()));

        let saved_again = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
        let x = thinned(3, model.n_features(), 0.5, 2);
        prop_assert_eq!(saved_again.decision_function(&x).ok(), model.decision_function(&x).ok());
    }
}
