//! The stand-ins for LIBSVM's tools, against the real ones. They must be installed, unless
//! `GRAMSVM_SKIP_LIBSVM` is set.

use std::process::Command;

use gramsvm::Model;
use proptest::prelude::*;

use crate::command::Shell;
use crate::generate::blobs;
use crate::referee::gram;
use crate::{announce_skip, cases};

/// Four classes that first appear out of order, and overlap enough for votes to tie.
fn shell() -> Option<Shell> {
    if std::env::var_os("GRAMSVM_SKIP_LIBSVM").is_some() {
        announce_skip("GRAMSVM_SKIP_LIBSVM");
        return None;
    }
    let shell = Shell::new();
    let train = blobs(120, 3, 4, 0.8, 1).0 + 1.0;
    for (name, (x, y)) in [("train", blobs(120, 3, 4, 0.8, 1)), ("test", blobs(400, 3, 4, 0.8, 2))] {
        // Around the origin, a linear one-class model would be all zeros.
        let x = x + 1.0;
        let text = |x: &ndarray::Array2<f64>, is_numbered: bool| {
            let line = |(row, values): (usize, ndarray::ArrayView1<'_, f64>)| {
                let pairs: String =
                    (1..).zip(values).map(|(index, value)| format!(" {index}:{value}")).collect();
                format!(
                    "{}{}{pairs}\n",
                    [7, -2, 3, 0][y[row]],
                    if is_numbered { format!(" 0:{}", row + 1) } else { String::new() }
                )
            };
            x.rows().into_iter().enumerate().map(line).collect::<String>()
        };
        shell.write(name, text(&x, false));
        shell.write(&format!("{name}-kernel"), text(&gram(&gramsvm::Kernel::rbf(0.5), &x, &train), true));
    }
    Some(shell)
}

