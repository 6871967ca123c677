//! Warnings for models that are optimal and yet useless.

use gramsvm::{Gamma, Kernel, Labels, Learner, Model, MultiClass, Scaling, Svc, Svr, Targets};

use crate::generate::blobs;

fn warns(model: &Model, words: &str) -> bool {
    model
        .report()
        .warnings
        .iter()
        .any(|warning| warning.contains(words) && warning.contains("scale the features"))
}

#[test]
fn a_kernel_that_is_nearly_the_identity_warns() {
    let (x, y) = blobs(100, 3, 2, 1.0, 1);
    let x = x * 10_000.0;
    let classifier = Svc::new().kernel(Kernel::rbf(Gamma::Auto));
    assert!(warns(&classifier.fit(&x, &y).unwrap(), "nearly the identity"));
    assert!(warns(&classifier.clone().n_landmarks(20).fit(&x, &y).unwrap(), "nearly the identity"));
    assert!(warns(&Svr::new().kernel(Kernel::rbf(1.0)).fit(&x, x.column(0)).unwrap(), "nearly the identity"));
    assert_eq!(classifier.scale(Scaling::Standard).fit(&x, &y).unwrap().report().warnings, [""; 0]);
}

#[test]
fn a_classifier_that_gives_one_class_warns() {
    let (x, _) = blobs(200, 3, 1, 0.0, 2);
    for n_rare_classes in [1, 3] {
        let y: Vec<usize> =
            (0..200).map(|row| if row % 20 < n_rare_classes { 1 + row % 20 } else { 0 }).collect();
        let timid = Svc::new().c(0.01).scale(Scaling::Standard);
        for estimator in [
            timid.clone(),
            timid.clone().kernel(Kernel::Linear),
            timid.clone().probability(true),
            timid.clone().n_landmarks(20),
            timid.clone().multi_class(MultiClass::OneVsRest),
            timid.clone().multi_class(MultiClass::CrammerSinger),
        ] {
            assert!(
                warns(&estimator.fit(&x, &y).unwrap(), "every training row the class 0"),
                "{estimator:?}"
            );
        }
        let targets = Targets::Labels(Labels::new(&y).unwrap());
        assert!(warns(
            Learner::new(timid.clone()).partial_fit(&x, &targets, None).unwrap(),
            "every training row"
        ));
        assert_eq!(timid.c(1000.0).fit(&x, &y).unwrap().report().warnings, [""; 0]);
    }
}
