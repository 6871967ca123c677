//! Labels that look like numbers, in tables and in LIBSVM text.

use serde_json::json;

use crate::command::Shell;

/// A table and LIBSVM text. Each label has four rows, far from those of the others.
fn files(labels: &[&str]) -> [String; 2] {
    let mut table = "x,class\n".to_owned();
    let mut libsvm = String::new();
    for (class, label) in labels.iter().enumerate() {
        for x in (10 * class + 1..).take(4) {
            table += &format!("{x},{label}\n");
            libsvm += &format!("{label} 1:{x}\n");
        }
    }
    [table, libsvm]
}

fn each_four_times(labels: &[&str]) -> String {
    labels.iter().map(|label| format!("{label}\n").repeat(4)).collect()
}

#[test]
fn classes_come_back_as_typed_and_two_spellings_are_two_classes() {
    let shell = Shell::new();
    let cases: [(&[&str], bool); 6] = [
        (&["1.1", "1.10", "1.2"], true),
        (&["250.0", "250.00"], true),
        (&["(1)", "-1", "2"], true),
        (&["10%", "20%"], false),
        (&["+1", "-1.0"], false),
        (&["2.50", "1e3"], false),
    ];
    for (labels, warns) in cases {
        for file in files(labels) {
            shell.write("rows", &file);
            let (_, remarks) = shell.ok_with_remarks("train rows -o m --c 100");
            assert_eq!(remarks.contains("one number, but separate classes"), warns, "{file}{remarks}");
            assert_eq!(shell.ok("predict m rows"), each_four_times(labels));
            shell.ok("predict m rows -o found.csv");
            assert_eq!(shell.read("found.csv"), format!("prediction\n{}", each_four_times(labels)));
            assert_eq!(shell.json("evaluate m rows")["accuracy"], 1.0);
        }
    }
}

#[test]
fn later_labels_match_a_class_by_value() {
    let shell = Shell::new();
    let cases: [[&[&str]; 2]; 3] = [
        [&["-1.0", "1.0"], &["-1", "+1"]],
        [&["-1.0", "1.1", "1.10"], &["-1", "1.1", "1.10"]],
        [&["10%", "20%"], &["0.1", "0.20"]],
    ];
    for [trained, tested] in cases {
        for (train, test) in files(trained).into_iter().zip(files(tested)) {
            shell.write("train", train);
            shell.write("test", test);
            let flags = format!("--c 100 --class-weight {}=2,{}=3", tested[0], tested[1]);
            assert_eq!(shell.json(&format!("train train -o m --test test {flags}"))["test"]["accuracy"], 1.0);
            assert_eq!(gramsvm::Model::load(shell.path("m")).unwrap().class_weights()[..2], [2.0, 3.0]);
        }
    }
}

#[test]
fn plain_numbers_stay_numbers_and_a_batch_adds_its_spellings() {
    let shell = Shell::new();
    let all = ["+1", "-1", "2.50"];
    for (first, second) in files(&all[..2]).into_iter().zip(files(&all)) {
        shell.write("first", first);
        shell.write("second", second);
        assert_eq!(shell.json("train first -o m --c 100 --checkpoint kept")["classes"], json!([-1, 1]));
        shell.ok("update kept second -o m");
        assert_eq!(shell.ok("predict m second"), each_four_times(&all));
    }
}

#[test]
fn regression_and_the_drop_in_take_targets_by_value() {
    let shell = Shell::new();
    let [table, libsvm] = files(&["1", "1.0", "+2", "2.00"]);
    shell.write("table", table.replace("+2", "200%"));
    shell.write("libsvm", libsvm);
    for name in ["table", "libsvm"] {
        let trained = shell.json(&format!("train {name} -o m --task svr --c 100 --test {name}"));
        assert!(trained["test"]["rmse"].as_f64().unwrap() < 0.2);
    }
    shell.ok("svm-train libsvm m");
    shell.ok("svm-predict libsvm m found");
    assert_eq!(shell.read("found"), each_four_times(&["1", "1", "2", "2"]));

    let prices: String = (0..30).map(|row| format!("{row},{row}.5{}\n", "0".repeat(row % 2))).collect();
    shell.write("prices", format!("x,price\n{prices}0,0.50\n"));
    assert_eq!(shell.json("train prices -o m")["params"]["task"], "svr");
}