fn libsvm(shell: &Shell, line: &str) -> String {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap())
        .args(words)
        .current_dir(shell.path(""))
        .output()
        .expect("libsvm-tools is installed");
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_alike(ours: &str, theirs: &str, error: f64) {
    let words = |text: &str| {
        text.split([' ', '\n', ',', '='])
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert_eq!(words(ours).len(), words(theirs).len(), "{ours}\n{theirs}");
    for (ours, theirs) in words(ours).iter().zip(words(theirs)) {
        let is_near = ours
            .parse::<f64>()
            .ok()
            .zip(theirs.parse::<f64>().ok())
            .is_some_and(|(a, b)| (a - b).abs() <= error * (1.0 + b.abs()));
        assert!(is_near || *ours == theirs, "{ours} is not {theirs}");
    }
}

#[test]
fn each_reads_the_others_models_and_both_fit_the_same() {
    let Some(shell) = shell() else { return };
    for (kind, kernel) in (0..5).flat_map(|kind| (0..5).map(move |kernel| (kind, kernel))) {
        let files = if kernel == 4 { "-kernel" } else { "" };
        let flags = format!("-s {kind} -t {kernel} -e 1e-7 -c 2 -n 0.83 -w3 2 -r 0.1 -h 0");
        let flags = flags + if kernel == 3 { " -g 0.01" } else { "" };
        let logs = [
            shell.ok(&format!("svm-train {flags} train{files} ours")),
            libsvm(&shell, &format!("svm-train {flags} train{files} theirs")),
        ];
        let [ours, theirs] = logs.map(|log| {
            log.lines()
                .filter(|line| line.contains(" = ") && !line.contains("#iter") && !line.contains("SV"))
                .collect::<Vec<_>>()
                .join("\n")
        });
        assert_alike(&ours, &theirs, 1e-3);
        let predictions = ["ours", "theirs"].map(|model| {
            assert_alike(
                &shell.ok(&format!("svm-predict test{files} {model} a")),
                &libsvm(&shell, &format!("svm-predict test{files} {model} b")),
                1e-4,
            );
            assert_alike(&shell.read("a"), &shell.read("b"), 1e-4);
            shell.read("a")
        });
        assert_alike(&predictions[0], &predictions[1], 1e-3);
    }
}

#[test]
fn flags_mean_what_they_mean_to_libsvm() {
    let Some(shell) = shell() else { return };
    for flags in [
        "-t 1 -r -1e-3 -d 2.0",
        "-t 3.0 -g 0.01 -r -.5",
        "-s 0 -n 0 -p -1",
        "-s 1 -c 0 -n 0.83",
        "-t 0 -g -1 -d -1",
        "-w3 2 -w-2 0.5 -w3 3",
    ] {
        shell.ok(&format!("svm-train -e 1e-7 {flags} train ours"));
        // LIBSVM reads 2.0 as 2, but Debian's build refuses it.
        libsvm(&shell, &format!("svm-train -e 1e-7 {flags} train theirs").replace(".0 ", " "));
        let header = |name| shell.read(name).split("nr_sv").next().unwrap().to_owned();
        assert_alike(&header("ours"), &header("theirs"), 1e-3);
    }
    shell.fails("svm-train -t 1 -d 2.5 train ours", "whole number");
    shell.fails("svm-train -s 1 -n 0 train ours", "nu is 0");
    shell.ok("train train -o m --kernel poly --coef0 -1e-3 --degree 2.0");
    let kernel = Model::load(shell.path("m")).unwrap().kernel().clone();
    assert!(matches!(kernel, gramsvm::Kernel::Polynomial { degree: 2, coef0: -1e-3, .. }));
}

/// Trains with both programs, and checks that both predict alike from either model. Returns the predictions.
#[track_caller]
fn assert_same_predictions(shell: &Shell, training: &str, test: &str) -> String {
    shell.ok(&format!("svm-train -e 1e-7 {training} ours"));
    libsvm(shell, &format!("svm-train -e 1e-7 {training} theirs"));
    libsvm(shell, &format!("svm-predict {test} theirs expected"));
    for model in ["ours", "theirs"] {
        shell.ok(&format!("svm-predict {test} {model} a"));
        libsvm(shell, &format!("svm-predict {test} {model} b"));
        assert_alike(&shell.read("a"), &shell.read("expected"), 1e-4);
        assert_alike(&shell.read("b"), &shell.read("expected"), 1e-4);
        assert_alike(&shell.ok(&format!("predict {model} {test}")), &shell.read("expected"), 1e-4);
    }
    shell.read("expected")
}

#[test]
fn indices_are_taken_as_written() {
    let Some(shell) = shell() else { return };
    shell.write("with-zero", "1 0:5 1:9\n1 1:1\n-1 1:-1\n");
    shell.write("without", "1 1:2 2:1\n-1 1:-1\n");
    assert_eq!(assert_same_predictions(&shell, "-t 0 with-zero", "with-zero"), "1\n1\n-1\n");
    assert_same_predictions(&shell, "-s 3 -g 0.02 without", "with-zero");
    assert_same_predictions(&shell, "-s 3 -g 0.02 with-zero", "without");
}

#[test]
fn precomputed_lines_may_be_shuffled_repeated_or_a_subset() {
    let Some(shell) = shell() else { return };
    let whole = shell.read("train-kernel");
    let lines: Vec<&str> = whole.split_inclusive('\n').collect();
    for (step, count) in [(7, 120), (7, 50), (1, 60), (14, 90)] {
        shell.write("some", (0..count).map(|at| lines[at * step % 120]).collect::<String>());
        assert_same_predictions(&shell, "-s 3 -t 4 some", "test-kernel");
    }
}

#[test]
fn a_score_of_zero_and_a_certain_class_are_as_in_libsvm() {
    let Some(shell) = shell() else { return };
    // Every score of the first row is exactly 0, and those of the others are huge.
    shell.write("rows", "1 1:0\n1 1:100\n1 1:-100\n");
    let two = |labels: &str| {
        format!(
            "c_svc\nnr_class 2\ntotal_sv 2\nrho 0\nlabel {labels}\nprobA -1\nprobB 0\nnr_sv 1 1\nSV\n1 1:1\n-1 1:-1\n"
        )
    };
    let three = "c_svc\nnr_class 3\ntotal_sv 3\nrho 0 0 0\nlabel 5 1 2\nnr_sv 1 1 1\nSV\n1 1 1:1\n-1 1 1:2\n-1 -1 1:3\n";
    let one = "one_class\nnr_class 2\ntotal_sv 1\nrho 0\nSV\n1 1:1\n";
    for text in [&two("1 -1"), &two("2 7"), three, one] {
        shell.write("model", format!("svm_type {}", text.replacen('\n', "\nkernel_type linear\n", 1)));
        libsvm(&shell, "svm-predict rows model theirs");
        shell.ok("svm-predict rows model ours");
        assert_eq!(shell.read("ours"), shell.read("theirs"), "{text}");
        if text.contains("probA") {
            libsvm(&shell, "svm-predict -b 1 rows model theirs");
            shell.ok("svm-predict -b 1 rows model ours");
            assert_eq!(shell.read("ours"), shell.read("theirs"), "{text}");
        } else {
            assert_eq!(shell.ok("predict model rows"), shell.read("theirs"), "{text}");
        }
    }
}

#[test]
fn probabilities_cross_over_too() {
    let Some(shell) = shell() else { return };
    for kind in [0, 3] {
        shell.ok(&format!("svm-train -q -b 1 -s {kind} train ours"));
        libsvm(&shell, &format!("svm-train -q -b 1 -s {kind} train theirs"));
        for model in ["ours", "theirs"] {
            assert_alike(
                &shell.ok(&format!("svm-predict test {model} a")),
                &libsvm(&shell, &format!("svm-predict test {model} b")),
                1e-3,
            );
            shell.ok(&format!("svm-predict -b 1 test {model} a"));
            libsvm(&shell, &format!("svm-predict -b 1 test {model} b"));
            // LIBSVM couples the pairs only roughly, so the label may differ where two classes are about level.
            let [ours, theirs] = ["a", "b"].map(|name| {
                shell
                    .read(name)
                    .lines()
                    .map(|line| line.split_once(' ').map_or(line, |(_, rest)| rest))
                    .collect::<Vec<_>>()
                    .join("\n")
            });
            assert_alike(&ours, &theirs, 5e-3);
        }
    }
    shell.ok("svm-train -q -b 1 -s 2 train ours");
    shell.ok("svm-predict -b 1 test ours a");
    assert!(shell.read("a").starts_with("label normal outlier\n"));
}

#[cfg(unix)]
#[test]
fn it_answers_to_libsvms_names_and_serves_its_grid_tool() {
    let Some(shell) = shell() else { return };
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_gramsvm"), shell.path("svm-train")).unwrap();
    let program = shell.path("svm-train").display().to_string();
    assert_eq!(libsvm(&shell, &format!("{program} -q -w-2 3 train")), "");
    assert_eq!(shell.ok("predict train.model test").lines().count(), 400);
    assert!(
        libsvm(&shell, &format!("{program} -s 3 -v 3 train"))
            .starts_with("Cross Validation Mean squared error = ")
    );
    let found = libsvm(
        &shell,
        &format!("svm-grid -svmtrain {program} -gnuplot null -log2c 0,1,1 -log2g -2,-1,1 train"),
    );
    assert!(
        found.lines().last().unwrap().split(' ').nth(2).unwrap().parse::<f64>().unwrap() > 30.0,
        "{found}"
    );
}

const MODEL: &str = "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 3\ntotal_sv 3\nrho 0.1 -0.2 0.3\nlabel 5 1 2\nprobA -1 -2 -3\n\
    probB 0 0 0\nnr_sv 1 1 1\nSV\n1 1 1:0.5 \n-1 1 1:2 2:1 \n-1 -1 2:3 \n";

/// What the text of a three-class RBF model says that the scores of `sample` are, in the library's order and signs.
fn scores_by_the_text(text: &str, sample: [f64; 2]) -> Vec<f64> {
    let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let lines: Vec<&[&str]> = lines.iter().map(Vec::as_slice).filter(|words| !words.is_empty()).collect();
    let (header, vectors) = lines.split_at(lines.iter().position(|words| words[0] == "SV").unwrap() + 1);
    let number = |word: &str| word.parse::<f64>().unwrap();
    let list = |key: &str| -> Vec<f64> {
        header.iter().find(|words| words[0] == key).unwrap()[1..].iter().map(|word| number(word)).collect()
    };
    // The sample's first feature has the index 1, unless a support vector has an index 0.
    let pairs_of = |words: &[&str]| -> Vec<(f64, f64)> {
        let pairs = words[2..].iter().map(|word| word.split_once(':').unwrap());
        pairs.map(|(index, value)| (number(index), number(value))).collect()
    };
    let is_zero_based = vectors.iter().flat_map(|words| pairs_of(words)).any(|(index, _)| index == 0.0);
    let kernel_value = |words: &[&str]| {
        let mut difference = sample.to_vec();
        for (index, value) in pairs_of(words) {
            match index as usize - usize::from(!is_zero_based) {
                feature @ 0..2 => difference[feature] -= value,
                _ => difference.push(value),
            }
        }
        (-list("gamma")[0] * difference.iter().map(|value| value * value).sum::<f64>()).exp()
    };

    let labels = list("label");
    let class_of_vector: Vec<usize> =
        (0..3).flat_map(|class| vec![class; list("nr_sv")[class] as usize]).collect();
    let mut scores = Vec::new();
    for ((first, second), rho) in [(0, 1), (0, 2), (1, 2)].into_iter().zip(list("rho")) {
        let mut score = -rho;
        for (words, &class) in vectors.iter().zip(&class_of_vector) {
            if class == first {
                score += number(words[second - 1]) * kernel_value(words);
            } else if class == second {
                score += number(words[first]) * kernel_value(words);
            }
        }
        // LIBSVM's positive score points to the first label, and the library's to the greater.
        let towards_greater = if labels[first] > labels[second] { score } else { -score };
        scores.push((labels[first] + labels[second], towards_greater));
    }
    // Three sorted labels' pairs come in the order of their sums.
    scores.sort_by(|a, b| a.0.total_cmp(&b.0));
    scores.into_iter().map(|(_, score)| score).collect()
}

proptest! {
    #![proptest_config(cases(3000))]

    #[test]
    fn a_damaged_model_is_refused_or_scores_as_its_text_says(
        at in 0..MODEL.len(), text in "[0-9 :.e\n-]{0,3}|99999999999", replaces: bool,
    ) {
        prop_assert!(Model::from_bytes(MODEL.as_bytes()).is_ok());
        prop_assert!(Model::from_bytes(&MODEL.as_bytes()[..at]).is_err());
        let damaged = format!("{}{text}{}", &MODEL[..at], &MODEL[at + usize::from(replaces)..]);
        if let Ok(model) = Model::from_bytes(damaged.as_bytes()) {
            let found = model.decision_function(&ndarray::array![[1.0, 2.0]]).unwrap();
            prop_assert_eq!(found.len(), 3);
            for (found, expected) in found.iter().zip(scores_by_the_text(&damaged, [1.0, 2.0])) {
                prop_assert!((found - expected).abs() <= 1e-3 + 1e-9 * expected.abs(), "{found} for {expected}: {damaged}");
            }
        }
    }
}
